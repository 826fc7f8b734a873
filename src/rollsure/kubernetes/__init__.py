"""The Cluster protocol over HTTP: kubeconfig, credentials, discovery, watch."""
