"""The output of a run in waves."""
