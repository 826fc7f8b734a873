"""One deploy, from its manifests to its verdict."""
