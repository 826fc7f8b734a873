"""Reads all the signals of one workload's new and old pods, and makes one interval of them."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from rollsure.core import objects, pods
from rollsure.core.objects import Object, Ref
from rollsure.operations.context import Context
from rollsure.operations.gate.tracker import Tracker
from rollsure.operations.traffic.signal import Pods, Signal
from rollsure.verification import sampling
from rollsure.verification.readings import INTERVAL, BySource, Interval, Sample
from rollsure.verification.warm_up import WarmUp


class Read(NamedTuple):
    interval: Interval
    ready: int
    """How many new pods are ready, in the sample or not."""
    warming: int
    old: int


class SignalReader:
    def __init__(
        self, context: Context, tracker: Tracker, ref: Ref, signals: Sequence[Signal]
    ) -> None:
        self._context, self._tracker, self._ref, self.signals = context, tracker, ref, signals
        self._warm_up = WarmUp(context.policy.warm_up)
        self._ready_since: dict[str, float] = {}
        self._known: set[str] = set()
        self._read_at: float | None = None

    async def read(self, runs_new: Ref | None, *, with_old: bool) -> Read:
        """`runs_new` is the object whose newest pods are the new ones."""
        now = self._context.elapsed
        since, self._read_at = now - INTERVAL if self._read_at is None else self._read_at, now
        all_new, all_old = sampling.serving(self._tracker.snapshot, self._ref, runs_new)
        new = sampling.sample(all_new, sampling.MOST_NEW, self._known)
        old = sampling.sample(all_old, sampling.MOST_OLD if with_old else 0, self._known)
        self._known = set(map(objects.uid, [*new, *old]))
        warm = self._past_warm_up(new, since)
        chosen = Pods(warm, [pod for pod in new if pod not in warm], old)
        samples = await asyncio.gather(*(signal.read(chosen) for signal in self.signals))
        self._note_traffic(new, samples, since, now)
        warm = self._past_warm_up(warm, since)
        values = {name: value for sample in samples for name, value in sample.values.items()}
        interval = Interval(now, _by_source(samples, warm), _by_source(samples, old), values)
        return Read(interval, len(all_new), len(new) - len(warm), len(all_old))

    async def close(self) -> None:
        await asyncio.gather(*(signal.close() for signal in self.signals))

    def _past_warm_up(self, new: Sequence[Object], since: float) -> list[Object]:
        return [pod for pod in new if self._warm_up.counts(sampling.run_of(pod), since)]

    def _note_traffic(
        self, new: Sequence[Object], samples: Sequence[Sample], since: float, now: float
    ) -> None:
        seen = {}
        for pod in new:
            run, uid = sampling.run_of(pod), objects.uid(pod)
            # A node's clock may be wrong, so its time is believed only within the last interval.
            ready = min(now, max(since, pods.readiness_changed(pod) - self._context.started))
            readings = [sample.readings[uid] for sample in samples if uid in sample.readings]
            seen[run] = self._ready_since.setdefault(run, ready), readings
        self._warm_up = self._warm_up.after(now, seen)


def _by_source(samples: Sequence[Sample], chosen: Sequence[Object]) -> BySource:
    names = {objects.uid(pod): objects.name(pod) for pod in chosen}
    found = {
        sample.source: {names[uid]: one for uid, one in sample.readings.items() if uid in names}
        for sample in samples
    }
    return {source: readings for source, readings in found.items() if readings}
