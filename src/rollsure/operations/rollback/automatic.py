"""What follows a failed gate: the rollback, or the reason why there is none."""

from collections.abc import Iterable, Sequence

from rollsure.changes import kept, restore
from rollsure.changes.restore import Change
from rollsure.core import kinds, words
from rollsure.core.causes import Cause
from rollsure.core.errors import LockHeldError, RollsureError, SupersededError
from rollsure.core.objects import Object, Ref
from rollsure.operations import jobs, report
from rollsure.operations.removal import Guard
from rollsure.operations.report import FailedError
from rollsure.operations.rollback.revert import Restorer
from rollsure.operations.run import Run
from rollsure.operations.tracker import Tracker
from rollsure.readiness import revisions
from rollsure.readiness.assess import assess
from rollsure.readiness.status import State


async def retreat(
    run: Run,
    tracker: Tracker,
    guard: Guard,
    failure: FailedError,
    changes: Sequence[Change],
    workloads: Iterable[Object] = (),
) -> None:
    """Leaves the outcome on the run. Only another writer's arrival is raised."""
    run.failure = failure.cause
    plan = restore.plan(changes)
    run.kept += plan.kept
    if barrier := await _barrier(run, tracker, changes, failure.ref):
        run.rollback_cause = _because(run, f"{barrier} is a barrier, and has started")
        return
    if plan.changes and not run.policy.rollback:
        run.rollback_cause = _because(run, "rollback is turned off")
        return
    if plan.changes:
        run.phase("rollback", f"rolling back {words.count(len(plan.changes), 'object')}")
        # Until it is seen to be done.
        run.rollback = "failed"
        try:
            await Restorer(run, tracker, guard).restore(plan, workloads)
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


async def _barrier(
    run: Run, tracker: Tracker, changes: Sequence[Change], failed: Ref | None
) -> Ref | None:
    """A kept Job goes on by itself, so one that is about to start counts as started."""
    marked = [c for c in changes if c.is_creation and kept.setting(c.after) == "barrier"]
    if marked:
        await tracker.follow(change.after for change in marked)
        await tracker.refresh()
    snapshot, now = tracker.snapshot, run.cluster.now()
    for change in marked:
        job = snapshot.last_seen(change.ref) or change.after
        is_pending = assess(job).state is State.PROGRESSING
        is_starting = is_pending and change.ref != failed and not jobs.is_stuck(job, snapshot, now)
        if is_starting or restore.is_barrier(job, revisions.pods(job, snapshot)):
            return change.ref
        if is_pending:
            run.warn(f"{change.ref} is a barrier that has not started; delete it, or it yet may")
    return None


def _because(run: Run, reason: str) -> Cause:
    command = f"rollback --release {run.release}" if run.number else "undo"
    fix = f"Deploy a fix, or go back yourself with `rollsure {command}`."
    return Cause("RollbackRuledOut", "", reason, fix=fix)
