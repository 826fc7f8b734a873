"""Tells of the gate's judgements: once for each change, and a cause as soon as it is seen."""

from collections.abc import Iterable
from dataclasses import replace

from rollsure.core import kinds
from rollsure.core.causes import Cause
from rollsure.core.objects import Ref
from rollsure.diagnosis.target import ObjectResult, Outcome, Target
from rollsure.operations import events
from rollsure.operations.concurrency import each
from rollsure.operations.context import Context
from rollsure.operations.gate.evidence import EvidenceCollector
from rollsure.operations.gate.tracker import Tracker
from rollsure.readiness import rollouts
from rollsure.readiness.status import State


class ProgressReporter:
    def __init__(self, context: Context, tracker: Tracker, *, is_recorded: bool) -> None:
        self._context, self._tracker = context, tracker
        self._is_recorded = is_recorded
        self._investigator = EvidenceCollector(context, tracker)
        self._states: dict[Ref, tuple[State, str, str]] = {}
        self._causes: dict[Ref, tuple[str, int]] = {}

    async def announce(self, target: Target, found: ObjectResult) -> Cause | None:
        """Returns the cause, where it is new or fatal."""
        context, ref, symptom = self._context, target.ref, found.symptom
        self.show_state(target, found)
        is_fatal = found.outcome is Outcome.FAILED
        if found.outcome is Outcome.PASSED and found.warning:
            context.warn(f"{ref}: {found.warning}")
        if symptom is None:
            if found.outcome is not Outcome.WAITING and ref in self._causes:
                del self._causes[ref]
                self._blame(ref, None)
                context.emit(events.Diagnosed(context.elapsed, ref, None))
            return None
        is_news = self._causes.get(ref) != (symptom.code, symptom.failures)
        if not is_fatal and (not is_news or symptom.usual_until > context.cluster.now()):
            return None
        self._causes[ref] = symptom.code, symptom.failures
        cause = await self._explain(target, found)
        context.emit(events.Diagnosed(context.elapsed, ref, cause, is_fatal, symptom.hope))
        return cause

    async def close(self, others: Iterable[tuple[Target, ObjectResult]]) -> None:
        """Brings the rest of the report up to the moment of a failure."""

        async def update(item: tuple[Target, ObjectResult]) -> None:
            target, found = item
            self.show_state(target, found)
            is_seen = found.symptom and found.symptom.usual_until <= self._context.cluster.now()
            if found.symptom and (is_seen or found.outcome is Outcome.FAILED):
                await self._explain(target, found)

        await each(others, update)

    def show_state(self, target: Target, found: ObjectResult) -> None:
        context, ref = self._context, target.ref
        state, message = found.status.state, found.status.message
        if found.outcome is Outcome.FAILED:
            state = State.FAILED
        elif found.outcome is Outcome.SOAKING:
            state, message = State.PROGRESSING, f"{message}; soaking"
        elif found.outcome is Outcome.WAITING and state is State.READY:
            state = State.PROGRESSING
        if self._states.get(ref) == (state, message, found.clock):
            return
        self._states[ref] = state, message, found.clock
        if self._is_recorded:
            context.record(ref, state, message)
        obj = self._tracker.snapshot.last_seen(ref) or target.applied
        counts = rollouts.counts(obj) if ref.group_kind in kinds.SERVING else None
        due = None if found.due is None else found.due - context.started
        message = context.redactor.scrub(message)
        context.emit(
            events.Progress(context.elapsed, ref, state, message, counts, found.clock, due)
        )

    async def _explain(self, target: Target, found: ObjectResult) -> Cause:
        assert found.symptom is not None
        obj = self._tracker.snapshot.last_seen(target.ref) or target.applied
        clock = found.clock if found.outcome is Outcome.FAILED else ""
        cause = await self._investigator.explain(
            obj, found.symptom, before=target.before, clock=clock
        )
        changed = (*cause.changed, *target.config_changes)
        cause = replace(cause, changed=changed, file=target.file, line=target.line)
        self._blame(target.ref, cause)
        return cause

    def _blame(self, ref: Ref, cause: Cause | None) -> None:
        if self._is_recorded:
            self._context.blame(ref, cause)
