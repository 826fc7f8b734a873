"""What someone else did to an object, so that it is no longer the one that was applied."""

from rollsure.cluster.snapshot import Snapshot
from rollsure.core import kinds, objects
from rollsure.core.objects import Object, dig
from rollsure.diagnosis.target import Target
from rollsure.readiness import revisions
from rollsure.readiness.status import State, Status


def reason(obj: Object, status: Status, target: Target, snapshot: Snapshot) -> str:
    kind, applied = objects.group_kind(obj), target.applied
    has_ended = kind in (kinds.JOB, kinds.POD) and status.state in (State.READY, State.FAILED)
    is_gone = snapshot.get(target.ref) is None or objects.uid(obj) != objects.uid(applied)
    if is_gone or (objects.is_terminating(obj) and not objects.is_terminating(applied)):
        return (
            "" if has_ended and objects.uid(obj) == objects.uid(applied) else "someone deleted it"
        )
    if kind in kinds.SERVING and revisions.template(obj) != revisions.template(applied):
        return "someone changed its pod template"
    is_newly_paused = dig(obj, "spec", "paused") and not dig(applied, "spec", "paused")
    is_held = is_newly_paused and kind == kinds.DEPLOYMENT and status.state is State.SUSPENDED
    return "someone paused it" if is_held else ""
