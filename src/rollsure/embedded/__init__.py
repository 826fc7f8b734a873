"""The Cluster protocol in memory, in virtual time. No container runs."""
