"""One target during a run in waves: its cluster, its stage and its result so far."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace

from rollsure.changes.waves.overlap import Outside, Scope
from rollsure.cluster.protocol import ApiError, Cluster, Pooling, location_of
from rollsure.core import objects
from rollsure.core.errors import Exit, ForbiddenError
from rollsure.core.objects import Ref
from rollsure.operations import concurrency, events
from rollsure.operations.context import Context
from rollsure.operations.policy import RolloutPolicy
from rollsure.operations.report import Report, TargetReport


class RunProgress:
    """The events and the time of the run as a whole. Each cluster has a clock of its own."""

    def __init__(self, listener: events.Emit | None) -> None:
        self._listener, self._clock = listener, asyncio.get_running_loop().time
        self._started = self._clock()
        self.warnings: dict[str, None] = {}

    @property
    def elapsed(self) -> float:
        return self._clock() - self._started

    def emit(self, event: events.Event) -> None:
        if fault := events.deliver(self._listener, event):
            self.warnings[fault] = None

    def phase(self, name: str, text: str) -> None:
        self.emit(events.Phase(self.elapsed, name, text))

    def note(self, text: str) -> None:
        self.emit(events.Notice(self.elapsed, text))

    def warn(self, text: str) -> None:
        self.warnings[text] = None
        self.emit(events.Notice(self.elapsed, text, is_warning=True))


class TargetRun:
    def __init__(self, name: str, wave: int, cluster: Cluster, progress: RunProgress) -> None:
        self.name, self.wave, self.cluster, self._progress = name, wave, cluster, progress
        self.is_left_out = False
        """Whether the waves go on without it."""
        untouched = Report(
            verdict="unknown", exit_code=int(Exit.READY), location=location_of(cluster)
        )
        self.outcome = TargetReport(name=name, wave=wave, report=untouched, is_skipped=True)

    def context(self, policy: RolloutPolicy, *, only_notices: bool = False) -> Context:
        def relay(event: events.Event) -> None:
            if isinstance(event, events.Notice | events.Checked) or not only_notices:
                self.relay(event)

        return Context(self.cluster, policy, relay)

    def relay(self, event: events.Event) -> None:
        """Passes an event of this target's own on to the run's listener."""
        self._progress.emit(events.TargetEvent(self._progress.elapsed, self.name, event))

    def enter(self, stage: str, *, seconds: float | None = None) -> None:
        now = self._progress.elapsed
        due = None if seconds is None else now + seconds
        self._progress.emit(events.TargetChanged(now, stage, self.outcome, due))

    def end(self, report: Report, *, note: str = "", result: object = None) -> None:
        self.outcome = replace(
            self.outcome, report=report, is_skipped=False, note=note, result=result
        )
        self.enter("done")

    def skip(self, note: str, report: Report | None = None) -> None:
        self.is_left_out = True
        report = report or self.outcome.report
        self.outcome = replace(self.outcome, report=report, is_skipped=True, note=note)
        self.enter("done")

    async def disconnect(self) -> None:
        """The idle connections of many targets would use up memory and file descriptors."""
        if isinstance(self.cluster, Pooling):
            await self.cluster.disconnect()

    async def scope(self, namespace: str, outside: Mapping[Ref, Outside]) -> Scope:
        uids = await concurrency.both(self._uid("kube-system"), self._uid(namespace))
        return Scope(self.name, self.cluster.server, namespace, *uids, outside)

    async def _uid(self, namespace: str) -> str:
        try:
            found = await self.cluster.get(Ref("", "Namespace", "", namespace))
        except (ForbiddenError, ApiError):
            return ""
        return objects.uid(found) if found else ""
