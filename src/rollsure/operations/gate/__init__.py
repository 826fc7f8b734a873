"""Waits until objects are ready, and names the cause when they are not."""
