"""The cluster's time, so that its timestamps can be compared with now."""

import time
from email.utils import parsedate_to_datetime

_CLOCK_TOLERANCE = 2.0


def _elapsed() -> float:
    """A lock expires while this machine sleeps, so that time must count."""
    boot_time = getattr(time, "CLOCK_BOOTTIME", None)
    return time.monotonic() if boot_time is None else time.clock_gettime(boot_time)


class ServerClock:
    """Monotonic, but for one step at the first reply where this machine's clock is wrong."""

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
            stamped = parsedate_to_datetime(date).timestamp() + 0.5  # the header drops fractions
        except ValueError:
            return
        skew = stamped - self.now()
        if (
            not -_CLOCK_TOLERANCE - round_trip <= skew <= _CLOCK_TOLERANCE
        ):  # a slow reply is no skew
            self._offset += skew
