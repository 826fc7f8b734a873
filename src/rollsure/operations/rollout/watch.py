"""Follows an unfinished rollout for `status`.

kubectl's rule decides when the rollout is done, and the gate decides when it has failed.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from rollsure.core import objects
from rollsure.core.errors import InputError, SupersededError
from rollsure.core.objects import Object
from rollsure.diagnosis import deadlines
from rollsure.diagnosis.target import Deadline, GateSettings, ObjectResult, Outcome, Target
from rollsure.operations import events, timeouts
from rollsure.operations.context import Context
from rollsure.operations.gate.evidence import EvidenceCollector
from rollsure.operations.gate.gate import Gate, Next
from rollsure.operations.gate.tracker import Tracker
from rollsure.operations.results import FailedError
from rollsure.operations.rollout import status_lines
from rollsure.operations.rollout.status_lines import Line
from rollsure.readiness import directives

_TIMEOUT = "--timeout"


class Watcher:
    def __init__(
        self,
        context: Context,
        first: Line,
        on_line: Callable[[Line], None],
        revision: int,
        watch: bool,
    ) -> None:
        self._context, self._line, self._on_line = context, first, on_line
        self._revision, self._watch = revision, watch
        self._tracker = Tracker(context)
        self._began = context.cluster.now()
        self._has_answer = False

    async def follow(self, obj: Object, timeout: float | None) -> Line:
        """Returns the last status line. A failure has kubectl's error text, if kubectl has one."""
        deadline = timeouts.after(self._began, timeout, _TIMEOUT) or Deadline(math.inf, "")
        async with self._tracker as tracker:
            await tracker.follow([obj])
            try:
                while not self._has_answer:
                    current = tracker.snapshot.get(self._line.ref)
                    if current is None or objects.uid(current) != objects.uid(obj):
                        raise InputError("object has been deleted")
                    # As kubectl does, it goes on to whichever rollout is the latest.
                    with suppress(SupersededError):
                        await self._gate(current, deadline)
                return self._line
            except FailedError as failure:
                last = tracker.snapshot.last_seen(self._line.ref) or obj
                if self._has_exceeded(last, has_symptom=True):
                    name = objects.name(last)
                    failure.summary = f'deployment "{name}" exceeded its progress deadline'
                elif failure.cause.clock.startswith(_TIMEOUT):
                    failure.summary = "timed out waiting for the condition"
                raise

    async def _gate(self, obj: Object, deadline: Deadline) -> None:
        deadline = self._has_exceeded(obj, has_symptom=False) or deadline
        annotated = replace(directives.NONE, patience=directives.read_leniently(obj).patience)
        settings = GateSettings(patience=self._context.policy.patience)
        gate = Gate(self._context, self._tracker, settings, after_judging=self._print_line)
        gate.add(Target(obj, self._began, directives=annotated, deadline=deadline))
        await gate.wait()

    async def _print_line(self, target: Target, obj: Object, result: ObjectResult) -> Next:
        line = status_lines.of(obj, self._revision)
        has_exceeded = self._has_exceeded(obj, has_symptom=bool(result.symptom))
        if line != self._line and (self._watch or line.is_done):
            self._line = line
            self._on_line(line)
        is_failing = has_exceeded and result.outcome is Outcome.FAILED
        if line.is_done or not (self._watch or is_failing):
            if not line.is_done:
                await self._tell_cause(obj, result)
            self._has_answer = True
            return Next.DROP_TARGET
        return Next.KEEP_WAITING if result.outcome is Outcome.PASSED else Next.ACCEPT_RESULT

    async def _tell_cause(self, obj: Object, result: ObjectResult) -> None:
        context, symptom = self._context, result.symptom
        if symptom and symptom.usual_until <= context.cluster.now():
            cause = await EvidenceCollector(context, self._tracker).explain(obj, symptom)
            context.emit(events.Diagnosed(context.elapsed, self._line.ref, cause))

    def _has_exceeded(self, obj: Object, *, has_symptom: bool) -> Deadline | None:
        return deadlines.found_past_progress_deadline(
            obj, self._tracker.snapshot, began=self._began, has_symptom=has_symptom
        )
