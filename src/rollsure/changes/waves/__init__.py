"""The rules for one release on many targets, in waves."""
