"""The API's work with `waves`: one call on many targets."""
