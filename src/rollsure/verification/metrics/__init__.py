"""Turns a pod's own Prometheus metrics into readings."""
