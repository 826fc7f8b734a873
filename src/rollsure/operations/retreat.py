"""What follows a failed gate: the rollback, or the reason why there is none."""

from collections.abc import Iterable, Sequence

from rollsure.changes import kept, restore
from rollsure.changes.restore import Change
from rollsure.core import kinds, words
from rollsure.core.causes import Cause
from rollsure.core.errors import RollsureError, SupersededError
from rollsure.core.objects import Object
from rollsure.operations import report
from rollsure.operations.removal import Guard
from rollsure.operations.report import FailedError
from rollsure.operations.restorer import Restorer
from rollsure.operations.run import Run
from rollsure.operations.tracker import Tracker
from rollsure.readiness import revisions


async def retreat(
    run: Run,
    tracker: Tracker,
    guard: Guard,
    failure: FailedError,
    changes: Sequence[Change],
    workloads: Iterable[Object] = (),
) -> None:
    """Leaves the outcome on the run. Only another writer's change is raised."""
    run.failure = failure.cause
    plan = restore.plan(changes)
    run.kept += plan.kept
    if reason := _ruled_out(run, tracker, changes, has_work=bool(plan.changes)):
        run.rollback_cause = reason
        return
    if plan.changes:
        run.phase("rollback", f"rolling back {words.count(len(plan.changes), 'object')}")
        # Until it is seen to be done.
        run.rollback = "failed"
        try:
            await Restorer(run, tracker, guard).restore(plan, workloads)
        except SupersededError:
            run.rollback = "failed" if run.restored or run.removed else "none"
            raise
        except RollsureError as error:
            run.rollback_cause = report.cause_of(error)
            return
        run.rollback = "done" if run.restored or run.removed else "none"
    for item in plan.kept:
        change = next(change for change in changes if change.ref == item.ref)
        if item.ref != failure.ref:
            continue
        if item.ref.group_kind in kinds.SERVING or kept.setting(change.after) == "false":
            run.rollback_cause = _because(f"{item.ref} is kept as it is: {item.reason}")
        elif not change.is_creation:
            run.warn(f"{item.ref} failed and is not put back: {item.reason}")


def _ruled_out(
    run: Run, tracker: Tracker, changes: Sequence[Change], *, has_work: bool
) -> Cause | None:
    for change in changes:
        job = tracker.snapshot.last_seen(change.ref) or change.after
        is_new_run = change.ref.group_kind == kinds.JOB and change.is_creation
        if is_new_run and restore.is_barrier(job, revisions.pods(job, tracker.snapshot)):
            return _because(f"{change.ref} is a barrier, and has started")
    if has_work and not run.policy.rollback:
        return _because("rollback is turned off")
    return None


def _because(reason: str) -> Cause:
    fix = "Deploy a fix, or go back yourself with `rollsure rollback`."
    return Cause("RollbackRuledOut", "", reason, fix=fix)
