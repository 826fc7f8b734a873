"""Records every write of a simulated rollout, and sums them up as each workload's `Course`."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from rollsure.cluster.snapshot import Snapshot
from rollsure.core import kinds, objects
from rollsure.core.objects import Object, Ref, dig
from rollsure.operations.plan.result import Course, Moment, Peak
from rollsure.readiness import revisions

Requests = Callable[[Object], Mapping[str, int]]
"""Returns the resources that a pod spec requests, in thousandths."""

_HASH = "controller-revision-hash"
_PODS, _READY, _LEAVING, _SIZE, _AVAILABLE = range(5)


class _Change(NamedTuple):
    at: float
    what: int
    revision: str
    by: int


@dataclass(slots=True)
class _Log:
    changes: list[_Change] = field(default_factory=list)
    requests: dict[str, Mapping[str, int]] = field(default_factory=dict)
    began: float = 0.0
    first: int = 0
    """The changes before this one only build up the state at the start."""


class Trace:
    def __init__(self, refs: Iterable[Ref], existing: Iterable[Object], requests: Requests) -> None:
        self._logs = {(ref.kind, ref.namespace, ref.name): _Log() for ref in refs}
        self._replica_sets: dict[str, _Log] = {}
        self._pods: dict[str, tuple[int, ...]] = {}
        self._requests = requests
        for obj in sorted(existing, key=lambda obj: obj["kind"] == "Pod"):
            self(0.0, None, obj)

    def begin(self, ref: Ref, at: float) -> None:
        """Marks the moment just before the workload is applied."""
        if log := self._logs.get((ref.kind, ref.namespace, ref.name)):
            log.began, log.first = at, len(log.changes)

    def __call__(self, at: float, old: Object | None, new: Object | None) -> None:
        obj = new or old
        assert obj
        kind, metadata = obj["kind"], obj["metadata"]
        if kind == "Pod":
            self._pod(at, obj, is_gone=new is None)
        elif log := self._logs.get((kind, metadata.get("namespace"), metadata["name"])):
            if by := _available(new) - _available(old):
                log.changes.append(_Change(at, _AVAILABLE, "", by))
        elif kind == "ReplicaSet" and (log := self._owner(metadata)):
            self._replica_sets[metadata["uid"]] = log
            if by := _size(new) - _size(old):
                log.changes.append(_Change(at, _SIZE, metadata["name"], by))

    def _owner(self, metadata: Object) -> _Log | None:
        for owner in metadata.get("ownerReferences", ()):
            key = owner["kind"], metadata["namespace"], owner["name"]
            if log := self._replica_sets.get(owner["uid"]) or self._logs.get(key):
                return log
        return None

    def _pod(self, at: float, pod: Object, *, is_gone: bool) -> None:
        metadata = pod["metadata"]
        was = self._pods.get(metadata["uid"], ())
        now = () if is_gone else _counted_as(pod)
        if was == now or not (log := self._owner(metadata)):
            return
        self._pods[metadata["uid"]] = now
        owner = metadata["ownerReferences"][0]
        is_replica = owner["uid"] in self._replica_sets
        revision = owner["name"] if is_replica else objects.labels(pod).get(_HASH, "")
        if revision not in log.requests:
            log.requests[revision] = self._requests(pod["spec"])
        log.changes += [_Change(at, what, revision, -1) for what in was if what not in now]
        log.changes += [_Change(at, what, revision, 1) for what in now if what not in was]

    def course(self, workload: Object, snapshot: Snapshot, *, has_finished: bool) -> Course:
        ref = Ref.of(workload)
        log, newest = self._logs[ref.kind, ref.namespace, ref.name], _newest(workload, snapshot)
        tally = _Tally(log, newest, _SIZE if ref.group_kind == kinds.DEPLOYMENT else _PODS)
        for change in log.changes[: log.first]:
            tally.add(change)
        tally.start()
        for at, changes in groupby(log.changes[log.first :], key=lambda change: change.at):
            for change in changes:
                tally.add(change)
            tally.close(at - log.began)
        return tally.course(has_finished)


def _counted_as(pod: Object) -> tuple[int, ...]:
    if pod["status"].get("phase") in ("Succeeded", "Failed"):
        return ()
    if "deletionTimestamp" in pod["metadata"]:
        return (_LEAVING,)
    for condition in pod["status"].get("conditions", ()):
        if condition["type"] == "Ready" and condition["status"] == "True":
            return _PODS, _READY
    return (_PODS,)


def _size(replica_set: Object | None) -> int:
    return int(replica_set["spec"]["replicas"]) if replica_set else 0


def _available(workload: Object | None) -> int:
    status = (workload and workload.get("status")) or {}
    return int(status.get("availableReplicas") or status.get("numberAvailable") or 0)


def _newest(workload: Object, snapshot: Snapshot) -> str:
    kind = objects.group_kind(workload)
    if kind == kinds.STATEFUL_SET:
        return str(dig(workload, "status", "updateRevision"))
    revision = revisions.newest(workload, snapshot) or {}
    if kind == kinds.DEPLOYMENT:
        return objects.name(revision)
    return objects.labels(revision).get(_HASH, "")


class _Tally:
    """Counts pods at the end of each instant, since the order of writes within one is arbitrary."""

    def __init__(self, log: _Log, newest: str, stepped_by: int) -> None:
        self._requests, self._newest, self._stepped_by = log.requests, newest, stepped_by
        self._counts: Counter[tuple[int, bool]] = Counter()
        self._used: Counter[tuple[int, str]] = Counter()
        self._steps: list[tuple[int, int]] = []
        self._timeline: list[Moment] = []
        self._usage: list[tuple[int, int, int, int]] = []

    def add(self, change: _Change) -> None:
        _, what, revision, by = change
        self._counts[what, what != _AVAILABLE and revision == self._newest] += by
        if what in (_PODS, _LEAVING):
            for name in ("cpu", "memory"):
                self._used[what, name] += by * self._requests[revision].get(name, 0)
        if what == self._stepped_by and self._steps:
            self._steps.append(self._pair(what))

    def start(self) -> None:
        self._steps.append(self._pair(self._stepped_by))
        self.close(0.0)

    def close(self, at: float) -> None:
        ready = self._pair(_READY)
        # A StatefulSet counts a pod as available until it has gone.
        available = min(self._counts[_AVAILABLE, False], sum(ready))
        moment = Moment(at, *self._pair(_PODS), ready[1], sum(self._pair(_LEAVING)), available)
        if not self._timeline or self._timeline[-1][1:] != moment[1:]:
            self._timeline.append(moment)
        used = self._used
        cpu, memory = used[_PODS, "cpu"], used[_PODS, "memory"]
        self._usage.append(
            (cpu, memory, cpu + used[_LEAVING, "cpu"], memory + used[_LEAVING, "memory"])
        )

    def course(self, has_finished: bool) -> Course:
        timeline, usage = self._timeline, self._usage
        cpu, memory, all_cpu, all_memory = (
            max(0, max(column) - usage[0][index % 2])
            for index, column in enumerate(zip(*usage, strict=True))
        )
        most = max(one.old + one.new for one in timeline)
        with_leaving = max(one.old + one.new + one.terminating for one in timeline)
        settled = groupby(timeline, key=lambda one: (one.old, one.new, one.available))
        return Course(
            steps=tuple(self._steps),
            timeline=tuple(timeline),
            peak=Peak(most, cpu / 1000, memory // 1000),
            peak_with_terminating=Peak(with_leaving, all_cpu / 1000, all_memory // 1000),
            min_available=min(one.available for one in timeline),
            seconds=max(next(same).at for _, same in settled) if has_finished else None,
        )

    def _pair(self, what: int) -> tuple[int, int]:
        return self._counts[what, False], self._counts[what, True]
