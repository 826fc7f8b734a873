"""Finds what an interrupted run has left in the cluster, and which of that has since served."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from rollsure.changes import content, fields, rollback, users
from rollsure.changes.ownership import Release
from rollsure.changes.rollback import Change
from rollsure.cluster.snapshot import Snapshot
from rollsure.core import kinds, merge_patch, objects, pods, workloads
from rollsure.core.objects import Object, Ref
from rollsure.readiness import revisions, rollouts

# A rollout whose pods have been ready for this long has served, even if one is unready now.
_SERVED_FOR = 60.0
_FIRST_PODS_WITHIN = 3.0


@dataclass(frozen=True, slots=True)
class InterruptedRun:
    changes: list[Change] = field(default_factory=list)
    """The writes that the cluster still shows, each with the live object as `after`."""
    is_partial: bool = False
    """Some of its writes were never made, or have been undone."""
    unwritten: frozenset[Ref] = frozenset()
    """The objects whose last recorded write was never made, or has been undone."""
    superseded: list[Object] = field(default_factory=list)
    """The workloads to which someone has since given another pod template."""


def find(
    recorded: Sequence[Change], live: Mapping[Ref, Object], release: Release
) -> InterruptedRun:
    """Compares the run's recorded changes, oldest first, with the live objects.

    An object has more than one change if the run had resumed an earlier one.
    """
    by_ref = defaultdict(list)
    for change in recorded:
        by_ref[change.ref].append(change)
    shown, unwritten, superseded, is_partial = [], set(), [], False
    for ref, writes in by_ref.items():
        first, current = writes[0], live.get(ref)
        if current is None or objects.is_terminating(current):
            is_partial |= ref.group_kind != kinds.JOB
        elif first.before is None or objects.uid(current) != objects.uid(first.before):
            if release.holds(current) and objects.created(current) >= int(first.at) - 1:
                shown.append(Change(first.before, current, first.at))
        elif _is_superseded(writes, current):
            superseded.append(current)
        else:
            if _is_missing(writes[-1], current):
                unwritten.add(ref)
            earlier = _without(writes, current)
            if content.of(earlier) != content.of(current):
                shown.append(Change(earlier, current, first.at))
    return InterruptedRun(shown, is_partial or bool(unwritten), frozenset(unwritten), superseded)


def has_served(change: Change, snapshot: Snapshot, now: float) -> bool:
    """Returns True if a workload that is unhealthy now did serve as the run wrote it."""
    workload = snapshot.get(change.ref) or change.after
    if change.ref.group_kind not in kinds.SERVING:
        return False
    counts = rollouts.counts(workload)
    if change.is_creation:
        return counts.available > 0 or _may_have_been_ready(workload, snapshot)
    ready = filter(pods.is_ready, revisions.active_pods(workload, snapshot))
    return not counts.old and any(pods.readiness_changed(p) <= now - _SERVED_FOR for p in ready)


def _may_have_been_ready(workload: Object, snapshot: Snapshot) -> bool:
    if objects.group_kind(workload) == kinds.DEPLOYMENT:
        return objects.condition(workload, "Progressing").get("reason") == "NewReplicaSetAvailable"
    # Other kinds keep no such condition. If a pod's readiness changed later, it was once ready.
    started = objects.created(workload) + _FIRST_PODS_WITHIN
    return any(pods.readiness_changed(pod) > started for pod in revisions.pods(workload, snapshot))


def unproven(
    run: InterruptedRun, unhealthy: Collection[Ref], release_workloads: Sequence[Object]
) -> list[Change]:
    """Returns the run's writes that have not served. The others join the rollback state.

    `unhealthy` names the objects that are not healthy and have not served.
    """
    if not unhealthy and not run.is_partial:
        return []
    written = [c.after for c in run.changes if c.ref.group_kind in kinds.SERVING]
    served = [*run.superseded, *(obj for obj in written if Ref.of(obj) not in unhealthy)]
    everyone = {Ref.of(obj): obj for obj in (*release_workloads, *written)}
    if served:
        behind = {*unhealthy, *run.unwritten} - set(map(Ref.of, served))
        waiting = [obj for ref, obj in everyone.items() if ref in behind]
        doubtful = _used_with(waiting, run.changes) - _used_with(served, run.changes)
    else:
        # A new or fixed Service in front of healthy pods has served, even with no workload written.
        healthy = [obj for ref, obj in everyone.items() if ref not in unhealthy]
        routes = [change for change in run.changes if _is_new_route(change, healthy)]
        doubtful = {change.ref for change in run.changes} - _used_with(healthy, routes)
    # An unhealthy workload's old pods go on serving, so a Service that was fixed for them stays.
    earlier = [c.before for c in run.changes if c.before and c.ref.group_kind in kinds.SERVING]
    earlier += [obj for obj in release_workloads if Ref.of(obj) in run.unwritten]
    doubtful -= {c.ref for c in run.changes if not c.is_creation and _is_new_route(c, earlier)}
    return [c for c in run.changes if c.ref in unhealthy or c.ref in doubtful]


def _is_new_route(change: Change, running: Sequence[Object]) -> bool:
    if change.before is None or change.is_creation:
        return change.ref.group_kind not in kinds.CONFIG
    return any(_selects(change.after, w) and not _selects(change.before, w) for w in running)


def _used_with(running: Sequence[Object], changes: Sequence[Change]) -> set[Ref]:
    """Returns the changed objects that those workloads rely on.

    These are the objects that they name, the Services that select them, and the objects that name
    the workloads or those Services.
    """
    others = {c.ref: c.after for c in changes if c.ref.group_kind not in kinds.SERVING}
    services = {ref for ref, obj in others.items() if any(_selects(obj, w) for w in running)}
    targets = users.Index([*services, *map(Ref.of, running)])
    around = [obj for obj in others.values() if any(targets.uses(obj))]
    return services | set(map(Ref.of, around)) | users.Index(others).named_by([*running, *around])


def _selects(service: Object, workload: Object) -> bool:
    if objects.group_kind(service) != kinds.SERVICE:
        return False
    selector = objects.dig(service, "spec", "selector", default={}).items()
    labels = objects.labels(workloads.template(workload)).items()
    is_near = objects.namespace(service) == objects.namespace(workload)
    return is_near and bool(selector) and selector <= labels


def _is_superseded(writes: Sequence[Change], current: Object) -> bool:
    if objects.group_kind(current) not in kinds.SERVING or writes[-1].before is None:
        return False
    known = (obj for write in writes for obj in (write.before, write.after) if obj)
    return not any(revisions.is_same_template(current, obj) for obj in known)


def _is_missing(change: Change, current: Object) -> bool:
    if change.before is None or content.of(change.before) == content.of(change.after):
        return False
    return not rollback.reverting_patch(change.before, change.after, current)[0]


def _without(writes: Sequence[Change], current: Object) -> Object:
    """Returns the live object with those writes undone, and its earlier status and managers."""
    earlier, original = current, writes[0].before or current
    for write in reversed(writes):
        if write.before is not None:
            patch, _ = rollback.reverting_patch(write.before, write.after, earlier)
            # If a password was rotated between two writes, the rollback returns to the rotated one.
            is_secret = write.ref.group_kind == kinds.SECRET
            earlier = merge_patch.apply(earlier, patch if is_secret else _as_in(original, patch))
    metadata = {
        **earlier["metadata"],
        "generation": original["metadata"].get("generation"),
        "managedFields": fields.entries(original),
    }
    return {**earlier, "metadata": metadata, "status": original.get("status")}


def _as_in(original: Object, patch: Object) -> Object:
    """Returns the patch with each field's original value, not one set by hand in between."""
    return {
        key: _as_in(was, value) if isinstance(value, dict) and isinstance(was, dict) else was
        for key, value in patch.items()
        for was in [original.get(key)]
    }
