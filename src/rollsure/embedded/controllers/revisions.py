"""A Deployment's ReplicaSets: their sizes, their revision numbers, and when they expire.

Every function is pure.
"""

from collections.abc import Sequence
from typing import NamedTuple

from rollsure.core.objects import Object, labels
from rollsure.core.redaction import LAST_APPLIED
from rollsure.embedded.api import defaults
from rollsure.embedded.api.store import with_metadata
from rollsure.embedded.controllers.pods import owned_by

Resize = tuple[str, int]

REVISION = "deployment.kubernetes.io/revision"
ROLLBACK_TO = "deprecated.deployment.rollback.to"
_HISTORY = "deployment.kubernetes.io/revision-history"
_DESIRED = "deployment.kubernetes.io/desired-replicas"
_MOST = "deployment.kubernetes.io/max-replicas"
_NOT_COPIED = frozenset({REVISION, ROLLBACK_TO, _HISTORY, _DESIRED, _MOST, LAST_APPLIED})
_HASH = "pod-template-hash"
_LONGEST_HISTORY = 2000


class ReplicaSetSize(NamedTuple):
    """The numbers that decide a ReplicaSet's next size. These sort oldest first."""

    created: str
    name: str
    size: int
    available: int = 0
    desired: int | None = None  # The Deployment had this many replicas at the last resize.
    most: int = 0  # This is `desired` plus the surge.


class ReplicaLimits(NamedTuple):
    replicas: int
    surge: int
    unavailable: int


def new_size(target: ReplicaLimits, size: int, total: int) -> int:
    """Returns the new ReplicaSet's size in a rolling update. All sizes now add up to `total`."""
    if size >= target.replicas:
        return target.replicas
    return size + max(0, min(target.replicas + target.surge - total, target.replicas - size))


def roll(target: ReplicaLimits, new: ReplicaSetSize, old: Sequence[ReplicaSetSize]) -> list[Resize]:
    """Returns one step of a rolling update: it grows the new ReplicaSet, or shrinks the old."""
    active = sorted(group for group in old if group.size)
    total = new.size + sum(group.size for group in active)
    if (size := new_size(target, new.size, total)) != new.size:
        return [(new.name, size)]
    least = target.replicas - target.unavailable
    budget = total - least - (new.size - new.available)
    if budget <= 0:
        return []
    steps: list[Resize] = []
    sizes = {group.name: group.size for group in active}
    for group in active:
        if budget and group.available > group.size:  # Its status lags behind its size.
            return steps
        if (cut := min(budget, group.size - group.available)) > 0:
            budget -= cut
            sizes[group.name] -= cut
            steps.append((group.name, sizes[group.name]))
    spare = new.available + sum(group.available for group in active) - least
    for name, size in sizes.items():
        if (cut := min(spare, size)) > 0:
            spare -= cut
            steps.append((name, size - cut))
    return steps


def is_scaling_event(target: ReplicaLimits, groups: Sequence[ReplicaSetSize]) -> bool:
    return any(group.size and group.desired not in (None, target.replicas) for group in groups)


def scale(
    target: ReplicaLimits,
    new: ReplicaSetSize | None,
    old: Sequence[ReplicaSetSize],
    *,
    rolling: bool,
    pods: int,
) -> list[Resize]:
    """Returns the sizes after a change of replicas. `pods` is the Deployment's status.replicas."""
    groups = [*old, new] if new else list(old)
    active = [group for group in groups if group.size]
    if len(active) <= 1:
        only = active[0] if active else new or max(old, default=None)
        return [(only.name, target.replicas)] if only and only.size != target.replicas else []
    if new and new.size == new.desired == new.available == target.replicas:
        return [(group.name, 0) for group in old if group.size]
    return _in_proportion(target, active, pods) if rolling else []


def _in_proportion(target: ReplicaLimits, active: list[ReplicaSetSize], pods: int) -> list[Resize]:
    allowed = target.replicas + target.surge if target.replicas else 0
    left = allowed - sum(group.size for group in active)
    is_growing = left > 0
    ordered = sorted(sorted(active, reverse=is_growing), key=lambda group: -group.size)
    sizes = []
    for group in ordered:
        before = group.most or pods
        fair = (2 * group.size * allowed + before) // (2 * before) if before else group.size
        want = (fair if allowed else 0) - group.size
        granted = (min if is_growing else max)(want, left) if left else 0
        left -= granted
        sizes.append(group.size + granted)
    sizes[0] = max(0, sizes[0] + left)
    return [(group.name, size) for group, size in zip(ordered, sizes, strict=True)]


def annotations_of(obj: Object) -> dict[str, str]:
    found: dict[str, str] = obj["metadata"].get("annotations", {})
    return found


def revision_number(obj: Object, annotation: str = REVISION) -> int:
    text = annotations_of(obj).get(annotation, "")
    return int(text) if text.isdecimal() else 0


