"""A Job that is at work is never cut short."""

from rollsure.cluster.snapshot import Snapshot
from rollsure.core import durations, objects, pods
from rollsure.core.causes import Cause, Code
from rollsure.core.objects import Object, Ref, dig
from rollsure.diagnosis import diagnose
from rollsure.operations.context import Context
from rollsure.operations.gate.tracker import Tracker
from rollsure.operations.report import FailedError
from rollsure.readiness import directives, revisions
from rollsure.readiness.assess import assess
from rollsure.readiness.status import State

_EVERY = 2.0


def is_busy(job: Object, snapshot: Snapshot, now: float) -> bool:
    """A container of it runs, or is about to."""
    if assess(job).state is not State.PROGRESSING:
        return False
    active = revisions.active_pods(job, snapshot)
    if not active:
        # Its pods cannot be read, or are yet to be seen.
        return bool(dig(job, "status", "active"))
    return any(
        any(item.is_running for item in pods.containers(pod))
        or not diagnose.of_pod(pod, snapshot, now)
        for pod in active
    )


def is_stuck(job: Object, snapshot: Snapshot, now: float) -> bool:
    """It never started, and something is seen to keep it from starting."""
    status = assess(job)
    has_run = dig(job, "status", "succeeded") or any(
        map(pods.has_run, revisions.pods(job, snapshot))
    )
    if status.state is not State.PROGRESSING or has_run or dig(job, "status", "failed"):
        return False
    has_no_pod = not dig(job, "status", "active") and now - objects.created(job) > 5
    return has_no_pod or bool(diagnose.symptoms(job, status, snapshot, now))


async def await_idle(context: Context, tracker: Tracker, job: Object) -> None:
    ref, clock = Ref.of(job), context.cluster
    timeout = directives.read_leniently(job).timeout or context.policy.timeout
    ends, is_told = clock.now() + (timeout or float("inf")), False
    await tracker.follow([job])
    while True:
        tracker.check()
        current = tracker.snapshot.get(ref)
        if current is not None:
            needs = diagnose.needs(current, tracker.snapshot, clock.now(), since=tracker.since)
            await tracker.look_up(needs, max_age=_EVERY)
        if current is None or not is_busy(current, tracker.snapshot, clock.now()):
            return
        if not is_told:
            context.note(f"{ref} is still running; it is awaited before it is replaced")
            is_told = True
        if timeout and clock.now() >= ends:
            cause = Cause(
                Code.TIMEOUT,
                str(ref),
                "its last run is still going, and was not cut short",
                (assess(current).message,),
                "Let it end, or delete the Job yourself. Then run this again.",
                clock=f"--timeout {durations.to_text(timeout)}",
            )
            raise FailedError(cause, ref)
        await tracker.wait(min(_EVERY, ends - clock.now()))
