"""Works out what a chart's hooks have done to the release's other objects.

Some charts stop a workload for a migration, or delete an object, and rely on the upgrade to bring
it back. Helm compares after those hooks. A deploy has planned before them, so it must catch up.
"""

from collections.abc import Iterator
from dataclasses import replace

from rollsure.changes import content, object_plan
from rollsure.changes.object_plan import Action, ObjectPlan
from rollsure.changes.ownership import Release
from rollsure.changes.rollback import Change
from rollsure.core import kinds, merge_patch, objects, other_writers
from rollsure.core.objects import Object, dig
from rollsure.readiness import revisions


def without_edits(planned: ObjectPlan, now: Object) -> Object | None:
    """Returns the object with the manifest's single values as they were, if any has changed.

    A Secret's values may have been rotated, and a new pod template is someone else's deploy.
    """
    live, kind = planned.live, planned.ref.group_kind
    if live is None or objects.uid(live) != objects.uid(now):
        return None
    if kind == kinds.SECRET or object_plan.runs_once(now):
        return None
    if kind in kinds.SERVING and not revisions.is_same_template(live, now):
        return None
    theirs = {place.path for place in other_writers.find(live, now)}
    theirs |= {object_plan.REPLICAS} if planned.leaves_replicas else set()
    before = now
    for path in _single_values(content.of(planned.body), ()):
        if path not in theirs and dig(live, *path) != dig(now, *path):
            before = content.with_value(before, path, dig(live, *path))
    return None if before is now else _with_state_of(live, before)


def _single_values(value: object, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """An empty value is a placeholder, which a hook may be meant to fill."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _single_values(inner, (*path, key))
    elif isinstance(value, str | int | float) and value != "":
        yield path


def as_creation(planned: ObjectPlan, release: Release) -> ObjectPlan:
    """Returns the plan for an object that has been deleted since it was planned."""
    return ObjectPlan(planned.manifest, release.mark(planned.manifest.object), None, Action.CREATE)


def as_update(planned: ObjectPlan, now: Object) -> ObjectPlan:
    return replace(planned, live=now, action=Action.UPDATE)


def as_it_was(deletion: Change, created: Object) -> Object | None:
    """Returns the new object with the deleted one's values, for a rollback to patch it back to.

    Otherwise the rollback would take it for new, and delete what was serving.
    """
    if deletion.before is None:
        return None
    undoing = merge_patch.between(content.of(deletion.after), content.of(deletion.before))
    return _with_state_of(deletion.before, merge_patch.apply(created, undoing))


def _with_state_of(earlier: Object, obj: Object) -> Object:
    """From these, a rollback learns who owned each field, and how healthy the object was."""
    for path in (("metadata", "managedFields"), ("metadata", "generation"), ("status",)):
        obj = content.with_value(obj, path, dig(earlier, *path))
    return obj
