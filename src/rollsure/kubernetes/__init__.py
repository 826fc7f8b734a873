"""The client for a real cluster: it implements the Cluster protocol over HTTP."""
