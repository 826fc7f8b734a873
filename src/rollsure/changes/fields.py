"""Reads managedFields: which manager owns each field, and which fields a deploy may take over."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from rollsure.cluster.protocol import EDIT_MANAGER, FIELD_MANAGER, HELM_MANAGER, ApiError
from rollsure.core import field_paths, other_writers, workloads
from rollsure.core.objects import Object, dig, parse_time
from rollsure.core.redaction import LAST_APPLIED

_CLIENT_SIDE = "kubectl-client-side-apply"
# kubectl uses the manager name "kubectl" for server-side apply, and also for scale and undo. This
# name tells the first from the others.
_SERVER_SIDE = "kubectl-server-side-apply"
_STRING_DATA = "f:stringData"
_CHANGE_CAUSE = ".metadata.annotations.kubernetes.io/change-cause"
# These managers wrote a whole manifest, so the fields that only they own are not hand edits.
_CREATORS = ("kubectl-create", "before-first-apply")
_MANIFEST_WRITERS = (_CLIENT_SIDE, _SERVER_SIDE, "kubectl-replace", *_CREATORS)
# The tools with which a person edits an object. A manager is named after the client's user agent.
_HAND_TOOLS = frozenset(
    {
        "oc",
        "k9s",
        "mozilla",  # Any console that passes a browser's request on, such as OpenShift's.
        "googlecloudconsole",
        "dashboard",
        "node-fetch",  # Lens
        "freelens",
        "rancher",
        "agent",  # Rancher, on a cluster that it manages
        "before-first-apply",
    }
)
# `rollout undo` has no manager name of its own. With these tools, any other edit that can add to a
# pod template has one.
_UNDO_TOOLS = ("kubectl", "oc", "k9s")


class Conflict(NamedTuple):
    field: str
    manager: str

    @property
    def is_by_hand(self) -> bool:
        return is_by_hand(self.manager)

    @property
    def is_edit(self) -> bool:
        return is_editor(self.manager)

    def __str__(self) -> str:
        return f"{self.field} ({f'set by {self.manager}' if self.manager else 'removed'})"


def is_by_hand(manager: str) -> bool:
    return manager.startswith("kubectl") or manager.lower().removesuffix(".exe") in _HAND_TOOLS


def is_editor(manager: str) -> bool:
    """Returns True for a person's change to single fields, as opposed to a whole manifest."""
    return is_by_hand(manager) and manager not in _MANIFEST_WRITERS


def may_be_undo(manager: str) -> bool:
    return manager.removesuffix(".exe") in (*_UNDO_TOOLS, EDIT_MANAGER)


def conflicts(error: ApiError) -> list[Conflict]:
    def manager(message: str) -> str:
        name = found[1] if (found := re.search(r'"(.*?)"', message)) else ""
        # The server's message says "using" an API version only for an update.
        return _name(name, "Update" if " using " in message else "Apply")

    return [
        Conflict(cause.field, manager(cause.message))
        for cause in error.causes
        if cause.reason == "FieldManagerConflict"
    ]


def _name(manager: str, operation: str) -> str:
    return _SERVER_SIDE if (manager, operation) == ("kubectl", "Apply") else manager


def manager_of(entry: Object) -> str:
    return _name(entry.get("manager", ""), entry.get("operation", ""))


class SortedConflicts(NamedTuple):
    replaced_edits: list[Conflict]
    foreign: list[Conflict]
    is_autoscaled: bool


def sort_conflicts(
    found: Iterable[Conflict],
    predecessors: Collection[str],
    *,
    may_be_autoscaled: bool,
    live: Object | None = None,
) -> SortedConflicts:
    """Sorts conflicts into hand edits and other tools' fields. The rest are taken silently."""
    replaced_edits, foreign, is_autoscaled = [], [], False
    known = other_writers.find(live) if live else {}
    shared = {field_paths.text(place.field) for place, writer in known.items() if writer.gives_way}
    for item in found:
        if item.field == ".spec.replicas" and item.manager in other_writers.AUTOSCALERS:
            # If autoscalers could be listed and none targets it, the one that set this is gone.
            is_autoscaled = may_be_autoscaled
        elif item.is_by_hand:
            if item.field != _CHANGE_CAUSE and not is_restart(item.field):
                replaced_edits.append(item)
        elif item.manager not in (*predecessors, FIELD_MANAGER) and item.field not in shared:
            foreign.append(item)
    return SortedConflicts(replaced_edits, foreign, is_autoscaled)


