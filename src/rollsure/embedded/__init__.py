"""The embedded cluster: the Cluster protocol in memory and in virtual time. No container runs."""
