"""The ReplicaSet controller, which also serves ReplicationControllers."""

import re
from collections import Counter
from collections.abc import Iterable

from rollsure.core import kinds
from rollsure.core.objects import Object, annotations, created
from rollsure.embedded.controllers.pods import PodOwner, PodSet, ready_since, without_zeros

_COST = "controller.kubernetes.io/pod-deletion-cost"
_PHASES = {"Pending": 0, "Unknown": 1, "Running": 2}


def deletion_order(pods: Iterable[Object]) -> list[str]:
    """Returns the pods' names in the order in which they are deleted."""
    ranked = sorted(map(_rank, pods), reverse=True)
    crowding: Counter[str] = Counter()
    order = []
    for before, after, node, name in ranked:
        # Each deletion leaves its node one pod less crowded.
        crowding[node] += 1
        order.append((before, -crowding[node], after, name))
    return [name for *_, name in sorted(order)]


def _rank(pod: Object) -> tuple[tuple[int, ...], tuple[float, ...], str, str]:
    node, since = pod["spec"].get("nodeName", ""), ready_since(pod)
    cost = annotations(pod).get(_COST, "")
    statuses = pod["status"].get("containerStatuses", ())
    restarts = max((one.get("restartCount", 0) for one in statuses), default=0)
    return (
        (
            bool(node),
            _PHASES.get(pod["status"].get("phase"), 0),
            since is not None,
            int(cost) if cost and re.fullmatch("-?[0-9]{1,10}", cost) else 0,
        ),
        (-(since or 0), -restarts, -created(pod)),
        node,
        pod["metadata"]["name"],
    )


class _Replicas(PodSet):
    def __init__(self) -> None:
        super().__init__()
        self._order: list[str] = []

    def add(self, pod: Object) -> None:
        super().add(pod)
        if pod["metadata"]["name"] in self.active:
            self._order = []

    def next_to_go(self) -> Object:
        """Returns the next pod to delete.

        The order is kept while pods only leave, so a whole rollout sorts them once.
        """
        while True:
            self._order = self._order or deletion_order(self.active.values())[::-1]
            if pod := self.active.get(self._order.pop()):
                return pod


class ReplicaSets(PodOwner[_Replicas]):
    kind = kinds.REPLICA_SET
    source = "replicaset-controller"
    pod_set = _Replicas

    def sync(self, owner: Object, pods: _Replicas) -> None:
        refusal = ""
        if "deletionTimestamp" not in owner["metadata"]:
            size = owner["spec"]["replicas"]
            while len(pods.active) < size and not refusal:
                refusal = self.create_pod(owner, owner["spec"]["template"])
            while len(pods.active) > size:
                self.server.delete(pods.next_to_go())
        counts = {
            "availableReplicas": pods.available(self.ready_by(owner)),
            "fullyLabeledReplicas": len(pods.active),
            "observedGeneration": owner["metadata"]["generation"],
            "readyReplicas": len(pods.ready),
        }
        status = {**without_zeros(counts), "replicas": len(pods.active)}
        if refusal:
            status["conditions"] = owner["status"].get("conditions") or [
                {
                    "lastTransitionTime": self.queue.timestamp,
                    "message": refusal,
                    "reason": "FailedCreate",
                    "status": "True",
                    "type": "ReplicaFailure",
                }
            ]
        self.store.put_status(owner, status)


class ReplicationControllers(ReplicaSets):
    kind = kinds.REPLICATION_CONTROLLER
    source = "replication-controller"
