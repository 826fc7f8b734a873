"""Waiting for a condition, and for a turn."""

import time
from contextlib import contextmanager


def eventually(check, timeout=60, *, every=0.2):
    """The first true value of `check()`. A failed assertion in it counts as not yet."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if last := check():
                return last
        except AssertionError as error:
            last = error
        if time.monotonic() > deadline:
            raise AssertionError(f"{check!r} did not hold in {timeout} s; last result: {last!r}")
        time.sleep(every)


@contextmanager
def locked(path, *, shared=False):
    import fcntl  # absent on Windows, where the unit tests still run

    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield
