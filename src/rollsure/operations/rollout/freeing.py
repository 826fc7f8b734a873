"""After an undo, a StatefulSet still waits for the broken pod that it made. This removes it."""

from rollsure.changes import revision_health
from rollsure.cluster.snapshot import Snapshot
from rollsure.core import objects, pods, words
from rollsure.core.errors import ForbiddenError
from rollsure.core.objects import Object, Ref, dig
from rollsure.diagnosis.target import ObjectHistory, ObjectResult, Outcome
from rollsure.operations.context import Context
from rollsure.operations.gate.stuck_pods import StuckPodRemover
from rollsure.operations.gate.tracker import Tracker
from rollsure.operations.release.lock import unguarded
from rollsure.readiness import revisions, rollouts
from rollsure.readiness.status import State, Status

# Long enough for a failing readiness probe to count as a fault.
_AT_MOST = 30.0


async def free(context: Context, stateful_set: Object) -> None:
    """Returns at once where no pod is in the way."""
    if rollouts.is_on_delete(stateful_set):
        return
    ref, clock = Ref.of(stateful_set), context.cluster
    ends = clock.now() + _AT_MOST
    waiting = ObjectResult(Outcome.WAITING, Status(State.PROGRESSING), ObjectHistory(clock.now()))
    async with Tracker(context) as tracker:
        try:
            await tracker.follow([stateful_set])
        except ForbiddenError as error:
            context.warn(f"{ref} may still be held by a broken pod: {error.summary}")
            return
        tracker.put(stateful_set)
        unblock = StuckPodRemover(context, tracker, unguarded, {ref})
        while True:
            tracker.check()
            current = tracker.snapshot.get(ref)
            if current is None or revisions.template(current) != revisions.template(stateful_set):
                return
            held_by = _unready_and_superseded(current, tracker.snapshot)
            if not held_by or await unblock(current, waiting):
                return
            if clock.now() >= ends:
                context.warn(
                    f"{ref} waits for {words.listing(held_by)} of the undone revision, which is "
                    "not ready and was left alone. `rollsure why` shows its state"
                )
                return
            await tracker.wait(1)


def _unready_and_superseded(obj: Object, snapshot: Snapshot) -> list[Ref]:
    newest = revisions.newest(obj, snapshot)
    new = revision_health.pods_of(obj, newest, snapshot) if newest else []
    first = rollouts.partition(obj) + dig(obj, "spec", "ordinals", "start", default=0)
    return [
        Ref.of(pod)
        for pod in revisions.pods(obj, snapshot)
        if not (pods.is_ready(pod) or objects.is_terminating(pod) or pod in new)
        if int(objects.name(pod).rpartition("-")[2]) >= first
    ]
