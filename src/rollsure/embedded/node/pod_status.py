"""A pod's phase and conditions, computed from the status of its containers."""

from collections.abc import Sequence

from rollsure.core.objects import Object
from rollsure.embedded.node.container import SimulatedContainer

_ENDED = {"Succeeded": "PodCompleted", "Failed": "PodFailed"}


def is_initialized(container: SimulatedContainer) -> bool:
    return container.exit_code == 0 if container.is_task else bool(container.status["started"])


def phase(containers: Sequence[SimulatedContainer]) -> str:
    if any(one.is_init and one.exit_code for one in containers):
        return "Failed"
    main = [one for one in containers if not one.is_init]
    if all(one.exit_code is not None for one in main):
        return "Failed" if any(one.exit_code for one in main) else "Succeeded"
    return "Running" if all("containerID" in one.status for one in main) else "Pending"


def describe(
    pod: Object, containers: Sequence[SimulatedContainer], phase: str, address: str, now: str
) -> Object:
    """Returns the pod's status. `address` is empty until the sandbox is up."""
    old = pod["status"]
    before = {one["type"]: one for one in old.get("conditions", ())}
    initializing = [one for one in containers if one.is_init and not is_initialized(one)]
    if before.get("Initialized", {}).get("status") == "True":
        initializing = []
    unready = [o for o in containers if not o.status["ready"] and not (o.is_init and o.is_task)]
    not_ready = {"reason": _ENDED[phase]} if phase in _ENDED else _because(unready, "unready")
    states: dict[str, Object | None] = {
        "PodReadyToStartContainers": None if address and phase not in _ENDED else {},
        "Initialized": _because(initializing, "incomplete"),
        "Ready": not_ready,
        "ContainersReady": not_ready,
        "PodScheduled": None,
    }
    status = {
        "startTime": now,
        **old,
        "conditions": [
            _condition(name, why, before.get(name), now) for name, why in states.items()
        ],
        "containerStatuses": [one.status for one in containers if not one.is_init],
        "observedGeneration": pod["metadata"].get("generation", 1),
        "phase": phase,
    }
    if containers[0].is_init:
        status["initContainerStatuses"] = [one.status for one in containers if one.is_init]
    if address:
        status["podIP"], status["podIPs"] = address, [{"ip": address}]
    return status


def _because(containers: list[SimulatedContainer], state: str) -> Object | None:
    if not containers:
        return None
    names = " ".join([one.status["name"] for one in containers])
    reason = "ContainersNotReady" if state == "unready" else "ContainersNotInitialized"
    return {"message": f"containers with {state} status: [{names}]", "reason": reason}


def _condition(type_: str, why_not: Object | None, old: Object | None, now: str) -> Object:
    status = "True" if why_not is None else "False"
    if old and old["status"] == status:
        if not why_not or why_not.items() <= old.items():
            return old
        now = old["lastTransitionTime"]
    return {
        "lastProbeTime": None,
        "lastTransitionTime": now,
        **(why_not or {}),
        "status": status,
        "type": type_,
    }
