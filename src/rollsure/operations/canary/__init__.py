"""Tries a new version on a few pods before the rollout."""
