"""Chooses which of a workload's pods are read, so that its size does not decide the cost."""

from collections.abc import Collection, Iterable

from rollsure.cluster.snapshot import Snapshot
from rollsure.core import objects, pods
from rollsure.core.objects import Object, Ref
from rollsure.readiness import revisions, rollouts

MOST_NEW, MOST_OLD = 10, 6


def serving(
    snapshot: Snapshot, ref: Ref, runs_new: Ref | None
) -> tuple[list[Object], list[Object]]:
    """Returns the workload's new and old pods that are ready.

    `runs_new` has the new template: the workload itself, or its canary's Deployment.
    """
    workload, updated = snapshot.get(ref), snapshot.get(runs_new) if runs_new else None
    # Until its controller has seen the template, new pods cannot be told from old ones.
    if workload is None or (updated and not rollouts.is_observed(updated)):
        return [], []
    new = _ready(revisions.new_pods(updated, snapshot)) if updated else []
    uids = set(map(objects.uid, new))
    return new, [
        p for p in _ready(revisions.pods(workload, snapshot)) if objects.uid(p) not in uids
    ]


def sample(found: Iterable[Object], most: int, known: Collection[str]) -> list[Object]:
    """Keeps the `known` pods, as a first reading only marks a start. UIDs are in random order."""
    return sorted(found, key=lambda pod: (objects.uid(pod) not in known, objects.uid(pod)))[:most]


def run_of(pod: Object) -> str:
    """Names one run of a pod's containers. After a restart it warms up again."""
    return f"{objects.uid(pod)}/{sum(container.restarts for container in pods.containers(pod))}"


def _ready(found: Iterable[Object]) -> list[Object]:
    return [pod for pod in found if pods.is_serving(pod)]
