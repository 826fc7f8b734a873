"""Pods that would go on running with configuration that has since changed."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from rollsure.changes import content
from rollsure.cluster.snapshot import Snapshot
from rollsure.core import kinds, objects, pods, references, workloads
from rollsure.core.objects import Object, Ref
from rollsure.readiness import revisions, rollouts

Mode = Literal["auto", "always", "never"]


class ConfigEdit(NamedTuple):
    keys: frozenset[str]
    is_new: bool


class ConfigReader(NamedTuple):
    workload: Ref
    config: Ref
    at_start: bool


def edits(changes: Iterable[tuple[Object | None, Object]]) -> dict[Ref, ConfigEdit]:
    """The keys that differ in each ConfigMap and Secret, given before and after."""
    found = {}
    for before, after in changes:
        if objects.group_kind(after) in kinds.CONFIG:
            old, new = content.data(before), content.data(after)
            if keys := frozenset(key for key in {*old, *new} if old.get(key) != new.get(key)):
                found[Ref.of(after)] = ConfigEdit(keys, is_new=before is None)
    return found


def reader(obj: Object, edited: Mapping[Ref, ConfigEdit]) -> ConfigReader | None:
    """How the workload or pod reads what was edited, if it does."""
    namespace = objects.namespace(obj)
    read = [
        item
        for item in references.of(workloads.pod_spec(obj))
        if (edit := edited.get(item.ref(namespace)))
        and item.via != "imagePullSecrets"
        and (not item.key or item.key in edit.keys)
        # No pod started without what it requires.
        and (item.optional or not edit.is_new)
    ]
    first = max(read, key=lambda item: item.is_read_once, default=None)
    return first and ConfigReader(Ref.of(obj), first.ref(namespace), first.is_read_once)


def should_restart(found: ConfigReader, mode: Mode) -> bool:
    if mode == "always":
        return found.workload.group_kind in kinds.ROLLING
    return mode == "auto" and found.at_start and found.workload.group_kind == kinds.DEPLOYMENT


def warning(found: ConfigReader) -> str:
    if found.at_start:
        return (
            f"{found.workload} reads {found.config} when it starts, and was not restarted: "
            "its pods keep the old values, and the new ones are untested"
        )
    return (
        f"{found.workload} mounts {found.config}, and was not restarted: its files change "
        "within about a minute, and what it then does is not gated"
    )


def replaceable_pods(before: Object, snapshot: Snapshot) -> list[Object]:
    """If the rollout was stuck already, the old configuration may start no pod at all."""
    found, had = revisions.pods(before, snapshot), rollouts.counts(before)
    was_stuck = had.old > 0 and had.available <= had.old
    return [pod for pod in found if not (was_stuck and pods.is_ready(pod))]


def started_with(
    candidates: Iterable[Object], edited: Mapping[Ref, ConfigEdit], since: float
) -> set[str]:
    """The UIDs of the pods that have started a container since the edit."""
    return {
        objects.uid(pod)
        for pod in candidates
        if not objects.is_terminating(pod)
        and reader(pod, edited)
        and any(max(item.started, item.last_ended) >= int(since) for item in pods.containers(pod))
        and (objects.created(pod) >= int(since) or _restarted_since(pod, since))
    }


def _restarted_since(pod: Object, since: float) -> bool:
    """A start in the very second of the edit counts only if it was a restart or came later."""
    return any(
        item.restarts or max(item.started, item.last_ended) > since for item in pods.containers(pod)
    )


def next_to_evict(tainted: Iterable[Object], *, is_available: bool) -> list[Object]:
    """Those that serve nothing go at once; the rest singly, while the workload is whole."""
    left = sorted(tainted, key=objects.name)
    unready = [pod for pod in left if not pods.is_ready(pod)]
    return unready or (left[:1] if is_available else [])
