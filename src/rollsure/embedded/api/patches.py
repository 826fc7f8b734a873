"""The four ways to change an object. Pure: results share what they can with their inputs."""

import json
from collections.abc import Sequence
from typing import Any

from rollsure.cluster.protocol import FIELD_MANAGER, ApiError
from rollsure.core.objects import Object, annotations

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# The managers whose fields a deploy takes over.
_APPLIERS = frozenset(
    {FIELD_MANAGER, "kubectl", "kubectl-client-side-apply", "kubectl-create", "helm"}
    | {"argocd-controller", "helm-controller", "kustomize-controller"}
)
_MERGE_KEYS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(
        ("containers", "initContainers", "env", "volumes", "imagePullSecrets", "secrets"), ("name",)
    ),
    "hostAliases": ("ip",),
    "ownerReferences": ("uid",),
    "ports": ("containerPort", "port", "protocol"),
    "volumeDevices": ("devicePath",),
    "volumeMounts": ("mountPath",),
}
_ATOMIC = frozenset({"selector", "nodeSelector"})
# Maps that others add to, so dropping one from a manifest drops only the manifest's entries.
_SHARED = frozenset({"metadata", "labels", "annotations", "data", "binaryData", "spec"})


def merge(live: Any, patch: Any) -> Any:
    """RFC 7386."""
    if not isinstance(patch, dict):
        return patch
    merged = dict(live) if isinstance(live, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = merge(merged.get(key), value)
    return merged


def strategic(live: Any, patch: Any, field: str = "") -> Any:
    """A merge patch that merges lists by key, with `$patch` and `$retainKeys`."""
    if _is_keyed(field, patch):
        return _strategic_list(live if _is_keyed(field, live) else [], patch, field)
    if not isinstance(patch, dict):
        return patch
    merged = dict(live) if isinstance(live, dict) and patch.get("$patch") != "replace" else {}
    for key, value in patch.items():
        if value is None or (isinstance(value, dict) and value.get("$patch") == "delete"):
            merged.pop(key, None)
        elif not key.startswith("$"):
            merged[key] = strategic(merged.get(key), value, key)
    return {key: value for key, value in merged.items() if key in patch.get("$retainKeys", merged)}


def _strategic_list(live: list[Object], patch: list[Object], field: str) -> list[Object]:
    if {"$patch": "replace"} in patch:
        return [item for item in patch if "$patch" not in item]
    merged = _by_key(field, live)
    added = []
    for key, item in _by_key(field, patch).items():
        if item.get("$patch") == "delete":
            merged.pop(key, None)
        elif key in merged:
            merged[key] = strategic(merged[key], item)
        else:
            added.append(strategic(None, item))
    return [*added, *merged.values()]


def three_way(live: Any, last: Any, wanted: Any, *, typed: bool, field: str = "") -> Any:
    """Apply: sets what is wanted, and drops what was last applied and no longer is.

    A value that someone has changed since is theirs, and stays. Only `typed`, built-in kinds merge
    lists by key.
    """
    if field == "finalizers" and isinstance(live, list) and isinstance(wanted, list):
        return [*wanted, *(one for one in live if one not in wanted and one not in (last or ()))]
    if typed and _is_keyed(field, wanted) and _is_keyed(field, live):
        had = _by_key(field, last if _is_keyed(field, last) else [])
        has, wants = _by_key(field, live), _by_key(field, wanted)
        items = [three_way(has.get(k), had.get(k), one, typed=True) for k, one in wants.items()]
        return items + [one for k, one in has.items() if k not in wants and k not in had]
    if not (isinstance(wanted, dict) and isinstance(live, dict)) or (typed and field in _ATOMIC):
        return wanted
    last = last if isinstance(last, dict) else {}
    merged = dict(live)
    for key in last.keys() & live.keys() - wanted.keys():
        if key in _SHARED or key == "finalizers" or (typed and key in _MERGE_KEYS):
            nothing: Any = [] if isinstance(live[key], list) else {}
            merged[key] = three_way(live[key], last[key], nothing, typed=typed, field=key)
            if not merged[key]:
                del merged[key]
        elif isinstance(live[key], dict | list) or live[key] == last[key]:
            del merged[key]
    for key, value in wanted.items():
        merged[key] = three_way(live.get(key), last.get(key), value, typed=typed, field=key)
    return merged


def _is_keyed(field: str, value: Any) -> bool:
    is_list = field in _MERGE_KEYS and isinstance(value, list)
    return is_list and all(isinstance(item, dict) for item in value)


def _by_key(field: str, items: list[Object]) -> dict[str, Object]:
    keyed: dict[str, Object] = {}
    for item in items:
        key = repr([item.get(k, "TCP" if k == "protocol" else None) for k in _MERGE_KEYS[field]])
        while key in keyed:  # a duplicate is for validation to judge
            key += "+"
        keyed[key] = item
    return keyed


def last_applied(obj: Object) -> Object:
    """What a live object's manifest last held, as far as the object itself tells."""
    found: Object = {}
    entries = [one for one in obj["metadata"].get("managedFields") or () if "fieldsV1" in one]
    for entry in entries:
        if entry.get("manager") in _APPLIERS and not entry.get("subresource"):
            found = merge(found, entry["fieldsV1"])
    if found:
        return dict(_projected(obj, found))
    try:
        noted = json.loads(annotations(obj).get(_LAST_APPLIED, "{}"))
    except ValueError:
        return {}
    return noted if isinstance(noted, dict) else {}


def _projected(value: Any, fields: Object) -> Any:
    if isinstance(value, dict) and fields:
        return {k: _projected(v, fields[f"f:{k}"]) for k, v in value.items() if f"f:{k}" in fields}
    if not (isinstance(value, list) and fields):
        return value
    items = []
    for name, inner in fields.items():
        key = json.loads(name[2:]) if name[:2] in ("k:", "v:") else None
        for item in value:
            if isinstance(key, dict) and isinstance(item, dict) and key.items() <= item.items():
                items.append({**_projected(item, inner), **key})
            elif item == key:
                items.append(item)
    return items


def json_patch(live: Object, operations: Sequence[Object]) -> Any:
    """RFC 6902."""
    document: Any = live
    try:
        for operation in operations:
            document = _operate(document, operation)
    except (LookupError, TypeError, ValueError, AttributeError):
        message = "the server rejected our request due to an error in our request"
        raise ApiError(422, "Invalid", message) from None
    return document


def _operate(document: Any, operation: Object) -> Any:
    verb, path = operation["op"], _pointer(operation["path"])
    if verb == "test":
        holder = _read(document, path[:-1])
        found = holder.get(path[-1]) if isinstance(holder, dict) else _read(document, path)
        if found != operation["value"]:
            raise ValueError(path)
        return document
    if verb in ("copy", "move"):
        source = _pointer(operation["from"])
        value = _read(document, source)
        if verb == "move":
            document = _edited(document, source, "remove", None)
        return _edited(document, path, "add", value)
    if verb not in ("add", "replace", "remove"):
        raise ValueError(verb)
    return _edited(document, path, verb, None if verb == "remove" else operation["value"])


def _pointer(text: str) -> list[str]:
    return [part.replace("~1", "/").replace("~0", "~") for part in text.split("/")[1:]]


def _read(value: Any, path: list[str]) -> Any:
    for step in path:
        value = value[int(step) if isinstance(value, list) else step]
    return value


def _edited(holder: Any, path: list[str], verb: str, value: Any) -> Any:
    if not path:
        return value
    copy = holder.copy()
    step: Any = path[0]
    if isinstance(copy, list):
        step = len(copy) if step == "-" else int(step)
        if step > len(copy):
            raise IndexError(step)
    if path[1:]:
        copy[step] = _edited(copy[step], path[1:], verb, value)
    elif verb == "remove":
        del copy[step]
    elif verb == "add" and isinstance(copy, list):
        copy.insert(step, value)
    else:  # the server lets `replace` set a key that is absent
        copy[step] = value
    return copy
