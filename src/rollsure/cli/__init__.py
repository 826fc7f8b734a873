"""The command line. It reads flags, calls `api`, and prints what `output` renders."""
