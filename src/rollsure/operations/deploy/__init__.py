"""The parts of one deploy, from reading its manifests to giving its verdict."""
