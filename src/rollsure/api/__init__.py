"""The Python API, which the command line also uses: it connects, reads manifests and runs."""
