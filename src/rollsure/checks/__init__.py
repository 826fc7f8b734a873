"""Checks for rollout mistakes in manifests. They are pure, and each topic has one file."""
