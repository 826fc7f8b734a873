"""A StatefulSet waits for a broken pod to be ready before replacing it. So that pod must go."""

from collections.abc import Callable

from rollsure.cluster.snapshot import Snapshot
from rollsure.core import kinds, objects, pods
from rollsure.core.objects import Object, dig
from rollsure.readiness import revisions, rollouts


def pod_in_the_way(
    workload: Object, snapshot: Snapshot, has_fault: Callable[[Object], bool]
) -> Object | None:
    """The next pod to delete: of a superseded revision, unready, and with a diagnosed fault."""
    if objects.group_kind(workload) != kinds.STATEFUL_SET:
        return None
    if rollouts.is_on_delete(workload) or not rollouts.is_observed(workload):
        return None
    owned = sorted(revisions.pods(workload, snapshot), key=_ordinal)
    if any(map(objects.is_terminating, owned)):
        return None
    new = {objects.uid(pod) for pod in revisions.new_pods(workload, snapshot)}
    # The last replacement must prove itself first.
    if any(objects.uid(pod) in new and not pods.is_ready(pod) for pod in owned):
        return None
    start = dig(workload, "spec", "ordinals", "start", default=0)
    first = next((pod for pod in owned if not pods.is_ready(pod)), None)
    if first is None or _ordinal(first) - start < rollouts.partition(workload):
        return None
    has_gap = _ordinal(first) - start > owned.index(first)
    return first if not has_gap and has_fault(first) else None


def _ordinal(pod: Object) -> int:
    digits = objects.name(pod).rpartition("-")[2]
    return int(digits) if digits.isdigit() else 0
