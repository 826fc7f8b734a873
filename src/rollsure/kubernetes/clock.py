"""The cluster's time, so that its timestamps can be compared with now."""

import time
from email.utils import parsedate_to_datetime

_TOLERANCE = 2.0


class Clock:
    """Monotonic, but for one step at the first reply where this machine's clock is wrong."""

    def __init__(self) -> None:
        self._offset = time.time() - time.monotonic()
        self._is_set = False

    def now(self) -> float:
        return time.monotonic() + self._offset

    def set_once(self, date: str, round_trip: float) -> None:
        if self._is_set:
            return
        self._is_set = True
        try:
            stamped = parsedate_to_datetime(date).timestamp() + 0.5  # the header drops fractions
        except ValueError:
            return
        skew = stamped - self.now()
        if not -_TOLERANCE - round_trip <= skew <= _TOLERANCE:  # a slow reply is no skew
            self._offset += skew
