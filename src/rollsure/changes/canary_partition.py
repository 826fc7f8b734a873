"""A StatefulSet's canary is its highest ordinals. A partition keeps the other pods as they are."""

from rollsure.changes import canary, content
from rollsure.changes.canary import TemplateChange
from rollsure.changes.object_plan import CHANGE_CAUSE
from rollsure.cluster.snapshot import Snapshot
from rollsure.core import merge_patch, objects, other_writers, workloads
from rollsure.core.objects import Object, dig
from rollsure.readiness import revisions, rollouts

ANNOTATION = "rollsure/canary-from"
"""It is there while a canary runs, and names the ControllerRevision of the other pods."""

_MARK = ("metadata", "annotations", ANNOTATION)
_PARTITION = ("spec", "updateStrategy", "rollingUpdate", "partition")


def has_canary(stateful_set: Object) -> bool:
    return ANNOTATION in objects.annotations(stateful_set)


def starting_patch(change: TemplateChange, current: Object, pods: int) -> Object:
    """Returns the merge patch that gives the new template to that many pods."""
    template = canary.pod_template(change, workloads.template(change.wanted))
    wanted = _with_template(current, template)
    wanted = content.with_value(wanted, _PARTITION, max(1, workloads.replicas(current) - pods))
    wanted = content.with_value(wanted, _MARK, dig(change.live, "status", "currentRevision"))
    # A ControllerRevision takes its change cause when it is made, and this one may be kept.
    wanted = content.with_value(wanted, CHANGE_CAUSE, dig(change.wanted, *CHANGE_CAUSE))
    return dict(merge_patch.between(current, wanted))


def rollout_patch(current: Object, wanted: Object) -> Object:
    """Returns the merge patch that gives the real template to all the pods."""
    rolling = _with_template(without_partition(current), workloads.template(wanted))
    return dict(merge_patch.between(current, rolling))


def without_partition(workload: Object) -> Object:
    """Returns the workload without the canary's partition, so that all its pods are replaced."""
    if not has_canary(workload):
        return workload
    return content.with_value(content.with_value(workload, _MARK, None), _PARTITION, None)


def current_revision(stateful_set: Object, snapshot: Snapshot) -> Object | None:
    name = dig(stateful_set, "status", "currentRevision")
    return next((r for r in revisions.of(stateful_set, snapshot) if objects.name(r) == name), None)


def ending_patch(current: Object, snapshot: Snapshot) -> Object | None:
    """Returns the merge patch that takes the canary back, or None if its revision is unknown.

    If someone has removed the partition since, the rollout is theirs, and only the mark goes.
    """
    wanted = content.with_value(current, _MARK, None)
    is_unmoved = dig(current, "status", "currentRevision") == dig(current, *_MARK)
    if is_unmoved and rollouts.partition(current):
        if (revision := current_revision(current, snapshot)) is None:
            return None
        template = content.with_value(revisions.stored_template(revision), ("$patch",), None)
        wanted = _with_template(without_partition(current), template)
    return dict(merge_patch.between(current, wanted))


def _with_template(current: Object, template: Object) -> Object:
    """What Reloader has written stays, as the old pods have yet to restart for it."""
    wanted = content.with_value(current, ("spec", "template"), template)
    return other_writers.with_values_of(current, wanted, other_writers.RELOADER.find(current))
