"""Who owns which fields, and whose a deploy may take."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from rollsure.cluster.errors import ApiError
from rollsure.cluster.protocol import FIELD_MANAGER
from rollsure.core.objects import Object, dig

_CLIENT_SIDE = "kubectl-client-side-apply"
_CHANGE_CAUSE = ".metadata.annotations.kubernetes.io/change-cause"
# These wrote a whole manifest, so the fields that only they own are not hand edits.
_WHOLE = (_CLIENT_SIDE, "kubectl-create", "kubectl-replace", "before-first-apply")


class Conflict(NamedTuple):
    field: str
    manager: str

    @property
    def is_by_hand(self) -> bool:
        return is_by_hand(self.manager)

    @property
    def is_edit(self) -> bool:
        return self.is_by_hand and self.manager not in _WHOLE

    def __str__(self) -> str:
        return f"{self.field} (set by {self.manager})"


def is_by_hand(manager: str) -> bool:
    return manager.startswith("kubectl") or manager in ("oc", "k9s", "before-first-apply")


def conflicts(error: ApiError) -> list[Conflict]:
    return [
        Conflict(cause.field, found[1] if (found := re.search(r'"(.*?)"', cause.message)) else "")
        for cause in error.causes
        if cause.reason == "FieldManagerConflict"
    ]


class Division(NamedTuple):
    hotfixes: list[Conflict]
    foreign: list[Conflict]
    is_autoscaled: bool


def divide(
    found: Iterable[Conflict], predecessors: Collection[str], *, may_be_autoscaled: bool
) -> Division:
    """What is in neither list is taken without a word."""
    hotfixes, foreign, is_autoscaled = [], [], False
    for item in found:
        if item.field == ".spec.replicas" and item.manager == "kube-controller-manager":
            # Where autoscalers were listed and none targets it, the one that set this is gone.
            is_autoscaled = may_be_autoscaled
        elif item.is_by_hand and item.field != _CHANGE_CAUSE:
            hotfixes.append(item)
        elif not item.is_by_hand and item.manager not in (*predecessors, FIELD_MANAGER):
            foreign.append(item)
    return Division(hotfixes, foreign, is_autoscaled)


def entries(obj: Object | None) -> list[Object]:
    return list(dig(obj, "metadata", "managedFields", default=()))


def _is_ours(entry: Object) -> bool:
    return (entry.get("manager"), entry.get("operation")) == (FIELD_MANAGER, "Apply")


def ours(obj: Object | None) -> Object:
    """The set of fields that earlier deploys applied."""
    return next((entry.get("fieldsV1") or {} for entry in entries(obj) if _is_ours(entry)), {})


def is_applied_by_us(obj: Object) -> bool:
    return not entries(obj) or any(map(_is_ours, entries(obj)))


def would_drop(live: Object, *path: str, folding: Collection[str] = ()) -> bool:
    """Whether leaving the field out of an apply could remove it."""
    owners = [e for e in entries(live) if _is_ours(e) or _is_folded(e, folding)]
    keys = [f"f:{key}" for key in path]
    return not entries(live) or any(dig(e, "fieldsV1", *keys) is not None for e in owners)


def predecessors(live: Object | None, adopted: Collection[str] = ()) -> frozenset[str]:
    """The managers whose manifests this one replaces: what they set and it does not, must go."""
    return frozenset(
        entry["manager"]
        for entry in entries(live)
        if not entry.get("subresource")
        and (
            entry.get("manager") in (_CLIENT_SIDE, *adopted)
            or (entry.get("manager"), entry.get("operation"))
            in (("kubectl", "Apply"), (FIELD_MANAGER, "Update"))
        )
    )


def _is_folded(entry: Object, managers: Collection[str]) -> bool:
    # Under the one name, kubectl applies manifests and also scales and undoes by hand.
    is_edit = entry.get("manager") == "kubectl" and entry.get("operation") == "Update"
    return entry.get("manager") in managers and not entry.get("subresource") and not is_edit


def fold(live: Object, managers: Collection[str]) -> list[Object]:
    """managedFields with those managers' fields made ours."""
    taken = [entry for entry in entries(live) if _is_ours(entry) or _is_folded(entry, managers)]
    if not taken:
        return entries(live)
    first = next(filter(_is_ours, taken), taken[0])
    merged: Object = {}
    for entry in taken:
        merged = _union(merged, entry.get("fieldsV1") or {})
    mine = {**first, "manager": FIELD_MANAGER, "operation": "Apply", "fieldsV1": merged}
    return [mine, *(entry for entry in entries(live) if entry not in taken)]


def _union(left: Object, right: Object) -> Object:
    merged = dict(left)
    for key, inner in right.items():
        both = _union(left[key], inner) if key in left else inner
        # An empty set means the field itself; beside children, "." says that.
        is_itself = key in left and bool(both) and not (left[key] and inner)
        merged[key] = {**both, ".": {}} if is_itself else both
    return merged


def as_before(before: Object, current: Object) -> list[Object]:
    """managedFields as they were, with what others have come to own since."""
    earlier = [entry for entry in entries(before) if not entry.get("subresource")]
    known = {FIELD_MANAGER, *(entry.get("manager") for entry in earlier)}
    return earlier + [
        entry
        for entry in entries(current)
        if entry.get("subresource") or entry.get("manager") not in known
    ]


def left_by_hand(obj: Object) -> list[Conflict]:
    """What a person added to the pod template, which no manifest names and so none removes."""
    mine = dig(ours(obj), "f:spec", "f:template", default={})
    return [
        Conflict(f".spec.template{path}", entry["manager"])
        for entry in entries(obj)
        if is_by_hand(entry.get("manager", "")) and entry["manager"] not in _WHOLE
        if entry.get("operation") == "Update"
        for path in _beyond(dig(entry, "fieldsV1", "f:spec", "f:template", default={}), mine)
        if "restartedAt" not in path
    ]


def _beyond(theirs: Object, mine: Object | None) -> Iterator[str]:
    for key, inner in theirs.items():
        shared = None if mine is None else mine.get(key)
        if key == ".":
            continue
        if shared is None and (key.startswith("k:") or not inner.keys() - {"."}):
            yield _step(key)
        else:
            yield from (f"{_step(key)}{rest}" for rest in _beyond(inner, shared))


def _step(key: str) -> str:
    if not key.startswith("k:"):
        return f".{key[2:]}"
    return f"[{','.join(f'{k}={json.dumps(v)}' for k, v in json.loads(key[2:]).items())}]"
