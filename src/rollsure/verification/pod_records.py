"""What a test remembers of each pod. It tells a fault of the release from a fault of one pod."""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from rollsure.verification.tolerance import ByPod, Tally, Tolerance, total

_MOST_PODS = 64
_EVIDENCE_OF_RECOVERY = 3.0
_EVIDENCE_OF_AN_OUTLIER = 4.0
_INTERVALS_OF_AN_OUTLIER = 3

_Record = TypeVar("_Record")


class Streak(NamedTuple):
    """The time since a new pod became worse than the old pods. It ends when the pod recovers."""

    worse_intervals: int = 0
    new: Tally = Tally()
    old: Tally = Tally()
    since_worse: Tally = Tally()
    """With little traffic, an interval without errors is no sign of recovery. Several are."""

    def add(self, new: Tally, old: Tally, tolerance: Tolerance) -> "Streak":
        if tolerance.is_exceeded(new, old):
            own = self.new.plus(self.since_worse).plus(new)
            return Streak(self.worse_intervals + 1, own, self.old.plus(old))
        if not self.worse_intervals:
            return self
        since_worse, old = self.since_worse.plus(new), self.old.plus(old)
        has_recovered = tolerance.evidence(self.new, since_worse) > _EVIDENCE_OF_RECOVERY
        if has_recovered or not tolerance.is_exceeded(self.new.plus(since_worse), old):
            return Streak()
        return Streak(self.worse_intervals, self.new, old, since_worse)


class NewPod(NamedTuple):
    tally: Tally = Tally()
    intervals: int = 0
    """The number of intervals in which it had traffic."""
    worse_intervals: int = 0
    streak: Streak = Streak()
    last_read: int = 0

    def add(self, new: Tally, old: Tally, tolerance: Tolerance, number: int) -> "NewPod":
        if not new.exposure:
            return self._replace(tally=self.tally.plus(new), last_read=number)
        streak = self.streak.add(new, old, tolerance)
        worse_intervals = self.worse_intervals + (
            streak.worse_intervals > self.streak.worse_intervals
        )
        return NewPod(self.tally.plus(new), self.intervals + 1, worse_intervals, streak, number)


class OldPod(NamedTuple):
    tally: Tally = Tally()
    intervals: int = 0
    worse_intervals: int = 0
    is_outlier: bool = False
    """It is steadily worse than the other old pods, and would hide a regression."""


def with_old_readings(
    pods: Mapping[str, OldPod], readings: ByPod, tolerance: Tolerance
) -> Mapping[str, OldPod]:
    updated = dict(pods)
    for name, tally in readings.items():
        pod = pods.get(name, OldPod())
        intervals = pod.intervals + bool(tally.exposure)
        updated[name] = OldPod(pod.tally.plus(tally), intervals, pod.worse_intervals)
    worst, others = _worst_third({name: updated[name].tally for name in readings})
    others_now = total(readings[name] for name in others)
    others_so_far = total(updated[name].tally for name in others)
    for name in worst:
        pod = updated[name]
        worse = pod.worse_intervals + tolerance.is_exceeded(readings[name], others_now)
        is_outlier = (
            worse >= max(_INTERVALS_OF_AN_OUTLIER, pod.intervals / 2)
            and tolerance.evidence(pod.tally, others_so_far) > _EVIDENCE_OF_AN_OUTLIER
        )
        updated[name] = OldPod(pod.tally, pod.intervals, worse, is_outlier)
    return latest(updated)


def from_baseline(baseline: ByPod, tolerance: Tolerance) -> Mapping[str, OldPod]:
    """A baseline has only totals, so a pod must stand out further to be an outlier."""
    worst, others = _worst_third(baseline)
    rest = total(baseline[name] for name in others)
    outliers = {
        name
        for name in worst
        if baseline[name].rate > 2 * tolerance.allowed(rest.rate)
        and tolerance.evidence(baseline[name], rest) > _EVIDENCE_OF_AN_OUTLIER
    }
    return {name: OldPod(tally, is_outlier=name in outliers) for name, tally in baseline.items()}


def latest(pods: dict[str, _Record]) -> dict[str, _Record]:
    return pods if len(pods) <= _MOST_PODS else dict(list(pods.items())[-_MOST_PODS:])


def _worst_third(tallies: ByPod) -> tuple[list[str], list[str]]:
    """Returns the names of the worst pods, and those of the others."""
    names = sorted(tallies, key=lambda name: -tallies[name].rate)
    worst = max(1, len(names) // 3)
    return names[:worst], names[worst:]