def entries(obj: Object | None) -> list[Object]:
    return list(dig(obj, "metadata", "managedFields", default=()))


def _is_ours(entry: Object) -> bool:
    return (entry.get("manager"), entry.get("operation")) == (FIELD_MANAGER, "Apply")


def ours(obj: Object | None) -> Object:
    """Returns the set of fields that earlier deploys applied."""
    return next((entry.get("fieldsV1") or {} for entry in entries(obj) if _is_ours(entry)), {})


def drift(by_hand: Iterable[Conflict], live: Object | None) -> tuple[Conflict, ...]:
    """Returns the conflicts that are drift. Before the first deploy, only real edits are."""
    return tuple(item for item in by_hand if item.is_edit or ours(live))


def is_applied_by_us(obj: Object) -> bool:
    return not entries(obj) or any(map(_is_ours, entries(obj)))


def _owns(entry: Object, *path: str) -> bool:
    return dig(_as_stored(entry), *(f"f:{key}" for key in path)) is not None


def _as_stored(entry: Object) -> Object:
    """Returns the entry's fields, with a Secret's `stringData` as the `data` that it became.

    The server gives those keys no owner under `data`, so no later apply would remove them.
    """
    owned: Object = entry.get("fieldsV1") or {}
    if _STRING_DATA not in owned:
        return owned
    rest = {key: inner for key, inner in owned.items() if key != _STRING_DATA}
    return _union(rest, {"f:data": owned[_STRING_DATA]})


def _owners(live: Object, *path: str) -> set[str]:
    return {manager_of(entry) for entry in entries(live) if _owns(entry, *path)}


def managers(live: Object, *path: str) -> set[str]:
    """Returns the managers that own something under the path, except through a subresource."""
    return {manager_of(e) for e in entries(live) if _owns(e, *path) and not e.get("subresource")}


def is_from_manifest(live: Object, *path: str) -> bool:
    """Returns True if a manifest set the field, and not a hand edit or a controller."""
    appliers = {FIELD_MANAGER, HELM_MANAGER, *predecessors(live)}
    owners = _owners(live, *path)
    return not entries(live) or (bool(owners) and owners <= appliers)


def hand_editors(live: Object, *path: str) -> list[str]:
    """Returns the kubectl commands that own the field."""
    return sorted(filter(is_by_hand, _owners(live, *path)))


def would_drop(live: Object, *path: str, taken_over: Collection[str] = ()) -> bool:
    """Returns True if leaving the field out of an apply could remove it."""
    owners = [e for e in entries(live) if is_replaced(e, taken_over)]
    return not entries(live) or any(_owns(entry, *path) for entry in owners)


def predecessors(live: Object | None, adopted: Collection[str] = ()) -> frozenset[str]:
    """Returns the managers whose manifests this deploy replaces.

    The deploy takes over their fields, so that what they set and the new manifest lacks is removed.
    """
    replaced = {_CLIENT_SIDE, _SERVER_SIDE, FIELD_MANAGER, *adopted}
    if live is not None:
        # `kubectl create --save-config` writes this annotation too.
        replaced |= managers(live, "metadata", "annotations", LAST_APPLIED) & {*_MANIFEST_WRITERS}
        # Only on the first deploy: later, what that manifest added is part of what is serving.
        if workloads.is_lasting(live) and not ours(live):
            creators = map(manager_of, filter(is_creator, entries(live)))
            replaced |= set(filter(is_by_hand, creators)) - {"before-first-apply"}
    return frozenset(
        manager_of(entry)
        for entry in entries(live)
        if _is_managed_by(entry, replaced)
        if not _is_ours(entry) or _STRING_DATA in (entry.get("fieldsV1") or {})
    )


def _is_managed_by(entry: Object, names: Collection[str]) -> bool:
    return manager_of(entry) in names and not entry.get("subresource")


def is_replaced(entry: Object, taken_over: Collection[str]) -> bool:
    """Returns True if the entry is rollsure's, or that of a manager whose fields it takes over."""
    return _is_ours(entry) or _is_managed_by(entry, taken_over)


