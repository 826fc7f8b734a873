"""Turns the lines of a container's log into errors and requests."""
