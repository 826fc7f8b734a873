"""Applies previewed steps wave by wave, and awaits them."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field

from rollsure.changes import canary, irreversible, order, restarts
from rollsure.changes.order import Stage, Wave
from rollsure.changes.steps import Action, Step
from rollsure.core import kinds, references, words, workloads
from rollsure.core.causes import Cause, Code
from rollsure.core.errors import UnreachableError
from rollsure.core.objects import Object, Ref
from rollsure.diagnosis.target import Target, Terms
from rollsure.operations import clocks, preview
from rollsure.operations.concurrency import each
from rollsure.operations.dry_run import DryRun
from rollsure.operations.gate import Gate
from rollsure.operations.removal import Guard
from rollsure.operations.report import FailedError
from rollsure.operations.resolve import Resolved
from rollsure.operations.run import Run
from rollsure.operations.tracker import Tracker
from rollsure.operations.unblocker import Unblocker
from rollsure.operations.writer import Writer
from rollsure.readiness import directives
from rollsure.readiness.assess import is_awaited
from rollsure.readiness.status import State

_DISCOVERY_TAKES = 30.0

Trial = Callable[[Sequence[Step]], Awaitable[None]]
"""Comes before the steps that replace running pods, and raises if they should not."""


@dataclass(frozen=True, slots=True)
class Schedule:
    resolved: Resolved
    steps: Sequence[Step]
    waves: Sequence[Wave]
    terms: Terms
    outside: Mapping[Ref, Object] = field(default_factory=dict)
    """What the release depends on and does not hold."""
    at_risk: Mapping[Ref, Object] = field(default_factory=dict)
    """The Services that were served before."""


class Rollout:
    def __init__(
        self,
        run: Run,
        tracker: Tracker,
        guard: Guard,
        writer: Writer,
        schedule: Schedule,
        before_write: Callable[[Step], Awaitable[None]],
    ) -> None:
        self._before_write = before_write
        self._run, self._tracker, self._writer, self._schedule = run, tracker, writer, schedule
        self._steps = {step.ref: step for step in schedule.steps}
        self._began = run.cluster.now()
        self._has_news = any(step.action is not Action.NONE for step in schedule.steps)
        self._is_stale = False
        self._trial: Trial | None = None
        self._rerouted: set[Ref] = set()
        self.gate = Gate(
            run,
            tracker,
            schedule.terms,
            release={ref: step.result for ref, step in self._steps.items()},
            assist=Unblocker(
                run, tracker, guard, {s.ref for s in schedule.steps if not s.is_shared}
            ),
        )

    async def apply(self, trial: Trial | None = None) -> None:
        """Returns after the last write; `gate.wait()` then awaits the rest."""
        self._began, self._trial = self._run.cluster.now(), trial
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
        run = self._run
        self._began, self._is_stale = run.cluster.now(), True
        due = [step for step in self._steps.values() if step.postponed]
        reported = dict(run.objects)
        try:
            for step in due:
                run.note(f"the release is ready, so {irreversible.describe(step)}")
                written = self._writer.changes[step.ref].after
                await self._apply_step(irreversible.final_step(step, written))
            if due:
                await self.gate.wait()
        except FailedError as error:
            run.objects = reported
            run.warn(f"the changes that cannot be undone are not finished: {error.summary}")

    async def _settle_deferred(self) -> None:
        """The last dry runs, now that nothing which they wait for is missing."""
        run, resolved = self._run, self._schedule.resolved
        pending = [
            step
            for step in self._steps.values()
            if (step.is_deferred or step.takes_fields)
            and order.stage_of(step.ref.group_kind) is not Stage.FOUNDATION
        ]
        new_kinds = [step for step in pending if not resolved.is_served(step.body)]
        for step in {(step.ref.api_version, step.ref.kind): step for step in new_kinds}.values():
            await self._await_discovery(step.ref)
        await self._tracker.follow(step.body for step in new_kinds if _is_awaited(step.body))
        arriving = [ref for ref, step in self._steps.items() if step.action is not Action.NONE]
        dry_run = DryRun(run, force_conflicts=True)

        async def settle(step: Step) -> None:
            folded = await self._writer.take_fields(step) if step.takes_fields else step
            tried = await dry_run.again(folded, arriving)
            if step.is_deferred:
                preview.report_strays(run, tried)
            self._steps[step.ref] = tried.with_action(step.action)

        await each(pending, settle)

    async def _await_discovery(self, ref: Ref) -> None:
        cluster = self._run.cluster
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
            before = self._run.cluster.now()
            await self.gate.wait(wave.awaits)
            self._is_stale |= self._run.cluster.now() - before > 1
        steps = [self._steps[ref] for ref in wave.members if ref not in self._rerouted]
        on_trial = [step for step in steps if self._trial and canary.replaces_pods(step)]
        # The rest goes first, since a canary may need what is new in the release.
        held_back = {step.ref for step in on_trial}
        await each((step for step in steps if step.ref not in held_back), self._apply_step)
        if self._trial and on_trial:
            before = self._run.cluster.now()
            await self._trial(on_trial)
            self._began += self._run.cluster.now() - before
            self._is_stale = True
            await each([self._steps[ref] for ref in sorted(self._rerouted)], self._apply_step)
            self._rerouted.clear()
            await each(on_trial, self._apply_step)

    async def _apply_step(self, step: Step) -> None:
        run, ref, written = self._run, step.ref, self._run.cluster.now()
        if step.action is Action.NONE and step.live is not None:
            applied = step.live
        else:
            await self._before_write(step)
            try:
                if step.takes_fields:
                    step = await self._writer.take_fields(step)
                applied = await self._writer.write(step, is_stale=self._is_stale)
            except FailedError as error:
                run.record(ref, State.FAILED, "not applied")
                run.blame(ref, run.scrubbed(error.cause))
                raise
            except (asyncio.CancelledError, UnreachableError):
                run.record(ref, State.UNKNOWN, "sent, with no reply", action=step.action)
                raise
        if step.action is Action.REPLACE:
            written = run.cluster.now()
        run.wrote(ref, step.action)
        found = directives.read(step.body)
        if not is_awaited(step.body, found):
            run.record(ref, State.READY, "not awaited" * found.skip_await, action=step.action)
            return
        run.record(ref, State.PROGRESSING, action=step.action)
        change = self._writer.changes.get(ref)
        is_new = step.live is None
        self.gate.add(
            Target(
                applied=applied,
                began=written,
                changed_at=self._changed_at(step, written),
                before=change.before if change else step.live,
                config_changes=self._config_changes(step),
                directives=found,
                deadline=clocks.deadline(
                    found, run.policy, is_new=is_new, written=written, began=self._began
                ),
                has_status=self._schedule.resolved.has_status(step.body),
                was_served=ref in self._schedule.at_risk,
                file=step.manifest.file,
                line=step.manifest.line,
            )
        )

    def _config_changes(self, step: Step) -> tuple[str, ...]:
        read = {i.ref(step.ref.namespace) for i in references.of(workloads.pod_spec(step.body))}
        changes = filter(None, map(self._writer.changes.get, sorted(read)))
        edited = restarts.edits((c.before, c.after) for c in changes if c.before)
        return tuple(f"{ref}: {words.listing(sorted(edit.keys))}" for ref, edit in edited.items())

    def _changed_at(self, step: Step, written: float) -> float | None:
        if step.action is not Action.NONE:
            return written
        # Something else in the release may be the cure for it.
        return written if self._has_news else None

    def _watch_only(self, obj: Object) -> None:
        found, now = directives.read_leniently(obj), self._run.cluster.now()
        if is_awaited(obj, found):
            policy = self._run.policy
            deadline = clocks.deadline(found, policy, is_new=False, written=now, began=self._began)
            is_service = Ref.of(obj).group_kind == kinds.SERVICE
            was_served = is_service and Ref.of(obj) in self._schedule.at_risk
            self.gate.add(
                Target(obj, now, directives=found, deadline=deadline, was_served=was_served)
            )


def _is_awaited(obj: Object) -> bool:
    return is_awaited(obj, directives.read(obj))
