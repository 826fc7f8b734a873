"""Rollout pitfalls in manifests: objects in, findings out. Pure, with one file a topic."""
