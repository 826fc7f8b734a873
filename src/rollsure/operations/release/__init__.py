"""Reads and writes what the cluster stores about a release, such as its lock and its records."""
