"""A Deployment's status and its three conditions, as pure functions."""

from collections.abc import Sequence

from rollsure.core.objects import Object, parse_time
from rollsure.embedded.controllers.pods import without_zeros

NEVER = 2**31 - 1
_COMPLETE, _TIMED_OUT = "NewReplicaSetAvailable", "ProgressDeadlineExceeded"
_AVAILABLE = {
    True: ("True", "MinimumReplicasAvailable", "Deployment has minimum availability."),
    False: (
        "False",
        "MinimumReplicasUnavailable",
        "Deployment does not have minimum availability.",
    ),
}


def find(status: Object, type_: str) -> Object:
    conditions: Sequence[Object] = status.get("conditions", ())
    for condition in conditions:
        if condition["type"] == type_:
            return condition
    return {}


def with_condition(
    status: Object, type_: str, state: Sequence[str], now: str, *, touch: bool = False
) -> Object:
    """Sets a condition from `state`, which is (status, reason, message).

    Without `touch`, a condition with the same status and reason stays as it is.
    """
    old = find(status, type_)
    is_same = old.get("status") == state[0]
    if is_same and old.get("reason") == state[1] and not touch:
        return status
    condition = {
        "lastTransitionTime": old.get("lastTransitionTime", now) if is_same else now,
        "lastUpdateTime": now,
        "message": state[2],
        "reason": state[1],
        "status": state[0],
        "type": type_,
    }
    others = [one for one in status.get("conditions", ()) if one is not old]
    return {**status, "conditions": [*others, condition]}


def _without(status: Object, type_: str) -> Object:
    if old := find(status, type_):
        return {**status, "conditions": [one for one in status["conditions"] if one is not old]}
    return status


def has_deadline(deployment: Object) -> bool:
    return bool(deployment["spec"]["progressDeadlineSeconds"] != NEVER)


def with_pause(deployment: Object, now: str) -> Object:
    status: Object = deployment["status"]
    reason = find(status, "Progressing").get("reason")
    is_paused = bool(deployment["spec"].get("paused"))
    if is_paused == (reason == "DeploymentPaused") or reason == _TIMED_OUT:
        return status
    verb = "Paused" if is_paused else "Resumed"
    state = "Unknown", f"Deployment{verb}", f"Deployment is {verb.lower()}"
    return with_condition(status, "Progressing", state, now) if has_deadline(deployment) else status


def counted(
    deployment: Object, new: Object | None, sets: Sequence[Object], least: int, now: str
) -> Object:
    """Returns the counts and the Available condition. `sets` includes the new ReplicaSet."""
    size = replicas = ready = available = 0
    for one in sets:
        size += one["spec"]["replicas"]
        replicas += one["status"].get("replicas", 0)
        ready += one["status"].get("readyReplicas", 0)
        available += one["status"].get("availableReplicas", 0)
    fields = {
        "availableReplicas": available,
        "collisionCount": deployment["status"].get("collisionCount"),
        "conditions": deployment["status"].get("conditions"),
        "observedGeneration": deployment["metadata"]["generation"],
        "readyReplicas": ready,
        "replicas": replicas,
        "unavailableReplicas": max(0, size - available),
        "updatedReplicas": new and new["status"].get("replicas"),
    }
    return with_condition(without_zeros(fields), "Available", _AVAILABLE[available >= least], now)


def is_complete(deployment: Object, status: Object) -> bool:
    return bool(
        status.get("updatedReplicas", 0)
        == status.get("replicas", 0)
        == status.get("availableReplicas", 0)
        == deployment["spec"]["replicas"]
        and status.get("observedGeneration", 0) >= deployment["metadata"]["generation"]
    )


def with_progress(
    deployment: Object, status: Object, new: Object | None, now: str, seconds: float
) -> Object:
    if not has_deadline(deployment):
        return _without(status, "Progressing")
    is_updated = status.get("replicas") == status.get("updatedReplicas")
    if is_updated and find(status, "Progressing").get("reason") == _COMPLETE:
        return status
    named = new or deployment
    subject = f'{named["kind"]} "{named["metadata"]["name"]}"'
    if is_complete(deployment, status):
        state = "True", _COMPLETE, f"{subject} has successfully progressed."
        return with_condition(status, "Progressing", state, now)
    if _has_progressed(deployment["status"], status):
        state = "True", "ReplicaSetUpdated", f"{subject} is progressing."
        return with_condition(status, "Progressing", state, now, touch=True)
    if (due := deadline(deployment, status)) is not None and seconds > due:
        state = "False", _TIMED_OUT, f"{subject} has timed out progressing."
        return with_condition(status, "Progressing", state, now)
    return status


def _has_progressed(before: Object, after: Object) -> bool:
    for name in ("updatedReplicas", "readyReplicas", "availableReplicas"):
        if after.get(name, 0) > before.get(name, 0):
            return True
    old_before = before.get("replicas", 0) - before.get("updatedReplicas", 0)
    old_after = after.get("replicas", 0) - after.get("updatedReplicas", 0)
    return bool(old_after < old_before)


def deadline(deployment: Object, status: Object) -> float | None:
    """Returns when the rollout times out, unless it makes progress first."""
    condition = find(status, "Progressing")
    if not condition or condition.get("reason") in (_COMPLETE, _TIMED_OUT):
        return None
    allowed: int = deployment["spec"]["progressDeadlineSeconds"]
    return parse_time(condition.get("lastUpdateTime")) + allowed


def with_failure(status: Object, sets: Sequence[Object]) -> Object:
    """Copies ReplicaFailure from the first ReplicaSet that has it."""
    for one in sets:
        if failure := find(one["status"], "ReplicaFailure"):
            state = failure["status"], failure.get("reason", ""), failure.get("message", "")
            return with_condition(status, "ReplicaFailure", state, failure["lastTransitionTime"])
    return _without(status, "ReplicaFailure")
