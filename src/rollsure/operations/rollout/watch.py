"""Follows an unfinished rollout for `status`: kubectl says when it is done, the gate when not."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from rollsure.core import objects
from rollsure.core.errors import InputError, SupersededError
from rollsure.core.objects import Object, dig
from rollsure.diagnosis import verdicts
from rollsure.diagnosis.target import Deadline, GateSettings, ObjectResult, Outcome, Target
from rollsure.operations import events, timeouts
from rollsure.operations.context import Context
from rollsure.operations.gate.evidence import EvidenceCollector
from rollsure.operations.gate.gate import Gate
from rollsure.operations.gate.tracker import Tracker
from rollsure.operations.report import FailedError
from rollsure.operations.rollout import status_lines
from rollsure.operations.rollout.status_lines import Line
from rollsure.readiness import directives, revisions, rollouts

_PROGRESS_DEADLINE = "progressDeadlineSeconds"
_TIMEOUT = "--timeout"


class _Answered(Exception):  # noqa: N818  # it ends the gate's wait, and is no error
    pass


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

    async def follow(self, obj: Object, timeout: float | None) -> Line:
        """A failure's summary is kubectl's error line, where kubectl has one."""
        deadline = timeouts.after(self._began, timeout, _TIMEOUT) or Deadline(math.inf, "")
        async with self._tracker as tracker:
            await tracker.follow([obj])
            try:
                while True:
                    current = tracker.snapshot.get(self._line.ref)
                    if current is None or objects.uid(current) != objects.uid(obj):
                        raise InputError("object has been deleted")
                    # As kubectl does, it goes on to whichever rollout is the latest.
                    with suppress(SupersededError):
                        await self._gate(current, deadline)
            except _Answered:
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
        if self._has_exceeded(obj, has_symptom=False):
            seconds = dig(obj, "spec", _PROGRESS_DEADLINE)
            deadline = Deadline(0.0, f"{_PROGRESS_DEADLINE} ({seconds}s)")
        said = replace(directives.NONE, patience=directives.read_leniently(obj).patience)
        terms = GateSettings(patience=self._context.policy.patience)
        gate = Gate(self._context, self._tracker, terms, assist=self._look)
        gate.add(Target(obj, self._began, directives=said, deadline=deadline))
        await gate.wait()

    async def _look(self, obj: Object, judgement: ObjectResult) -> bool:
        line = status_lines.of(obj, self._revision)
        has_exceeded = self._has_exceeded(obj, has_symptom=bool(judgement.symptom))
        if line != self._line and (self._watch or line.is_done):
            self._line = line
            self._on_line(line)
        if line.is_done:
            raise _Answered
        if not self._watch and not (has_exceeded and judgement.outcome is Outcome.FAILED):
            await self._tell_cause(obj, judgement)
            raise _Answered
        return judgement.outcome is Outcome.PASSED

    async def _tell_cause(self, obj: Object, judgement: ObjectResult) -> None:
        context, symptom = self._context, judgement.symptom
        if symptom and symptom.usual_until <= context.cluster.now():
            cause = await EvidenceCollector(context, self._tracker).explain(obj, symptom)
            context.emit(events.Diagnosed(context.elapsed, self._line.ref, cause))

    def _has_exceeded(self, obj: Object, *, has_symptom: bool) -> bool:
        if objects.condition(obj, "Progressing").get("reason") != "ProgressDeadlineExceeded":
            return False
        snapshot = self._tracker.snapshot
        if not revisions.of(obj, snapshot):
            # With no ReplicaSet to be seen, nothing shows that the condition is stale.
            return rollouts.is_observed(obj)
        revision = revisions.newest(obj, snapshot)
        # Only a return to a kept ReplicaSet leaves a stale condition that names that same one.
        is_first_use = "deployment.kubernetes.io/revision-history" not in objects.annotations(
            revision
        )
        target, is_sure = Target(obj, self._began), has_symptom or is_first_use
        return bool(verdicts.exceeded_progress_deadline(obj, target, revision, has_symptom=is_sure))
