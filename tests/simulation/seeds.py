"""The seeds to play: ROLLSURE_SEEDS=N for the first N, or FIRST:END for a range."""

import os


def chosen(*, default):
    first, _, end = os.environ.get("ROLLSURE_SEEDS", str(default)).rpartition(":")
    return range(int(first or 0), int(end))
