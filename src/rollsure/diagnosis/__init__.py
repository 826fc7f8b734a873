"""Diagnosis: what is wrong with a rollout, and when that fails the gate. It is pure."""
