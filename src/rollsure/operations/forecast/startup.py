"""How long a workload's live pods took to become ready. Pure."""

from collections.abc import Iterable, Mapping
from statistics import median

from rollsure.cluster.snapshot import Snapshot
from rollsure.core import kinds, objects, pods
from rollsure.core.objects import Object, Ref, parse_time
from rollsure.readiness import revisions

# A pod that turned ready later than this had been ready before, and lost it for a while.
_LONGEST = 1800.0


def measure(found: Iterable[Object]) -> dict[Ref, float]:
    snapshot, measured = Snapshot(found), {}
    for workload in [obj for obj in snapshot if objects.group_kind(obj) in kinds.SERVING]:
        times = [took for pod in revisions.pods(workload, snapshot) if (took := _took(pod))]
        if times and not objects.controller_uid(workload):
            measured[Ref.of(workload)] = float(median(times))
    return measured


def of_pod(pod: Object, measured: Mapping[Ref, float]) -> float:
    """For a pod yet to start; 0 where nothing is known."""
    for owner in pod["metadata"].get("ownerReferences", ()):
        kind, name = owner["kind"], owner["name"]
        if kind == "ReplicaSet" and "pod-template-hash" in objects.labels(pod):
            kind, name = "Deployment", name.rpartition("-")[0]
        return measured.get(Ref.to(owner["apiVersion"], kind, objects.namespace(pod), name), 0.0)
    return 0.0


def _took(pod: Object) -> float:
    if not pods.is_ready(pod) or any(item.restarts for item in pods.containers(pod)):
        return 0.0
    placed = parse_time(objects.condition(pod, "PodScheduled").get("lastTransitionTime"))
    took = pods.readiness_changed(pod) - (placed or objects.created(pod))
    return max(took, 1.0) if took <= _LONGEST else 0.0
