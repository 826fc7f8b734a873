"""What follows a failed gate: the rollback, or the reason why there is none."""

from collections.abc import Sequence

from rollsure.changes import kept, restore
from rollsure.changes.restore import Change
from rollsure.core import kinds, words
from rollsure.core.causes import Cause
from rollsure.core.errors import LockHeldError, RollsureError, SupersededError
from rollsure.operations import report
from rollsure.operations.release import deletions
from rollsure.operations.removal import Guard
from rollsure.operations.report import FailedError
from rollsure.operations.rollback.revert import FailedRelease, Restorer
from rollsure.operations.run import Run
from rollsure.operations.tracker import Tracker
from rollsure.readiness.status import State


async def roll_back(
    run: Run,
    tracker: Tracker,
    guard: Guard,
    failure: FailedError,
    changes: Sequence[Change],
    release: FailedRelease | None = None,
) -> None:
    """Leaves the outcome on the run. Only another writer's arrival is raised.

    `release` is None for an edit such as `set image`, which creates nothing.
    """
    run.failure = failure.cause
    plan = restore.plan(changes)
    run.kept += plan.kept
    if release and release.barrier:
        run.rollback_cause = _because(run, f"{release.barrier} is a barrier, and has started")
        return
    if plan.changes and not run.policy.rollback:
        run.rollback_cause = _because(run, "rollback is turned off")
        return
    created = [c.after for c in changes if c.is_creation]
    await deletions.store_reasons(run, guard, created, plan.refusals)
    if plan.changes:
        run.phase("rollback", f"rolling back {words.count(len(plan.changes), 'object')}")
        # Until it is seen to be done.
        run.rollback = "failed"
        try:
            await Restorer(run, tracker, guard, release).restore(plan)
        except (SupersededError, LockHeldError):
            run.rollback = "failed" if run.restored or run.removed else "none"
            raise
        except RollsureError as error:
            run.rollback_cause = report.cause_of(error)
            return
        run.rollback = "done" if run.restored or run.removed else "none"
    after = {change.ref: change for change in changes}
    for ref, reason in plan.kept:
        reported = run.objects.get(ref)
        if ref != failure.ref and not (reported and reported.state is State.FAILED):
            continue
        if ref.group_kind in kinds.SERVING or kept.setting(after[ref].after) == "false":
            run.rollback_cause = _because(run, f"{ref} is kept as it is: {reason}")
        elif not after[ref].is_creation:
            run.warn(f"{ref} failed and is not put back: {reason}")


def _because(run: Run, reason: str) -> Cause:
    command = f"rollback --release {run.release}" if run.number else "undo"
    fix = f"Deploy a fix, or go back yourself with `rollsure {command}`."
    return Cause("RollbackRuledOut", "", reason, fix=fix)
