"""The decisions about a Helm release: its records, its hooks and its field manager."""
