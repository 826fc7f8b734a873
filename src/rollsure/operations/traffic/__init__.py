"""Tests a rollout with real requests: the probe, and the protocol of a signal."""
