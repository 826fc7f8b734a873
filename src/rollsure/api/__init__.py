"""rollsure as a library: connects to a cluster, reads manifests, and runs an operation."""
