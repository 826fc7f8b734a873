"""The operations behind the commands. Each drives a Cluster and emits events, and none prints."""