def size_of(replica_set: Object) -> ReplicaSetSize:
    metadata = replica_set["metadata"]
    return ReplicaSetSize(
        metadata["creationTimestamp"],
        metadata["name"],
        replica_set["spec"]["replicas"],
        replica_set["status"].get("availableReplicas", 0),
        revision_number(replica_set, _DESIRED) if _DESIRED in annotations_of(replica_set) else None,
        revision_number(replica_set, _MOST),
    )


def unhashed(template: Object) -> Object:
    kept = {key: value for key, value in labels(template).items() if key != _HASH}
    return with_metadata(template, labels=kept)


def newest(deployment: Object, sets: Sequence[Object]) -> Object | None:
    """Returns the oldest ReplicaSet that has the Deployment's template."""
    wanted = unhashed(deployment["spec"]["template"])
    matching = (one for one in sets if unhashed(one["spec"]["template"]) == wanted)
    return min(matching, key=size_of, default=None)


def resized(replica_set: Object, size: int, target: ReplicaLimits) -> Object:
    stamps = {_DESIRED: str(target.replicas), _MOST: str(target.replicas + target.surge)}
    metadata = {**replica_set["metadata"], "annotations": {**annotations_of(replica_set), **stamps}}
    return with_spec({**replica_set, "metadata": metadata}, "replicas", size)


def with_spec(obj: Object, field: str, value: int) -> Object:
    if obj["spec"].get(field, 0) == value:
        return obj
    metadata = {**obj["metadata"], "generation": obj["metadata"]["generation"] + 1}
    return {**obj, "metadata": metadata, "spec": {**obj["spec"], field: value}}


def promoted(replica_set: Object, deployment: Object, old: Sequence[Object]) -> Object:
    """Returns the ReplicaSet with the highest revision and the Deployment's annotations."""
    found = {**annotations_of(replica_set), **_copied(deployment)}
    revision = max(map(revision_number, old), default=0) + 1
    if revision_number(replica_set) < revision:
        if REVISION in found:
            history = found[_HISTORY].split(",") if found.get(_HISTORY) else []
            history.append(found[REVISION])
            while len(",".join(history)) > _LONGEST_HISTORY:
                del history[0]
            found[_HISTORY] = ",".join(history)
        found[REVISION] = str(revision)
    if found != annotations_of(replica_set):
        replica_set = with_metadata(replica_set, annotations=found)
    return with_spec(replica_set, "minReadySeconds", deployment["spec"].get("minReadySeconds", 0))


def _copied(obj: Object) -> dict[str, str]:
    return {key: value for key, value in annotations_of(obj).items() if key not in _NOT_COPIED}


def new_replica_set(
    deployment: Object, old: Sequence[Object], size: int, target: ReplicaLimits
) -> Object:
    """Returns a ReplicaSet for a template that has none."""
    spec, metadata = deployment["spec"], deployment["metadata"]
    hash_ = defaults.template_hash(spec["template"], deployment["status"].get("collisionCount", 0))
    hashed = {**labels(spec["template"]), _HASH: hash_}
    matched = {**spec["selector"].get("matchLabels", {}), _HASH: hash_}
    replica_set = {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "metadata": {
            "generation": 1,
            "labels": hashed,
            "name": f"{metadata['name'][:242]}-{hash_}",
            "namespace": metadata["namespace"],
            "ownerReferences": owned_by(deployment),
        },
        "spec": {
            "replicas": size,
            "selector": {**spec["selector"], "matchLabels": matched},
            "template": with_metadata(spec["template"], labels=hashed),
        },
        "status": {"replicas": 0},
    }
    replica_set = promoted(resized(replica_set, size, target), deployment, old)
    return with_metadata(replica_set, generation=1)


def expired(deployment: Object, old: Sequence[Object]) -> list[Object]:
    kept = sorted(
        (one for one in old if "deletionTimestamp" not in one["metadata"]), key=revision_number
    )
    excess = max(0, len(kept) - deployment["spec"]["revisionHistoryLimit"])
    return [
        one
        for one in kept[:excess]
        if not (one["spec"]["replicas"] or one["status"].get("replicas"))
        and one["status"].get("observedGeneration", 0) >= one["metadata"]["generation"]
    ]


def rolled_back(deployment: Object, sets: Sequence[Object]) -> Object:
    """Applies the legacy rollback annotation. Zero means the revision before the last."""
    numbers = sorted(map(revision_number, sets))
    wanted = revision_number(deployment, ROLLBACK_TO) or (numbers[-2] if len(numbers) > 1 else None)
    found = {key: value for key, value in annotations_of(deployment).items() if key != ROLLBACK_TO}
    spec = deployment["spec"]
    for one in sets:
        if revision_number(one) == wanted and one is not newest(deployment, sets):
            found = {k: v for k, v in found.items() if k in _NOT_COPIED} | _copied(one)
            spec = {**spec, "template": unhashed(one["spec"]["template"])}
    generation = deployment["metadata"]["generation"] + 1
    return with_metadata({**deployment, "spec": spec}, annotations=found, generation=generation)
