"""Renames field managers, so that a deploy of a Helm release sees Helm's fields as its own.

The rules in `changes/` know one manager as their own, and take over what that manager has written
with an update. So Helm 4's fields are simply theirs, and Helm 3's are converted.
"""

from collections.abc import Mapping

from rollsure.changes import content
from rollsure.changes.object_plan import CONFIG_DIGEST, RESTARTED_AT
from rollsure.changes.ownership import OWN_MARKS
from rollsure.cluster.protocol import FIELD_MANAGER, HELM_MANAGER, ApiError
from rollsure.core import objects
from rollsure.core.objects import Object, dig

_SEEN = {HELM_MANAGER: FIELD_MANAGER, FIELD_MANAGER: OWN_MARKS}
_STORED = {seen: stored for stored, seen in _SEEN.items()}
_ENTRIES = ("metadata", "managedFields")
_TEMPLATE_NOTES = ("spec", "template", "metadata", "annotations")
_MARKS = (RESTARTED_AT[-1], CONFIG_DIGEST[-1])


def as_seen(obj: Object) -> Object:
    return _renamed(obj, _SEEN)


def as_stored(patch: Object) -> Object:
    return _renamed(patch, _STORED)


def stored_name(manager: str) -> str:
    return _STORED.get(manager, manager)


def _renamed(obj: Object, names: Mapping[str, str]) -> Object:
    entries = dig(obj, *_ENTRIES, default=())
    if not any(entry.get("manager") in names for entry in entries):
        return obj
    renamed = [
        {**entry, "manager": names[entry["manager"]]} if entry.get("manager") in names else entry
        for entry in entries
    ]
    return content.with_value(obj, _ENTRIES, renamed)


def rename_in_conflicts(error: ApiError) -> None:
    """A conflict with either real manager is one with the deploy's own earlier writes."""
    error.causes = tuple(
        cause._replace(message=cause.message.replace(f'"{HELM_MANAGER}"', f'"{FIELD_MANAGER}"'))
        if cause.reason == "FieldManagerConflict"
        else cause
        for cause in error.causes
    )


def own_marks(sent: Object, written: Object) -> Object | None:
    """Returns a manifest of only rollsure's marks on the pod template, if any was sent.

    If `helm` alone owned them, Helm's next upgrade would remove them, and so restart the pods.
    """
    if not any(dig(sent, *_TEMPLATE_NOTES, key) for key in _MARKS):
        return None
    marks = {key: value for key in _MARKS if (value := dig(written, *_TEMPLATE_NOTES, key))}
    metadata = {
        "name": objects.name(written),
        "namespace": objects.namespace(written),
        "uid": objects.uid(written),
    }
    bare = {"apiVersion": written["apiVersion"], "kind": written["kind"], "metadata": metadata}
    return content.with_value(bare, _TEMPLATE_NOTES, marks)
