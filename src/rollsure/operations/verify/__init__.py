"""Runs `--verify`: reads the signals of new and old pods, and runs the smoke test."""
