"""What operations may ask of a cluster, and the snapshot that watches keep."""
