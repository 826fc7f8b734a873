"""Writes to workloads with a deploy's care: locked, awaited, and taken back if they fail."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

from rollsure.changes import claims, destruction, kept, ownership, reputation, rollout_verbs
from rollsure.changes.destruction import Evidence, Update
from rollsure.changes.restore import Change
from rollsure.cluster.errors import ApiError
from rollsure.cluster.protocol import EDIT_MANAGER
from rollsure.core import kinds, objects, workloads
from rollsure.core.causes import Cause, Code
from rollsure.core.errors import RollsureError
from rollsure.core.objects import Object, Ref
from rollsure.diagnosis.target import Target, Terms
from rollsure.operations import clocks
from rollsure.operations.gate import Gate
from rollsure.operations.lock import Lock
from rollsure.operations.probe.prober import probing
from rollsure.operations.probe.settings import Probe
from rollsure.operations.removal import Guard
from rollsure.operations.report import FailedError
from rollsure.operations.rollback.automatic import roll_back
from rollsure.operations.run import Run
from rollsure.operations.tracker import Tracker
from rollsure.operations.unblocker import Unblocker
from rollsure.operations.verbs import writing
from rollsure.operations.verbs.writing import Write
from rollsure.readiness import directives, revisions, rollouts
from rollsure.readiness.assess import is_awaited
from rollsure.readiness.status import State

T = TypeVar("T")


async def write_and_gate(
    run: Run,
    writes: Sequence[Write],
    on_written: Callable[[Change], None],
    *,
    actor: str = "",
    probe: Probe | None = None,
    is_undo: bool = False,
) -> None:
    """An undo is not taken back, and waits for no lock: the holder may be what it is undoing."""
    async with AsyncExitStack() as stack:
        guard = await _lock(run, stack, [] if is_undo else writes, actor)
        tracker = await stack.enter_async_context(Tracker(run))
        await tracker.follow(write.live for write in writes)
        writes = [replace(w, live=tracker.snapshot.get(w.ref) or w.live) for w in writes]
        # One refusal must leave nothing half written.
        for write in writes if len(writes) > 1 else ():
            await send(run, write, guard, dry_run=True)
        policy, began = run.policy, run.cluster.now()
        terms = Terms(policy.soak, policy.patience, policy.strict, policy.kinds)
        unblocker = Unblocker(run, tracker, guard, {write.ref for write in writes})
        gate = Gate(run, tracker, terms, assist=unblocker)
        changes: list[Change] = []
        try:
            async with probing(run, tracker, probe, [w.live for w in writes], gate) as prober:
                for write in writes:
                    change = await send(run, write, guard)
                    on_written(change)
                    action = "configured" if writing.is_news(change) else "unchanged"
                    run.wrote(write.ref, action)
                    if write.way_back and change.before:
                        change = replace(change, before=write.way_back(change.before))
                    changes.append(change)
                    if target := _target(run, change, began, action):
                        gate.add(target)
                await gate.wait()
                if prober:
                    await prober.finish()
                    await gate.wait()
        except FailedError as failure:
            if not is_undo:
                await _take_back(run, tracker, guard, failure, changes)
            await _label(run, tracker, changes, failure)
            raise
        await _label(run, tracker, changes, None)


async def send(run: Run, write: Write, guard: Guard, *, dry_run: bool = False) -> Change:
    """The server's refusal becomes the cause Rejected."""
    try:
        return await writing.send(run, write, guard, dry_run=dry_run)
    except ApiError as error:
        if error.status >= 500 or error.status in (409, 429):
            raise
        summary, fix = "the API server refused the change", "Correct the value, and run this again."
        cause = run.scrubbed(Cause(Code.REJECTED, str(write.ref), summary, (error.summary,), fix))
        run.record(write.ref, State.FAILED, "not applied")
        run.blame(write.ref, cause)
        raise FailedError(cause, write.ref) from None


def why_not_gated(change: Change) -> str:
    """Why the change replaces no pod for now, so that there is nothing to judge."""
    if rollout_verbs.is_paused(change.after):
        if _is_scaling(change):
            return "it is paused, so the new size is not awaited"
        return (
            f"it is paused, so the edit is staged: `rollsure resume {change.ref} --wait` gates it"
        )
    if change.ref.group_kind in kinds.ROLLING or _is_scaling(change):
        return ""
    return f"a {change.ref.kind} has no rollout, so the change is not gated"


