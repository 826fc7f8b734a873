"""Rolls a release back, either after a failed deploy or through the `rollback` command."""
