"""How much worse the new pods may be, and how strongly some figures speak against that."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from math import log, sqrt
from typing import Literal, NamedTuple

# Each alternative says that the new pods exceed the tolerance by this factor.
_COUNT_ALTERNATIVES = (1.5, 4.0, 32.0)
_SUCCESS_ALTERNATIVES = (2.0, 16.0)
_DURATION_ALTERNATIVES = (1.3, 2.0, 6.0)
# A wider ratio for durations would let a release pass that is twice as slow.
_RATIO_FOR_OTHER_TIME = {"share": 4 / 3, "count": 4 / 3, "duration": 1.0}
_SAMPLES_OF_A_KNOWN_RATE = 1e9
_SHORTEST_DURATION = 1e-9


class Tally(NamedTuple):
    """Such as 3 errors in 40 requests, 2 error lines in 5 seconds, or 0.8 s for 40 requests."""

    amount: float = 0.0
    exposure: float = 0.0

    @property
    def rate(self) -> float:
        return self.amount / self.exposure if self.exposure else 0.0

    def plus(self, other: "Tally") -> "Tally":
        return Tally(self.amount + other.amount, self.exposure + other.exposure)


ByPod = Mapping[str, Tally]


def total(tallies: Iterable[Tally]) -> Tally:
    amount = exposure = 0.0
    for tally in tallies:
        amount += tally.amount
        exposure += tally.exposure
    return Tally(amount, exposure)


@dataclass(frozen=True, slots=True)
class Tolerance:
    """The new pods may have `ratio` times the old pods' rate, with a margin for small rates."""

    kind: Literal["share", "count", "duration"]
    ratio: float
    margin: float

    def allowed(self, old_rate: float) -> float:
        if self.kind == "duration":
            return max(self.ratio * old_rate, old_rate + self.margin)
        allowed = self.ratio * old_rate + self.margin
        if self.kind == "share":
            # When half of all requests fail anyway, only the fall in successes can show a fault.
            return min(allowed, 1 - (1 - old_rate) / self.ratio)
        return allowed

    def is_exceeded(self, new: Tally, old: Tally) -> bool:
        return bool(old.exposure) and new.rate > self.allowed(old.rate)

    def log_likelihood_ratios(self, new: Tally, old: Tally) -> list[float]:
        """One for each alternative. Within the tolerance, each ratio averages 1 or less."""
        if self.kind == "duration":
            excess = new.rate / max(self.allowed(old.rate), _SHORTEST_DURATION)
            return _for_durations(excess, new.exposure, old.exposure)
        ratios = _for_counts(new, old, self.ratio, self.margin, _COUNT_ALTERNATIVES)
        if self.kind == "share":
            ratios += _for_counts(_rest(old), _rest(new), self.ratio, 0, _SUCCESS_ALTERNATIVES)
        return ratios

    def evidence(self, new: Tally, old: Tally) -> float:
        """The log likelihood ratio of the best alternative, or 0 within the tolerance."""
        return max(self.log_likelihood_ratios(new, old)) if self.is_exceeded(new, old) else 0.0

    def for_other_time(self) -> "Tolerance":
        """A wider tolerance, for figures that were not read at the same moment."""
        return replace(self, ratio=self.ratio * _RATIO_FOR_OTHER_TIME[self.kind])

    def for_same_time(self) -> "Tolerance":
        return replace(self, ratio=self.ratio / _RATIO_FOR_OTHER_TIME[self.kind])

    def upper_bound(self, old: Tally) -> Tally:
        """The highest rate that is plausible for `old`, as a tally that has no uncertainty."""
        if self.kind == "duration":
            rate = old.rate * (1 + 2 / sqrt(old.exposure))
        else:
            rate = (old.amount + 2 * sqrt(old.amount) + 3) / old.exposure
        if self.kind == "share":
            rate = min(rate, 1.0)
        return Tally(rate * _SAMPLES_OF_A_KNOWN_RATE, _SAMPLES_OF_A_KNOWN_RATE)


def _rest(tally: Tally) -> Tally:
    return Tally(max(tally.exposure - tally.amount, 0.0), tally.exposure)


def _for_counts(
    new: Tally, old: Tally, ratio: float, margin: float, alternatives: Iterable[float]
) -> list[float]:
    """Asks how the events divide between the sides, so a rate that both share cancels out."""
    weight = ratio * new.exposure
    ratios = []
    for factor in alternatives:
        on_old = (weight + old.exposure) / (factor * weight + old.exposure)
        on_new = factor * on_old
        tolerated = new.exposure * margin * (on_new - 1)
        ratios.append(new.amount * log(on_new) + old.amount * log(on_old) - tolerated)
    return ratios


def _for_durations(excess: float, new_count: float, old_count: float) -> list[float]:
    """Takes durations as exponential, so that the ratio of two means has an F distribution."""
    weight = new_count * excess
    return [
        (new_count + old_count) * log((weight + old_count) / (weight / factor + old_count))
        - new_count * log(factor)
        for factor in _DURATION_ALTERNATIVES
    ]
