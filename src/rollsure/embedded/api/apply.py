"""Apply, as a three-way merge. It changes no input, and a result may share parts with them."""

import json
from typing import Any

from rollsure.cluster.protocol import FIELD_MANAGER
from rollsure.core import merge_patch
from rollsure.core.objects import Object, annotations
from rollsure.core.redaction import LAST_APPLIED

# A deploy takes over the fields of these managers.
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
# Others add to these maps, so removing one from a manifest removes only the manifest's entries.
_SHARED = frozenset({"metadata", "labels", "annotations", "data", "binaryData", "spec"})


def three_way(live: Any, last: Any, wanted: Any, *, typed: bool, field: str = "") -> Any:
    """Sets what is wanted, and removes what was last applied and is no longer wanted.

    A value that someone has changed since then stays. Lists are merged by key only for built-in
    kinds, which are `typed`.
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
        while key in keyed:  # Validation deals with a duplicate.
            key += "+"
        keyed[key] = item
    return keyed


def last_applied(obj: Object) -> Object:
    """Returns what was last applied to a live object, as far as the object itself shows."""
    found: Object = {}
    entries = [one for one in obj["metadata"].get("managedFields") or () if "fieldsV1" in one]
    for entry in entries:
        if entry.get("manager") in _APPLIERS and not entry.get("subresource"):
            found = merge_patch.apply(found, entry["fieldsV1"])
    if found:
        return dict(_projected(obj, found))
    try:
        noted = json.loads(annotations(obj).get(LAST_APPLIED, "{}"))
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
