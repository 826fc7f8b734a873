"""What every operation carries: the cluster, the policy, and the account of itself so far."""

import asyncio
from collections.abc import Coroutine
from contextlib import closing
from dataclasses import replace

from rollsure.changes.kept import Kept
from rollsure.checks.finding import Finding
from rollsure.cluster.protocol import ApiError, Cluster
from rollsure.core.causes import Cause
from rollsure.core.errors import Exit, RollsureError
from rollsure.core.objects import Ref
from rollsure.core.redaction import Redactor
from rollsure.diagnosis.traffic import ProbeReport
from rollsure.operations import events, report
from rollsure.operations.policy import RolloutPolicy
from rollsure.operations.report import ObjectReport, Report, Rollback, Verdict
from rollsure.readiness.status import State

_SIGINT_EXIT = 130
INTERRUPTED = Cause("Interrupted", "", "interrupted before a verdict")


class Context:
    """All free text passes the redactor here, on its way to an event or the report."""

    def __init__(
        self, cluster: Cluster, policy: RolloutPolicy | None = None, emit: events.Emit | None = None
    ) -> None:
        self.cluster = cluster
        self.policy = policy or RolloutPolicy()
        self._listener = emit
        self.redactor = Redactor()
        self.objects: dict[Ref, ObjectReport] = {}
        self.findings: tuple[Finding, ...] = ()
        self.kept: list[Kept] = []
        self.restored: list[Ref] = []
        self.recreated: list[Ref] = []
        self.removed: list[Ref] = []
        self.rollback: Rollback = "none"
        self.rollback_cause: Cause | None = None
        self.failure: Cause | None = None
        """Set once the gate has failed, so that an interrupted rollback still reports it."""
        self.probe: ProbeReport | None = None
        self.is_dry = False
        self.release = ""
        self.number: int | None = None
        self._warnings: dict[str, None] = {}
        self.started = cluster.now()
        cluster.on_warning = self.warn

    @property
    def elapsed(self) -> float:
        return self.cluster.now() - self.started

    def emit(self, event: events.Event) -> None:
        try:
            if self._listener:
                self._listener(event)
        except Exception as error:
            # Showing progress must not stop a rollout, still less a rollback, halfway.
            self.warn(f"showing progress failed with {type(error).__name__}", quietly=True)

    def note(self, text: str) -> None:
        self.emit(events.Notice(self.elapsed, self.redactor.scrub(text)))

    def warn(self, text: str, *, quietly: bool = False) -> None:
        if text not in self._warnings:
            self._warnings[text] = None
            if not quietly:
                self.emit(events.Notice(self.elapsed, self.redactor.scrub(text), is_warning=True))

    def phase(self, name: str, text: str) -> None:
        self.emit(events.Phase(self.elapsed, name, self.redactor.scrub(text)))

    def wrote(self, ref: Ref, action: str) -> None:
        self.emit(events.Written(self.elapsed, ref, action))

    def record(self, ref: Ref, state: State, message: str = "", *, action: str = "") -> None:
        known = self.objects.get(ref) or ObjectReport(ref)
        message = self.redactor.scrub(message)
        # A release's own namespace is made early, and is unchanged by the time of its turn.
        action = known.action or action
        self.objects[ref] = ObjectReport(ref, state, message, action, known.cause)

    def blame(self, ref: Ref, cause: Cause | None) -> None:
        self.objects[ref] = replace(self.objects.get(ref) or ObjectReport(ref), cause=cause)

    def scrubbed(self, cause: Cause) -> Cause:
        scrub = self.redactor.scrub
        return replace(
            cause,
            summary=scrub(cause.summary),
            evidence=tuple(map(scrub, cause.evidence)),
            fix=scrub(cause.fix),
            changed=tuple(map(scrub, cause.changed)),
        )

    async def greet(self) -> None:
        """The client sets its clock by the server's first reply, so time is counted from that."""
        await self.cluster.resources("v1")
        self.started = self.cluster.now()

    async def conclude(self, work: Coroutine[None, None, None]) -> Report:
        """Whatever happens, the last event is Finished. Only a cancellation is raised."""
        try:
            with closing(work):
                await self.greet()
                await work
        except asyncio.CancelledError:
            if self.failure:
                self.rollback_cause = self.rollback_cause or INTERRUPTED
            self._finish("failed" if self.failure else "unknown", _SIGINT_EXIT, INTERRUPTED)
            raise
        except RollsureError as raised:
            error = _server_trouble(raised) if isinstance(raised, ApiError) else raised
            is_broken = self.rollback_cause is not None and error.exit_code == Exit.FAILED
            code = Exit.LEFT_BROKEN if is_broken else error.exit_code
            return self._finish(report.verdict_of(error), code, report.cause_of(error))
        return self._finish("unknown" if self.is_dry else "ready", Exit.READY, None)

    def _finish(self, verdict: Verdict, exit_code: int, cause: Cause | None) -> Report:
        if verdict == "failed":
            cause = self.failure or cause
        result = Report(
            verdict=verdict,
            exit_code=int(exit_code),
            seconds=self.elapsed,
            rollback=self.rollback,
            cause=cause and self.scrubbed(cause),
            rollback_cause=self.rollback_cause and self.scrubbed(self.rollback_cause),
            objects=tuple(self.objects.values()),
            kept=tuple(self.kept),
            restored=tuple(self.restored),
            recreated=tuple(self.recreated),
            removed=tuple(self.removed),
            warnings=tuple(map(self.redactor.scrub, self._warnings)),
            findings=self.findings,
            probe=self.probe,
            release=self.release,
            number=self.number,
            is_dry_run=self.is_dry,
        )
        self.emit(events.Finished(self.elapsed, result))
        return result


def _server_trouble(error: ApiError) -> RollsureError:
    if error.status >= 500 or error.status == 429:
        error.exit_code = Exit.TRY_AGAIN
        error.fix = (
            error.fix or "The fault is on the cluster's side. Run this again when it is well."
        )
    return error
