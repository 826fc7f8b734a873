"""Applies previewed steps wave by wave, and awaits them."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field

from rollsure.changes import canary, irreversible, order, restarts
from rollsure.changes.object_plan import Action, ObjectPlan
from rollsure.changes.order import Stage, Wave
from rollsure.core import kinds, references, words, workloads
from rollsure.core.causes import Cause, Code
from rollsure.core.errors import UnreachableError
from rollsure.core.objects import Object, Ref
from rollsure.diagnosis.target import GateSettings, Target
from rollsure.operations import timeouts
from rollsure.operations.concurrency import each
from rollsure.operations.context import Context
from rollsure.operations.deploy import compare
from rollsure.operations.deploy.dry_run import DryRun
from rollsure.operations.deploy.writer import Writer
from rollsure.operations.gate.gate import Gate
from rollsure.operations.gate.stuck_pods import StuckPodRemover
from rollsure.operations.gate.termination import Guard
from rollsure.operations.gate.tracker import Tracker
from rollsure.operations.report import FailedError
from rollsure.operations.resolve import Resolved
from rollsure.readiness import directives
from rollsure.readiness.assess import is_awaited
from rollsure.readiness.status import State

_DISCOVERY_TAKES = 30.0

Trial = Callable[[Sequence[ObjectPlan]], Awaitable[None]]
"""Comes before the steps that replace running pods, and raises if they should not."""


@dataclass(frozen=True, slots=True)
class Schedule:
    resolved: Resolved
    steps: Sequence[ObjectPlan]
    waves: Sequence[Wave]
    terms: GateSettings
    outside: Mapping[Ref, Object] = field(default_factory=dict)
    """What the release depends on and does not hold."""
    at_risk: Mapping[Ref, Object] = field(default_factory=dict)
    """The Services that were served before."""


class Rollout:
    def __init__(
        self,
        context: Context,
        tracker: Tracker,
        guard: Guard,
        writer: Writer,
        schedule: Schedule,
        before_write: Callable[[ObjectPlan], Awaitable[None]],
    ) -> None:
        self._before_write = before_write
        self._context, self._tracker, self._writer, self._schedule = (
            context,
            tracker,
            writer,
            schedule,
        )
        self._steps = {planned.ref: planned for planned in schedule.steps}
        self._began = context.cluster.now()
        self._has_news = any(planned.action is not Action.NONE for planned in schedule.steps)
        self._is_stale = False
        self._trial: Trial | None = None
        self._rerouted: set[Ref] = set()
        self.gate = Gate(
            context,
            tracker,
            schedule.terms,
            release={ref: planned.result for ref, planned in self._steps.items()},
            assist=StuckPodRemover(
                context, tracker, guard, {s.ref for s in schedule.steps if not s.is_shared}
            ),
        )

    async def apply(self, trial: Trial | None = None) -> None:
        """Returns after the last write; `gate.wait()` then awaits the rest."""
        self._began, self._trial = self._context.cluster.now(), trial
        for obj in self._schedule.outside.values():
            self._watch_only(obj)
        waves = list(self._schedule.waves)
        if waves and waves[0].stage is Stage.FOUNDATION:
            await self._apply_wave(waves[0])
            await self.gate.wait(waves.pop(0).members)
        await self._settle_deferred()
        if trial:
            self._rerouted = canary.rerouted([self._steps[ref] for w in waves for ref in w.members])
        for wave in waves:
            await self._apply_wave(wave)
        for ref, service in self._schedule.at_risk.items():
            if ref not in self._steps:
                self._watch_only(service)

    async def apply_postponed(self) -> None:
        """Writes what cannot be undone. The release is proven by now, so trouble is a warning."""
        context = self._context
        self._began, self._is_stale = context.cluster.now(), True
        due = [planned for planned in self._steps.values() if planned.postponed]
        reported = dict(context.objects)
        try:
            for planned in due:
                context.note(f"the release is ready, so {irreversible.describe(planned)}")
                written = self._writer.changes[planned.ref].after
                await self._apply_step(irreversible.final_step(planned, written))
            if due:
                await self.gate.wait()
        except FailedError as error:
            context.objects = reported
            context.warn(f"the changes that cannot be undone are not finished: {error.summary}")

    async def _settle_deferred(self) -> None:
        """The last dry runs, now that nothing which they wait for is missing."""
        context, resolved = self._context, self._schedule.resolved
        pending = [
            planned
            for planned in self._steps.values()
            if (planned.is_deferred or planned.takes_fields)
            and order.stage_of(planned.ref.group_kind) is not Stage.FOUNDATION
        ]
        new_kinds = [planned for planned in pending if not resolved.is_served(planned.body)]
        for planned in {
            (planned.ref.api_version, planned.ref.kind): planned for planned in new_kinds
        }.values():
            await self._await_discovery(planned.ref)
        await self._tracker.follow(
            planned.body for planned in new_kinds if _is_awaited(planned.body)
        )
        arriving = [
            ref for ref, planned in self._steps.items() if planned.action is not Action.NONE
        ]
        dry_run = DryRun(context, force_conflicts=True)

        async def settle(planned: ObjectPlan) -> None:
            folded = await self._writer.take_fields(planned) if planned.takes_fields else planned
            tried = await dry_run.again(folded, arriving)
            if planned.is_deferred:
                compare.report_strays(context, tried)
            self._steps[planned.ref] = tried.with_action(planned.action)

        await each(pending, settle)

    async def _await_discovery(self, ref: Ref) -> None:
        cluster = self._context.cluster
        ends = cluster.now() + _DISCOVERY_TAKES
        while all(
            r.kind != ref.kind for r in await cluster.resources(ref.api_version, refresh=True)
        ):
            if cluster.now() > ends:
                summary = f"its CRD is established, but {ref.api_version} is not served"
                fix = "Check the CRD's versions and its conversion webhook."
                raise FailedError(Cause(Code.REJECTED, str(ref), summary, fix=fix), ref)
            await cluster.sleep(0.1)

    async def _apply_wave(self, wave: Wave) -> None:
        if wave.awaits:
            before = self._context.cluster.now()
            await self.gate.wait(wave.awaits)
            self._is_stale |= self._context.cluster.now() - before > 1
        steps = [self._steps[ref] for ref in wave.members if ref not in self._rerouted]
        on_trial = [planned for planned in steps if self._trial and canary.replaces_pods(planned)]
        # The rest goes first, since a canary may need what is new in the release.
        held_back = {planned.ref for planned in on_trial}
        await each((planned for planned in steps if planned.ref not in held_back), self._apply_step)
        if self._trial and on_trial:
            before = self._context.cluster.now()
            await self._trial(on_trial)
            self._began += self._context.cluster.now() - before
            self._is_stale = True
            await each([self._steps[ref] for ref in sorted(self._rerouted)], self._apply_step)
            self._rerouted.clear()
            await each(on_trial, self._apply_step)

    async def _apply_step(self, planned: ObjectPlan) -> None:
        context, ref, written = self._context, planned.ref, self._context.cluster.now()
        if planned.action is Action.NONE and planned.live is not None:
            applied = planned.live
        else:
            await self._before_write(planned)
            try:
                if planned.takes_fields:
                    planned = await self._writer.take_fields(planned)
                applied = await self._writer.write(planned, is_stale=self._is_stale)
            except FailedError as error:
                context.record(ref, State.FAILED, "not applied")
                context.blame(ref, context.scrubbed(error.cause))
                raise
            except (asyncio.CancelledError, UnreachableError):
                context.record(ref, State.UNKNOWN, "sent, with no reply", action=planned.action)
                raise
        if planned.action is Action.REPLACE:
            written = context.cluster.now()
        context.wrote(ref, planned.action)
        found = directives.read(planned.body)
        if not is_awaited(planned.body, found):
            context.record(
                ref, State.READY, "not awaited" * found.skip_await, action=planned.action
            )
            return
        context.record(ref, State.PROGRESSING, action=planned.action)
        change = self._writer.changes.get(ref)
        is_new = planned.live is None
        self.gate.add(
            Target(
                applied=applied,
                began=written,
                changed_at=self._changed_at(planned, written),
                before=change.before if change else planned.live,
                config_changes=self._config_changes(planned),
                directives=found,
                deadline=timeouts.deadline(
                    found, context.policy, is_new=is_new, written=written, began=self._began
                ),
                has_status=self._schedule.resolved.has_status(planned.body),
                was_served=ref in self._schedule.at_risk,
                file=planned.manifest.file,
                line=planned.manifest.line,
            )
        )

    def _config_changes(self, planned: ObjectPlan) -> tuple[str, ...]:
        read = {
            i.ref(planned.ref.namespace) for i in references.of(workloads.pod_spec(planned.body))
        }
        changes = filter(None, map(self._writer.changes.get, sorted(read)))
        edited = restarts.edits((c.before, c.after) for c in changes if c.before)
        return tuple(f"{ref}: {words.listing(sorted(edit.keys))}" for ref, edit in edited.items())

    def _changed_at(self, planned: ObjectPlan, written: float) -> float | None:
        if planned.action is not Action.NONE:
            return written
        # Something else in the release may be the cure for it.
        return written if self._has_news else None

    def _watch_only(self, obj: Object) -> None:
        found, now = directives.read_leniently(obj), self._context.cluster.now()
        if is_awaited(obj, found):
            policy = self._context.policy
            deadline = timeouts.deadline(
                found, policy, is_new=False, written=now, began=self._began
            )
            is_service = Ref.of(obj).group_kind == kinds.SERVICE
            was_served = is_service and Ref.of(obj) in self._schedule.at_risk
            self.gate.add(
                Target(obj, now, directives=found, deadline=deadline, was_served=was_served)
            )


def _is_awaited(obj: Object) -> bool:
    return is_awaited(obj, directives.read(obj))
