"""Counts the requests that a rollout loses."""
