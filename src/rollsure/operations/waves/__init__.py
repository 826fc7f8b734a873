"""Runs one operation on many targets, in waves. Each target gets the ordinary operation."""