def _is_scaling(change: Change) -> bool:
    return workloads.replicas(change.before or {}) != workloads.replicas(change.after)


async def _lock(run: Run, stack: AsyncExitStack, writes: Sequence[Write], actor: str) -> Guard:
    releases = {release for write in writes if (release := ownership.release_of(write.live))}
    run.release = next(iter(releases)).name if len(releases) == 1 else ""
    # In one order, so that two runs cannot each hold what the other waits for.
    ordered = sorted(releases, key=lambda release: (release.namespace, release.name))
    locks = [await stack.enter_async_context(Lock(run, release, actor)) for release in ordered]

    async def guard(request: Callable[[], Awaitable[T]]) -> T:
        for lock in locks:
            request = partial(lock.write, request)
        return await request()

    return guard


def _target(run: Run, change: Change, began: float, action: str) -> Target | None:
    ref, before, after = change.ref, change.before or change.after, change.after
    if reason := why_not_gated(change):
        state = State.SUSPENDED if rollout_verbs.is_paused(after) else State.UNKNOWN
        run.record(ref, state, reason, action=action)
        run.warn(f"{ref}: {reason}")
        return None
    said = directives.read_leniently(after)
    if not is_awaited(after, said):
        run.record(ref, State.READY, "not awaited", action=action)
        run.warn(f"{ref} is marked skip-await, so the change is not gated")
        return None
    run.record(ref, State.PROGRESSING, action=action)
    is_shrinking = workloads.replicas(after) < workloads.replicas(before)
    return Target(
        applied=after,
        began=change.at,
        changed_at=change.at if writing.is_news(change) else None,
        before=before,
        directives=said,
        deadline=clocks.deadline(said, run.policy, is_new=False, written=change.at, began=began),
        # Fewer pods of something broken is what was asked for, and no new fault.
        was_unhealthy=is_shrinking and not _was_ready(before),
    )


def _was_ready(obj: Object) -> bool:
    return rollouts.rollout(obj).state is State.READY


async def _take_back(
    run: Run, tracker: Tracker, guard: Guard, failure: FailedError, changes: Sequence[Change]
) -> None:
    ruled_out = {change.ref: cause for change in changes if (cause := _claims_at_stake(change))}
    undone = [c for c in changes if writing.is_news(c) and c.ref not in ruled_out]
    await roll_back(run, tracker, guard, failure, undone)
    for ref, cause in ruled_out.items():
        run.kept.append(kept.Kept(ref, cause.summary))
        run.rollback_cause = run.rollback_cause or cause


def _claims_at_stake(change: Change) -> Cause | None:
    """Why a change of size is not taken back, if it is not."""
    before = change.before or change.after
    command = f"rollsure scale {change.ref} --replicas={workloads.replicas(before)}"
    if destruction.review([Update(change.after, before, is_rollback=True)], Evidence()).refusals:
        reason = "scaling back would delete the claims of its new pods"
        return Cause(
            "RollbackRuledOut", "", reason, fix=f"If they hold nothing you need: {command}"
        )
    if claims.scaled_away(before, change.after):
        reason = "the claims of the pods that were scaled away are deleted"
        return Cause(
            "RollbackRuledOut", "", reason, fix=f"To start them with empty ones: {command}"
        )
    return None


async def _label(
    run: Run, tracker: Tracker, changes: Sequence[Change], failure: FailedError | None
) -> None:
    """Leaves the verdict on each revision, where `undo` finds it. It is only a courtesy."""
    for change in changes:
        before = change.before or change.after
        if change.ref.group_kind not in kinds.ROLLING or why_not_gated(change):
            continue
        if revisions.template(before) == revisions.template(change.after):
            continue
        for revision in revisions.of(change.after, tracker.snapshot):
            value = _verdict(revision, change, failure)
            if value not in ("", objects.labels(revision).get(reputation.LABEL)):
                patch = {"metadata": {"labels": {reputation.LABEL: value}}}
                with suppress(RollsureError):
                    await run.cluster.patch(Ref.of(revision), patch, manager=EDIT_MANAGER)


def _verdict(revision: Object, change: Change, failure: FailedError | None) -> str:
    if not rollout_verbs.is_current(change.after, revision):
        return ""
    if failure is None:
        return reputation.READY
    return reputation.failed_label(revision, failure.code) if failure.ref == change.ref else ""
