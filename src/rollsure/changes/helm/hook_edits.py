"""Works out what a chart's hooks have done to the release's other objects.

Some charts stop a workload for a migration, or delete an object, and rely on the upgrade or the
rollback to bring it back. Helm compares after those hooks. A deploy has planned before them.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from rollsure.changes import content, fields, hooks, kept, object_plan, ownership
from rollsure.changes.object_plan import Action, ObjectPlan
from rollsure.changes.ownership import Release
from rollsure.changes.rollback import Change
from rollsure.core import field_paths, kinds, merge_patch, objects, other_writers, workloads
from rollsure.core.field_paths import Path
from rollsure.core.objects import Object, dig
from rollsure.readiness import revisions

_REPLICAS = field_paths.of(*object_plan.REPLICAS)


def edited_paths(earlier: Object, now: Object) -> list[Path]:
    """Returns the chart's fields that have changed, with any scale-down or restart.

    A Secret's values may have been rotated, and a new pod template is someone else's deploy.
    """
    kind = objects.group_kind(now)
    if objects.uid(earlier) != objects.uid(now) or kind in (kinds.SECRET, kinds.JOB):
        return []
    theirs = {_REPLICAS, *(place.path for place in other_writers.find(earlier, now))}
    old, new = content.of(earlier), content.of(now)
    of_chart = ownership.helm_managers(earlier)
    found = [
        path
        for entry in fields.entries(earlier)
        if fields.manager_of(entry) in of_chart
        for path in _changed(entry.get("fieldsV1") or {}, (), old, new)
        if path not in theirs and not _has_owned_parts(now, path)
    ]
    if kind in kinds.SERVING:
        restarted = revisions.with_restart_of(now, earlier)
        if not revisions.is_same_template(restarted, now):
            return []
        if restarted is not earlier:
            found.append(field_paths.of(*revisions.RESTARTED_AT))
        # A scale-up may be an autoscaler's answer to load, which no rollback should take back.
        if kind != kinds.DAEMON_SET and workloads.replicas(now) < workloads.replicas(earlier):
            found.append(_REPLICAS)
    return found


def _changed(owned: Object, path: Path, old: object, new: object) -> Iterator[Path]:
    """An empty value is a placeholder, which a hook may be meant to fill."""
    if old in (new, None, ""):
        return
    if new is None or not owned:
        yield path
        return
    for step in owned:
        inner = (field_paths.child(value, step) for value in (old, new))
        yield from _changed(owned[step], (*path, step), *inner)


def _has_owned_parts(obj: Object, path: Path) -> bool:
    """A chart that gives an empty map owns the map, but not the keys that others put in it."""
    return any(dig(entry, "fieldsV1", *path) for entry in fields.entries(obj))


def _with_values_of(source: Object, obj: Object, paths: Iterable[Path]) -> Object:
    for path in paths:
        obj = field_paths.put(obj, path, field_paths.get(source, path))
    return obj


def as_change(
    known: Change | None, earlier: Object, now: Object, paths: list[Path], at: float
) -> Change:
    """Adds those edits, and nobody else's, to what the run is known to have changed."""
    if known:
        return replace(known, after=_with_values_of(now, known.after, paths))
    return Change(_with_state_of(earlier, _with_values_of(earlier, now, paths)), now, at)


def as_deletion(known: Change | None, earlier: Object, at: float) -> Change:
    return Change(known.before if known else earlier, earlier, at, is_deletion=True)


def may_be_made_again(deleted: Object) -> bool:
    """A Job would run again, and a claim or the like would come back without its data."""
    is_workload = objects.group_kind(deleted) in kinds.SERVING
    return is_workload or not (hooks.runs_once(deleted) or kept.data_at_stake(deleted))


def replanned(planned: ObjectPlan, now: Object | None, release: Release) -> ObjectPlan:
    """Returns the plan for an object that a hook has changed or deleted."""
    if now is not None:
        return replace(planned, live=now, action=Action.UPDATE)
    return ObjectPlan(planned.manifest, release.mark(planned.manifest.object), None, Action.CREATE)


def as_it_was(deleted: Object, expected: Object, created: Object) -> Object:
    """Returns the new object with the deleted one's values, for a rollback to patch it back to.

    Otherwise the rollback would take it for new, and delete what was serving. `expected` is the
    dry run of the update that had been planned.
    """
    undoing = merge_patch.between(content.of(expected), content.of(deleted))
    return _with_state_of(deleted, merge_patch.apply(created, undoing))


def _with_state_of(earlier: Object, obj: Object) -> Object:
    """From these, a rollback learns who owned each field, and how healthy the object was."""
    for path in (("metadata", "managedFields"), ("metadata", "generation"), ("status",)):
        obj = content.with_value(obj, path, dig(earlier, *path))
    return obj
