"""The API server: what it stores, fills in, merges and refuses."""
