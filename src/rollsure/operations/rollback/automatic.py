"""What follows a failed gate: the rollback, or the reason why there is none."""

from collections.abc import Sequence

from rollsure.changes import kept, restore
from rollsure.changes.restore import Change
from rollsure.core import kinds, words
from rollsure.core.causes import Cause
from rollsure.core.errors import LockHeldError, RollsureError, SupersededError
from rollsure.operations import report
from rollsure.operations.context import Context
from rollsure.operations.gate.termination import Guard
from rollsure.operations.gate.tracker import Tracker
from rollsure.operations.release import deletions
from rollsure.operations.report import FailedError
from rollsure.operations.rollback.revert import FailedRelease, Restorer
from rollsure.readiness.status import State


async def roll_back(
    context: Context,
    tracker: Tracker,
    guard: Guard,
    failure: FailedError,
    changes: Sequence[Change],
    release: FailedRelease | None = None,
) -> None:
    """Leaves the outcome on the run. Only another writer's arrival is raised.

    `release` is None for an edit such as `set image`, which creates nothing.
    """
    context.failure = failure.cause
    plan = restore.plan(changes)
    context.kept += plan.kept
    if release and release.barrier:
        context.rollback_cause = _because(
            context, f"{release.barrier} is a barrier, and has started"
        )
        return
    if plan.changes and not context.policy.rollback:
        context.rollback_cause = _because(context, "rollback is turned off")
        return
    created = [c.after for c in changes if c.is_creation]
    await deletions.store_reasons(context, guard, created, plan.refusals)
    if plan.changes:
        context.phase("rollback", f"rolling back {words.count(len(plan.changes), 'object')}")
        # Until it is seen to be done.
        context.rollback = "failed"
        try:
            await Restorer(context, tracker, guard, release).restore(plan)
        except (SupersededError, LockHeldError):
            context.rollback = "failed" if context.restored or context.removed else "none"
            raise
        except RollsureError as error:
            context.rollback_cause = report.cause_of(error)
            return
        context.rollback = "done" if context.restored or context.removed else "none"
    after = {change.ref: change for change in changes}
    for ref, reason in plan.kept:
        reported = context.objects.get(ref)
        if ref != failure.ref and not (reported and reported.state is State.FAILED):
            continue
        if ref.group_kind in kinds.SERVING or kept.setting(after[ref].after) == "false":
            context.rollback_cause = _because(context, f"{ref} is kept as it is: {reason}")
        elif not after[ref].is_creation:
            context.warn(f"{ref} failed and is not put back: {reason}")


def _because(context: Context, reason: str) -> Cause:
    command = f"rollback --release {context.release}" if context.number else "undo"
    fix = f"Deploy a fix, or go back yourself with `rollsure {command}`."
    return Cause("RollbackRuledOut", "", reason, fix=fix)
