"""Arguments to operations."""
