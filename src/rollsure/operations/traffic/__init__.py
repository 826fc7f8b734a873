"""Tests a rollout with real traffic: the canary and the probe."""
