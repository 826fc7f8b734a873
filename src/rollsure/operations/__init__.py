"""What rollsure does: each operation drives a Cluster and emits events. None prints."""
