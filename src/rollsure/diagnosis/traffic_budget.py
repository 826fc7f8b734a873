"""Decides which of a probe's replies are failures, and when there are too many of them."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from rollsure.diagnosis.traffic import Sample

WINDOW = 30.0
"""A rate of failures is held over this many seconds."""

# With fewer requests than this, a percentage says more about chance than about the release.
_ENOUGH_FOR_A_SHARE = 200
# The window is looked at all through a run, so each look must be far surer than a single one.
_CHANCE_AT_EACH_LOOK, _CHANCE_AT_ONE_LOOK = 1e-5, 1e-2
_USUALLY_GOOD = ("2xx", "3xx")


class Answer(NamedTuple):
    """What came of one request."""

    status: int = 0
    fault: str = ""
    """Why there was no reply, if there was none."""


@dataclass(frozen=True, slots=True)
class Expectation:
    """The statuses, such as 200 or 2xx, that succeed. Any other reply fails, or is `neutral`."""

    successes: tuple[str, ...] = _USUALLY_GOOD
    neutral: tuple[str, ...] = ()

    @classmethod
    def of(cls, given: Sequence[str], baseline: Iterable[Answer] = ()) -> Self:
        """Takes the statuses that the user gave, or else the class that the baseline got."""
        if given:
            return cls(tuple(given))
        seen = {_class_of(answer.status) for answer in baseline}
        if good := tuple(name for name in _USUALLY_GOOD if name in seen):
            return cls(good)
        # The release may be the one that adds this path, so its 4xx is no failure yet.
        return cls(neutral=("4xx",) if "4xx" in seen else ())

    def is_success(self, answer: Answer) -> bool:
        return str(answer.status) in self.successes or _class_of(answer.status) in self.successes

    def fault(self, answer: Answer) -> str:
        """Says why the request failed. It is empty for a success, and for a neutral reply."""
        if self.is_success(answer) or _class_of(answer.status) in self.neutral:
            return ""
        return describe(answer)

    def __str__(self) -> str:
        return " or ".join(self.successes)


def describe(answer: Answer) -> str:
    return answer.fault or f"HTTP {answer.status}"


def _class_of(status: int) -> str:
    return f"{status // 100}xx"


class Count(NamedTuple):
    sent: int
    failed: int

    @classmethod
    def of(cls, samples: Sequence[Sample]) -> Self:
        return cls(len(samples), sum(bool(sample.fault) for sample in samples))


class Tally:
    """The requests in the order in which they ended. Any recent stretch can be counted cheaply."""

    def __init__(self) -> None:
        self.samples: list[Sample] = []
        self._ended: list[float] = []
        self._failed_before = [0]

    def add(self, sample: Sample, now: float) -> None:
        self.samples.append(sample)
        self._ended.append(now)
        self._failed_before.append(self._failed_before[-1] + bool(sample.fault))

    @property
    def total(self) -> Count:
        return self._from(0)

    def since(self, start: float) -> Count:
        return self._from(bisect_left(self._ended, start))

    def recent(self, now: float) -> Count:
        """Counts the window. At a low rate it reaches further back, to have enough requests."""
        enough = max(0, len(self.samples) - _ENOUGH_FOR_A_SHARE)
        return self._from(min(enough, bisect_left(self._ended, now - WINDOW)))

    def _from(self, first: int) -> Count:
        failed = self._failed_before[-1] - self._failed_before[first]
        return Count(len(self.samples) - first, failed)


@dataclass(frozen=True, slots=True, kw_only=True)
class Budget:
    """How many requests may fail: a count or a share, on top of what failed in the baseline."""

    count: float = 0.0
    share: float = 0.0
    usual_share: float = 0.0
    baseline_size: int = 0

    def is_spent(self, total: Count, recent: Count) -> bool:
        """Judges a run that is still going. Later successes may yet bring a share down."""
        is_spent_in_all = not self.share and self.is_spent_in_all(total)
        return is_spent_in_all or self._is_above(recent, _CHANCE_AT_EACH_LOOK)

    def is_spent_in_all(self, total: Count) -> bool:
        # Early on, a flaky endpoint may fail several in a row by chance.
        usual = self.usual_share * max(total.sent, self.baseline_size)
        return total.failed > self.count + self.share * max(total.sent, _ENOUGH_FOR_A_SHARE) + usual

    def is_spent_by(self, last: Count) -> bool:
        """Judges the last requests alone, which only the finished release has answered."""
        return self._is_above(last, _CHANCE_AT_ONE_LOOK)

    def needs_more(self, last: Count) -> bool:
        """Whether the last requests leave it open that the finished release fails too often."""
        if not 0 < self._rate < 1:
            return False
        # To show that a tiny share is kept would take minutes, so a clean stretch is enough.
        if not last.failed and last.sent >= _ENOUGH_FOR_A_SHARE:
            return False
        is_below = last.failed < self._rate * last.sent
        return not (is_below and _chance(last.failed, last.sent, self._rate) < _CHANCE_AT_ONE_LOOK)

    @property
    def _rate(self) -> float:
        return min(1.0, self.share + self.usual_share)

    def _is_above(self, some: Count, chance: float) -> bool:
        failed = some.failed - self.count
        return failed > self._rate * some.sent and _chance(failed, some.sent, self._rate) < chance


def _chance(failed: float, sent: int, rate: float) -> float:
    """Chernoff's bound on the chance of a share that far from the true `rate`, or further."""
    if not rate:
        return 0.0
    sides = ((failed, rate), (sent - failed, 1 - rate))
    return math.exp(-sum(seen * math.log(seen / (sent * share)) for seen, share in sides if seen))
