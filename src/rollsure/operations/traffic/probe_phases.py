"""Follows the pods while a probe runs, so that its failed requests can be explained."""

from collections.abc import Iterable

from rollsure.changes import canary
from rollsure.cluster.snapshot import Snapshot
from rollsure.core import objects, pods
from rollsure.core.objects import Object, Ref
from rollsure.diagnosis.traffic import Phase, Span
from rollsure.readiness import revisions


class PodPhases:
    """Notes when each pod starts and stops serving, so that failed requests can be explained."""

    def __init__(self, snapshot: Snapshot, workloads: Iterable[Ref]) -> None:
        self._snapshot = snapshot
        self.workloads = list(workloads)
        self._closed: list[Span] = []
        self._open: dict[tuple[Phase, str], Span] = {}
        self._ready_at_first: set[str] | None = None
        self._has_served: set[Ref] = set()

    @property
    def all(self) -> list[Span]:
        return [*self._closed, *self._open.values()]

    @property
    def stopping(self) -> list[Object]:
        return [span.subject for span in self._open.values() if span.phase == "stopping"]

    def update(self, at: float) -> None:
        now: dict[tuple[Phase, str], Object] = {}
        for ref in self.workloads:
            workload = self._snapshot.last_seen(ref)
            owned = revisions.pods(workload, self._snapshot) if workload else []
            serving = [pod for pod in owned if pods.is_serving(pod)]
            now |= {("starting", objects.uid(pod)): pod for pod in serving}
            now |= {("stopping", objects.uid(p)): p for p in owned if objects.is_terminating(p)}
            if serving:
                self._has_served.add(ref)
            elif workload and ref in self._has_served and not canary.is_canary(workload):
                now["outage", str(ref)] = workload
        if self._ready_at_first is None:
            self._ready_at_first = {uid for phase, uid in now if phase == "starting"}
        for key in self._open.keys() - now.keys():
            self._closed.append(self._open.pop(key)._replace(end=at))
        for (phase, uid), subject in now.items():
            if phase != "starting" or uid not in self._ready_at_first:
                self._open.setdefault((phase, uid), Span(phase, subject, at))
