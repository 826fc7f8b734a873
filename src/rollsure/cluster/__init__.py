"""The Cluster protocol, the queries to watch, and the snapshot that watches keep current."""
