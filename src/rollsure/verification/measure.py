"""One figure of one source: its test overall, its tests by route or pattern, and its timeline."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from heapq import nlargest
from typing import NamedTuple, TypeVar

from rollsure.verification.readings import Reading
from rollsure.verification.result import Point, Result, Side, SignalResult, Unit
from rollsure.verification.sequential import SequentialTest
from rollsure.verification.tolerance import ByPod, Tolerance, total

MOST_PARTS = 32
"""The most routes, or patterns of log lines, that have a test of their own."""
LEAST_SAMPLES = 20
"""With fewer requests than this on either side, there is no data."""
_MOST_POINTS = 120
MOST_COUNTS = 64

_Key = TypeVar("_Key")
Readings = Mapping[str, Reading]
"""One source's readings of one side, by the pod's name."""


class Finding(NamedTuple):
    """A test by which the new pods are worse, or look worse."""

    test: SequentialTest
    part: str | None = None
    """The route or the pattern. None for the test of all requests or lines."""


@dataclass(frozen=True, slots=True)
class Measure:
    overall: SequentialTest
    unused_part: SequentialTest
    """The test that a route or a pattern starts with."""
    parts: Mapping[str, SequentialTest] = field(default_factory=dict)
    timeline: tuple[Point, ...] = ()

    @classmethod
    def start(cls, overall: Tolerance, part: Tolerance, has_baseline: bool) -> "Measure":
        return cls(
            SequentialTest.start(overall, has_baseline), SequentialTest.start(part, has_baseline)
        )

    def add(
        self,
        at: float,
        new: ByPod,
        old: ByPod,
        suspects: Iterable[str],
        tallies_of: Callable[[str], tuple[ByPod, ByPod]],
    ) -> "Measure":
        """`suspects` are the parts that deserve a test, the worst first."""
        overall = self.overall.add(new, old)
        newcomers = [part for part in suspects if part not in self.parts][:MOST_PARTS]
        tests = {**self.parts, **dict.fromkeys(newcomers, self.unused_part)}
        parts = {part: test.add(*tallies_of(part)) for part, test in tests.items()}
        if len(parts) > MOST_PARTS:
            kept = nlargest(MOST_PARTS, parts, key=lambda part: parts[part].e_value)
            parts = {part: parts[part] for part in kept}
        outliers = overall.outliers
        point = Point(at, _rate(new), _rate({n: t for n, t in old.items() if n not in outliers}))
        return Measure(overall, self.unused_part, parts, extended(self.timeline, point))

    def with_tolerance(self, tolerance: Tolerance) -> "Measure":
        return self._each(lambda test: replace(test, tolerance=tolerance))

    def cut_short(self) -> "Measure":
        return self._each(lambda test: replace(test, is_cut_short=True))

    def _each(self, changed: Callable[[SequentialTest], SequentialTest]) -> "Measure":
        parts = {part: changed(test) for part, test in self.parts.items()}
        return Measure(changed(self.overall), changed(self.unused_part), parts, self.timeline)

    @property
    def worse(self) -> Finding | None:
        return self._find(SequentialTest.is_worse)

    @property
    def looks_worse(self) -> Finding | None:
        return self._find(SequentialTest.looks_worse)

    @property
    def is_in_doubt(self) -> bool:
        return any(test.is_in_doubt for test in (self.overall, *self.parts.values()))

    @property
    def has_data(self) -> bool:
        return min(self.overall.new.exposure, self.overall.old.exposure) >= LEAST_SAMPLES

    def signal(self, name: str, source: str, unit: Unit, result: Result) -> SignalResult:
        test = self.overall
        new, old = test.new, test.old
        old_pods = len(test.old_pods) - len(test.outliers)
        return SignalResult(
            name=name,
            source=source,
            unit=unit,
            result=result,
            new=Side(new.rate, new.exposure, len(test.new_pods)) if new.exposure else None,
            old=Side(old.rate, old.exposure, old_pods) if old.exposure else None,
            timeline=self.timeline,
        )

    def _find(self, check: Callable[[SequentialTest, int], bool]) -> Finding | None:
        if check(self.overall, 1):
            return Finding(self.overall)
        among = len(self.parts)
        found = [Finding(test, part) for part, test in self.parts.items() if check(test, among)]
        return max(found, key=lambda finding: finding.test.e_value, default=None)


def result_of(is_worse: bool, has_data: bool) -> Result:
    return Result.WORSE if is_worse else Result.NO_WORSE if has_data else Result.NO_DATA


def extended(timeline: tuple[Point, ...], point: Point) -> tuple[Point, ...]:
    """Adds a point. A long timeline loses every other point of its older half."""
    if point.new is None and point.old is None:
        return timeline
    if len(timeline) >= _MOST_POINTS:
        half = len(timeline) // 2
        timeline = timeline[:half:2] + timeline[half:]
    return (*timeline, point)


def summed(counts: Mapping[_Key, float], more: Iterable[tuple[_Key, float]]) -> dict[_Key, float]:
    """Adds to the counts, and keeps only the largest."""
    sums = dict(counts)
    for key, count in more:
        sums[key] = sums.get(key, 0.0) + count
    if len(sums) <= MOST_COUNTS:
        return sums
    return {key: sums[key] for key in nlargest(MOST_COUNTS, sums, key=sums.__getitem__)}


def _rate(pods: ByPod) -> float | None:
    pooled = total(pods.values())
    return pooled.rate if pooled.exposure else None
