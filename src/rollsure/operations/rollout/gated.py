"""Writes to workloads with a deploy's care: locked, awaited, and taken back if they fail."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

from rollsure.changes import claims, destruction, kept, ownership, revision_health, rollout_verbs
from rollsure.changes.destruction import Evidence, Update
from rollsure.changes.restore import Change
from rollsure.cluster.protocol import EDIT_MANAGER, ApiError
from rollsure.core import kinds, objects, workloads
from rollsure.core.causes import Cause, Code
from rollsure.core.errors import RollsureError
from rollsure.core.objects import Object, Ref
from rollsure.diagnosis.target import GateSettings, Target
from rollsure.operations import timeouts
from rollsure.operations.context import Context
from rollsure.operations.gate.gate import Gate
from rollsure.operations.gate.stuck_pods import StuckPodRemover
from rollsure.operations.gate.termination import Guard
from rollsure.operations.gate.tracker import Tracker
from rollsure.operations.options import Probe
from rollsure.operations.release.lock import Lock
from rollsure.operations.report import FailedError
from rollsure.operations.rollback.automatic import roll_back
from rollsure.operations.rollout import patching
from rollsure.operations.rollout.patching import Write
from rollsure.operations.traffic.probe import probing
from rollsure.readiness import directives, revisions, rollouts
from rollsure.readiness.assess import is_awaited
from rollsure.readiness.status import State

T = TypeVar("T")


async def write_and_gate(
    context: Context,
    writes: Sequence[Write],
    on_written: Callable[[Change], None],
    *,
    actor: str = "",
    probe: Probe | None = None,
    is_undo: bool = False,
) -> None:
    """An undo is not taken back, and waits for no lock: the holder may be what it is undoing."""
    async with AsyncExitStack() as stack:
        guard = await _lock(context, stack, [] if is_undo else writes, actor)
        tracker = await stack.enter_async_context(Tracker(context))
        await tracker.follow(write.live for write in writes)
        writes = [replace(w, live=tracker.snapshot.get(w.ref) or w.live) for w in writes]
        # One refusal must leave nothing half written.
        for write in writes if len(writes) > 1 else ():
            await send(context, write, guard, dry_run=True)
        policy, began = context.policy, context.cluster.now()
        terms = GateSettings(policy.soak, policy.patience, policy.strict, policy.kinds)
        unblocker = StuckPodRemover(context, tracker, guard, {write.ref for write in writes})
        gate = Gate(context, tracker, terms, assist=unblocker)
        changes: list[Change] = []
        try:
            async with probing(context, tracker, probe, [w.live for w in writes], gate) as prober:
                for write in writes:
                    change = await send(context, write, guard)
                    on_written(change)
                    action = "configured" if patching.is_news(change) else "unchanged"
                    context.wrote(write.ref, action)
                    if write.way_back and change.before:
                        change = replace(change, before=write.way_back(change.before))
                    changes.append(change)
                    if target := _target(context, change, began, action):
                        gate.add(target)
                await gate.wait()
                if prober:
                    await prober.finish()
                    await gate.wait()
        except FailedError as failure:
            if not is_undo:
                await _take_back(context, tracker, guard, failure, changes)
            await _label(context, tracker, changes, failure)
            raise
        await _label(context, tracker, changes, None)


async def send(context: Context, write: Write, guard: Guard, *, dry_run: bool = False) -> Change:
    """The server's refusal becomes the cause Rejected."""
    try:
        return await patching.send(context, write, guard, dry_run=dry_run)
    except ApiError as error:
        if error.status >= 500 or error.status in (409, 429):
            raise
        summary, fix = "the API server refused the change", "Correct the value, and run this again."
        cause = context.scrubbed(
            Cause(Code.REJECTED, str(write.ref), summary, (error.summary,), fix)
        )
        context.record(write.ref, State.FAILED, "not applied")
        context.blame(write.ref, cause)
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


async def _lock(
    context: Context, stack: AsyncExitStack, writes: Sequence[Write], actor: str
) -> Guard:
    releases = {release for write in writes if (release := ownership.release_of(write.live))}
    context.release = next(iter(releases)).name if len(releases) == 1 else ""
    # In one order, so that two runs cannot each hold what the other waits for.
    ordered = sorted(releases, key=lambda release: (release.namespace, release.name))
    locks = [await stack.enter_async_context(Lock(context, release, actor)) for release in ordered]

    async def guard(request: Callable[[], Awaitable[T]]) -> T:
        for lock in locks:
            request = partial(lock.write, request)
        return await request()

    return guard


def _target(context: Context, change: Change, began: float, action: str) -> Target | None:
    ref, before, after = change.ref, change.before or change.after, change.after
    if reason := why_not_gated(change):
        state = State.SUSPENDED if rollout_verbs.is_paused(after) else State.UNKNOWN
        context.record(ref, state, reason, action=action)
        context.warn(f"{ref}: {reason}")
        return None
    said = directives.read_leniently(after)
    if not is_awaited(after, said):
        context.record(ref, State.READY, "not awaited", action=action)
        context.warn(f"{ref} is marked skip-await, so the change is not gated")
        return None
    context.record(ref, State.PROGRESSING, action=action)
    is_shrinking = workloads.replicas(after) < workloads.replicas(before)
    return Target(
        applied=after,
        began=change.at,
        changed_at=change.at if patching.is_news(change) else None,
        before=before,
        directives=said,
        deadline=timeouts.deadline(
            said, context.policy, is_new=False, written=change.at, began=began
        ),
        # Fewer pods of something broken is what was asked for, and no new fault.
        was_unhealthy=is_shrinking and not _was_ready(before),
    )


def _was_ready(obj: Object) -> bool:
    return rollouts.rollout(obj).state is State.READY


async def _take_back(
    context: Context,
    tracker: Tracker,
    guard: Guard,
    failure: FailedError,
    changes: Sequence[Change],
) -> None:
    ruled_out = {change.ref: cause for change in changes if (cause := _claims_at_stake(change))}
    undone = [c for c in changes if patching.is_news(c) and c.ref not in ruled_out]
    await roll_back(context, tracker, guard, failure, undone)
    for ref, cause in ruled_out.items():
        context.kept.append(kept.Kept(ref, cause.summary))
        context.rollback_cause = context.rollback_cause or cause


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
    context: Context, tracker: Tracker, changes: Sequence[Change], failure: FailedError | None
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
            if value not in ("", objects.labels(revision).get(revision_health.LABEL)):
                patch = {"metadata": {"labels": {revision_health.LABEL: value}}}
                with suppress(RollsureError):
                    await context.cluster.patch(Ref.of(revision), patch, manager=EDIT_MANAGER)


def _verdict(revision: Object, change: Change, failure: FailedError | None) -> str:
    if not rollout_verbs.is_current(change.after, revision):
        return ""
    if failure is None:
        return revision_health.READY
    return revision_health.failed_label(revision, failure.code) if failure.ref == change.ref else ""
