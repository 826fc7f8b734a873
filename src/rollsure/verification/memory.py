"""Compares the pods' memory. It only warns, since a new pod's memory grows for good reasons too."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import NamedTuple

from rollsure.verification import pod_records
from rollsure.verification.measure import Readings, extended
from rollsure.verification.result import Point, Result, Side, SignalResult

_MIB = 2**20
_LEAST_RISE = 32 * _MIB
_RATIO = 1.5
_GROWTH = 0.2


class _Pod(NamedTuple):
    first: float
    last: float
    readings: int


@dataclass(frozen=True, slots=True)
class Memory:
    source: str
    has_baseline: bool
    new: Mapping[str, _Pod] = field(default_factory=dict)
    old: Mapping[str, _Pod] = field(default_factory=dict)
    timeline: tuple[Point, ...] = ()

    def add(self, at: float, new: Readings, old: Readings) -> "Memory":
        new_now, old_now = _in_use(new), _in_use(old)
        if not new_now and not old_now:
            return self
        point = Point(at, *(fmean(now.values()) if now else None for now in (new_now, old_now)))
        timeline = extended(self.timeline, point)
        old_pods = _added({} if self.has_baseline else self.old, old_now)
        return replace(self, new=_added(self.new, new_now), old=old_pods, timeline=timeline)

    def signals(self, others_have_data: bool) -> list[SignalResult]:
        """Memory says nothing of how a pod serves, so it alone never makes a step no-worse."""
        if not self.timeline:
            return []
        has_data = others_have_data and self.new and self.old
        signal = SignalResult(
            name="memory",
            source=self.source,
            unit="bytes",
            result=Result.NO_WORSE if has_data else Result.NO_DATA,
            new=_side(self.new),
            old=_side(self.old),
            timeline=self.timeline,
        )
        return [signal]

    @property
    def warnings(self) -> list[str]:
        new, old = _side(self.new), _side(self.old)
        if not new or not old:
            return []
        growth, old_growth = (
            fmean(p.last - p.first for p in s.values()) for s in (self.new, self.old)
        )
        figures = f"{_mib(new.value)} each, against {_mib(old.value)} for the old pods."
        # A young pod that grows to the size of the old ones is only filling its caches.
        is_growing = growth - max(old_growth, 0) > max(_LEAST_RISE, _GROWTH * (new.value - growth))
        if is_growing and new.value > old.value:
            return [
                f"The new pods' memory grew by {_mib(growth)} while watched. They use {figures}"
            ]
        if new.value > max(_RATIO * old.value, old.value + _LEAST_RISE):
            return [f"The new pods use more memory: {figures}"]
        return []


def _in_use(readings: Readings) -> dict[str, float]:
    return {name: each.memory for name, each in readings.items() if each.memory is not None}


def _added(pods: Mapping[str, _Pod], in_use: Mapping[str, float]) -> Mapping[str, _Pod]:
    updated = dict(pods)
    for name, memory in in_use.items():
        pod = pods.get(name, _Pod(memory, memory, 0))
        updated[name] = _Pod(pod.first, memory, pod.readings + 1)
    return pod_records.latest(updated)


def _side(pods: Mapping[str, _Pod]) -> Side | None:
    if not pods:
        return None
    readings = sum(pod.readings for pod in pods.values())
    return Side(fmean(pod.last for pod in pods.values()), readings, len(pods))


def _mib(size: float) -> str:
    return f"{size / _MIB:,.0f} MiB"
