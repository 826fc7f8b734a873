"""Awaits objects: judges each again whenever it, its pods or its clock moves."""

import math
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from dataclasses import replace

from rollsure.cluster.protocol import Query
from rollsure.core import kinds
from rollsure.core.causes import Cause, Code
from rollsure.core.errors import SupersededError, UnreachableError
from rollsure.core.objects import Object, Ref
from rollsure.diagnosis import dependencies, diagnose, services
from rollsure.diagnosis.judge import judge
from rollsure.diagnosis.symptom import Certainty
from rollsure.diagnosis.target import GateSettings, ObjectHistory, ObjectResult, Outcome, Target
from rollsure.operations.context import Context
from rollsure.operations.gate.progress import ProgressReporter
from rollsure.operations.gate.tracker import Tracker
from rollsure.operations.report import FailedError

Assist = Callable[[Object, ObjectResult], Awaitable[bool]]
"""May act on an object just judged. True means that it has more to do, so no verdict stands yet."""

# What is looked up is not watched, so an object that is not ready is looked at again unprompted.
_TROUBLED_EVERY, _WAITING_EVERY = 2.0, 5.0
_OUT_OF_TOUCH = 10.0


class Gate:
    def __init__(
        self,
        context: Context,
        tracker: Tracker,
        terms: GateSettings,
        *,
        release: Mapping[Ref, Object] | None = None,
        assist: Assist | None = None,
        is_recorded: bool = True,
    ) -> None:
        """`is_recorded`: whether the states go into the run's report."""
        self._context, self._tracker, self._terms = context, tracker, terms
        self._release = release or {}
        self._assist = assist
        self._announcer = ProgressReporter(context, tracker, is_recorded=is_recorded)
        self._targets: dict[Ref, Target] = {}
        self._judged: dict[Ref, ObjectResult] = {}
        self._lost_before: dict[Ref, float] = {}
        self._open: set[Ref] = set()
        self._due: dict[Ref, float] = {}
        self._is_confirmed = True
        self._lost_at = -math.inf
        self.longest_sleep = _WAITING_EVERY
        self._outside: FailedError | None = None

    def add(self, target: Target) -> None:
        ref = target.ref
        self._targets[ref] = target
        self._lost_before[ref] = self._tracker.seconds_lost
        self._tracker.put(target.applied)
        self._open.add(ref)
        self._due[ref] = 0.0

    def discard(self, ref: Ref) -> None:
        for known in (self._targets, self._judged, self._due):
            known.pop(ref, None)
        self._open.discard(ref)

    def fail(self, failure: FailedError) -> None:
        """From outside: `wait` raises it, unless an object shows the fault behind it."""
        self._outside = failure

    async def wait(self, refs: Collection[Ref] | None = None) -> None:
        """Until those targets, or all, have passed. Any target's failure is raised."""
        clock = self._context.cluster
        while True:
            touched = self._tracker.take_touched() & self._targets.keys()
            self._due.update(dict.fromkeys(touched, 0.0))
            if not self._tracker.is_in_contact:
                self._lost_at = clock.now()
                await self._tracker.wait(_WAITING_EVERY)
                continue
            now = clock.now()
            await self._look([ref for ref, due in self._due.items() if due <= now])
            if self._outside:
                raise await self._behind(self._outside)
            if self._open if refs is None else not self._open.isdisjoint(refs):
                due = min(self._due.values(), default=math.inf)
                await self._tracker.wait(min(due - clock.now(), self.longest_sleep))
            elif self._is_confirmed:
                return
            else:
                await self._tracker.refresh()
                self._is_confirmed = True

    async def _look(self, refs: list[Ref]) -> None:
        judged = self._judge(refs)
        if any(found.outcome is Outcome.FAILED and found.clock for found in judged.values()):
            await self._tracker.refresh()
            judged = self._judge(refs)
        is_ending = any(found.outcome is Outcome.FAILED for found in judged.values())
        # Twice, since a claim that was looked up names a class.
        for max_age in (0.5 if is_ending else _TROUBLED_EVERY - 0.5, _TROUBLED_EVERY):
            if not await self._tracker.look_up(self._needs(judged), max_age=max_age):
                break
            judged = self._judge(refs)
        for ref, found in judged.items():
            if found.outcome is Outcome.SUPERSEDED:
                raise self._superseded(ref, found)
            if self._assist and await self._assist(self._current(ref), found):
                found = replace(found, outcome=Outcome.WAITING, due=self._context.cluster.now() + 1)
            self._keep(ref, found)
        if any(self._judged[ref].outcome is Outcome.FAILED for ref in judged):
            raise await self._failure()
        for ref in judged:
            await self._announcer.announce(self._targets[ref], self._judged[ref])

    def _judge(self, refs: Iterable[Ref]) -> dict[Ref, ObjectResult]:
        now = self._context.cluster.now()
        return {ref: self._judge_one(ref, now) for ref in refs}

    def _judge_one(self, ref: Ref, now: float) -> ObjectResult:
        target = self._targets[ref]
        history = self._judged[ref].history if ref in self._judged else ObjectHistory(now)
        lost = self._tracker.seconds_lost - self._lost_before[ref]
        if lost and target.deadline:
            target = replace(
                target, deadline=replace(target.deadline, at=target.deadline.at + lost)
            )
        snapshot = self._tracker.snapshot
        return judge(target, history, snapshot, self._terms, now, lambda: self._excuses(ref))

    def _excuses(self, ref: Ref) -> dict[Code, str]:
        others = ((self._current(other), self._judged.get(other)) for other in self._targets)
        return dependencies.excuses(self._current(ref), others, self._release, self._terms.backends)

    def _current(self, ref: Ref) -> Object:
        return self._tracker.snapshot.last_seen(ref) or self._targets[ref].applied

    def _needs(self, judged: Mapping[Ref, ObjectResult]) -> set[Ref | Query]:
        now, found = self._context.cluster.now(), set[Ref | Query]()
        for ref, judgement in judged.items():
            obj = self._current(ref)
            if ref.group_kind == kinds.SERVICE:
                found.update(services.needs(obj, self._terms.backends))
            elif judgement.outcome in (Outcome.WAITING, Outcome.FAILED):
                found |= diagnose.needs(obj, self._tracker.snapshot, now, since=self._tracker.since)
        return found

    def _keep(self, ref: Ref, found: ObjectResult) -> None:
        self._judged[ref] = found
        if found.outcome is Outcome.PASSED:
            self._open.discard(ref)
            self._due.pop(ref, None)
            return
        self._open.add(ref)
        self._is_confirmed &= found.outcome is not Outcome.SOAKING
        every = _TROUBLED_EVERY if found.symptom else _WAITING_EVERY
        self._due[ref] = min(found.due or math.inf, self._context.cluster.now() + every)

    async def _failure(self) -> FailedError:
        """Names the root cause, and gives every object in trouble its own."""
        for ref, found in self._judge(self._open).items():
            if self._judged.get(ref, found).outcome is not Outcome.FAILED:
                self._judged[ref] = found
        judged = {ref: self._judged[ref] for ref in sorted(self._open) if ref in self._judged}
        troubled = {ref: found.symptom for ref, found in judged.items() if found.symptom}
        failed = [ref for ref in troubled if judged[ref].outcome is Outcome.FAILED]
        # One that merely ran out of time first may have been waiting for another.
        sure = [
            ref
            for ref in failed
            if troubled[ref].certainty is not Certainty.AT_DEADLINE and not troubled[ref].hope
        ]
        now = self._context.cluster.now()
        suspects = sure or [r for r in troubled if r in failed or troubled[r].usual_until <= now]
        root = min(suspects, key=lambda ref: troubled[ref].rank)
        judged[root] = replace(
            judged[root],
            outcome=Outcome.FAILED,
            clock=judged[root if root in failed else failed[0]].clock,
        )
        cause = await self._announcer.announce(self._targets[root], judged.pop(root))
        await self._announcer.close((self._targets[ref], found) for ref, found in judged.items())
        assert isinstance(cause, Cause)
        return FailedError(cause, root)

    async def _behind(self, failure: FailedError) -> FailedError:
        """Lost requests are only a symptom where a new container has crashed."""
        asked = self._context.cluster.now()
        await self._tracker.refresh()
        if (
            asked - self._lost_at < 2 * _OUT_OF_TOUCH
            or self._context.cluster.now() - asked > _OUT_OF_TOUCH
        ):
            raise UnreachableError(
                f"{failure.summary}, but contact with the cluster was lost as well",
                evidence=failure.evidence,
                fix="This machine may have lost its network. Check the service, then run it again.",
            )
        crashed = [
            r for r, found in self._judged.items() if found.symptom and found.symptom.failures
        ]
        for ref in crashed:
            self._judged[ref] = replace(self._judged[ref], outcome=Outcome.FAILED, clock="")
        if not crashed:
            return failure
        found = await self._failure()
        evidence = (*found.cause.evidence, failure.summary)
        return FailedError(replace(found.cause, evidence=evidence), found.ref)

    def _superseded(self, ref: Ref, found: ObjectResult) -> SupersededError:
        self._announcer.show_state(self._targets[ref], found)
        return SupersededError(
            f"{found.status.message} while it was awaited",
            subject=str(ref),
            fix="Find out who, and whether their change should stand. Then run this again.",
        )
