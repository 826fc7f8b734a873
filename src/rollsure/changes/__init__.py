"""The rules for what to write, delete and restore.

Nothing here contacts a cluster. Every decision to destroy something is made in this package.
"""