def is_creator(entry: Object) -> bool:
    """Returns True if the manager made the workload, rather than adding to it.

    It is known by fields that every such workload has, and that are seldom or never changed.
    """
    job = ("spec", "jobTemplate", "spec", "template", "spec", "restartPolicy")
    is_workload = _owns(entry, "spec", "selector") and _owns(entry, "spec", "template")
    return is_workload or (_owns(entry, *job) and _owns(entry, "spec", "concurrencyPolicy"))


def take_over(live: Object, names: Collection[str]) -> list[Object]:
    """Returns managedFields with rollsure as the owner of those managers' fields."""
    taken = [entry for entry in entries(live) if is_replaced(entry, names)]
    if not taken:
        return entries(live)
    first = next(filter(_is_ours, taken), taken[0])
    merged: Object = {}
    for entry in taken:
        merged = _union(merged, _as_stored(entry))
    mine = {**first, "manager": FIELD_MANAGER, "operation": "Apply", "fieldsV1": merged}
    return [mine, *(entry for entry in entries(live) if entry not in taken)]


def _union(left: Object, right: Object) -> Object:
    merged = dict(left)
    for key, inner in right.items():
        both = _union(left[key], inner) if key in left else inner
        # An empty set stands for the field itself. If the field has children, "." does.
        is_itself = key in left and bool(both) and not (left[key] and inner)
        merged[key] = {**both, ".": {}} if is_itself else both
    return merged


def as_before(before: Object, current: Object) -> list[Object]:
    """Returns the earlier managedFields, with the entries that others have added since."""
    # A rollback that was killed after its patch has left those fields with a manager of their own.
    owners = take_over(before, {FIELD_MANAGER}) if ours(before) else entries(before)
    earlier = [entry for entry in owners if not entry.get("subresource")]
    known = {FIELD_MANAGER, *(entry.get("manager") for entry in earlier)}
    return earlier + [
        entry
        for entry in entries(current)
        if entry.get("subresource") or entry.get("manager") not in known
    ]


def left_by_hand(obj: Object) -> list[Conflict]:
    """Returns what a person added to the pod template. No manifest names it, so it stays."""
    mine = dig(ours(obj), "f:spec", "f:template", default={})
    return [
        Conflict(f".spec.template{path}", entry["manager"])
        for entry in entries(obj)
        for path in _template_edits(entry, mine, obj)
    ]


def is_template_edited(obj: Object, since: float) -> bool:
    return any(
        parse_time(entry.get("time")) >= int(since) and _template_edits(entry, {}, obj)
        for entry in entries(obj)
    )


def set_by_hand_since(obj: Object, since: float) -> list[Conflict]:
    """Returns the fields that kubectl commands have changed or added since then."""
    return [
        Conflict(path, manager_of(entry))
        for entry in entries(obj)
        if is_by_hand(manager_of(entry)) and manager_of(entry) not in _CREATORS
        if parse_time(entry.get("time")) >= int(since)
        for path in _paths_not_in(entry.get("fieldsV1") or {}, ours(obj))
        if not _is_another_controllers(path, obj)
    ]


def _is_another_controllers(path: str, obj: Object) -> bool:
    """A script may do a controller's work through kubectl, as many do for a `caBundle`."""
    return any(path == field_paths.text(place.field) for place in other_writers.find(obj))


def is_restart(path: str) -> bool:
    """Returns True if the field's only purpose is to restart the pods."""
    return path.endswith(("restartedAt", "rollsure/config-digest", ".cattle.io/timestamp"))


def _template_edits(entry: Object, beyond: Object, obj: Object) -> list[str]:
    if not is_editor(manager_of(entry)):
        return []
    theirs = dig(entry, "fieldsV1", "f:spec", "f:template", default={})
    return [
        path
        for path in _paths_not_in(theirs, beyond)
        if not is_restart(path) and not _is_another_controllers(f".spec.template{path}", obj)
    ]


def _paths_not_in(theirs: Object, mine: Object | None) -> Iterator[str]:
    for key, inner in theirs.items():
        shared = None if mine is None else mine.get(key)
        if key == ".":
            continue
        if shared is None and (key.startswith("k:") or not inner.keys() - {"."}):
            yield field_paths.text((key,))
        else:
            yield from (field_paths.text((key,)) + rest for rest in _paths_not_in(inner, shared))
