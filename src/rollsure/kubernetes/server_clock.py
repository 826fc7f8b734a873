"""Keeps the API server's time."""

import time
from email.utils import parsedate_to_datetime

_CLOCK_TOLERANCE = 2.0


def _elapsed() -> float:
    """Returns a time that also counts while this machine sleeps, since a lock expires then too."""
    boot_time = getattr(time, "CLOCK_BOOTTIME", None)
    return time.monotonic() if boot_time is None else time.clock_gettime(boot_time)


class ServerClock:
    """The cluster's time, for comparing with its timestamps.

    It is monotonic, except for one step at the first reply if this machine's clock is wrong.
    """

    def __init__(self) -> None:
        self._offset = time.time() - _elapsed()
        self._is_set = False

    def now(self) -> float:
        return _elapsed() + self._offset

    def set_once(self, date: str, round_trip: float) -> None:
        if self._is_set:
            return
        self._is_set = True
        try:
            stamped = parsedate_to_datetime(date).timestamp() + 0.5  # The header drops fractions.
        except ValueError:
            return
        skew = stamped - self.now()
        # A slow reply must not be taken for a wrong clock.
        if not -_CLOCK_TOLERANCE - round_trip <= skew <= _CLOCK_TOLERANCE:
            self._offset += skew
