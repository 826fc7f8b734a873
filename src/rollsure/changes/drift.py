"""Hand edits that cannot stand beside the manifest, such as a probe's other handler.

They are other fields than the manifest's, so an apply sees no conflict: it keeps both, and the
result is invalid. For the manifest to win, they must first become ours to drop.
"""

import json
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from rollsure.changes import content, fields
from rollsure.changes.fields import Conflict
from rollsure.changes.record import Summary
from rollsure.cluster.protocol import FIELD_MANAGER
from rollsure.core import diff, kinds, objects, pods
from rollsure.core.objects import Object

_Keys = tuple[str, ...]

_HANDLERS = frozenset({*pods.PROBE_HANDLERS, "sleep"})
_HANDLED = ("livenessProbe", "readinessProbe", "startupProbe", "postStart", "preStop")
# Under each of these fields, those of which only one may be set.
_ONE_OF = {
    **dict.fromkeys(_HANDLED, _HANDLERS),
    "env": frozenset({"value", "valueFrom"}),
    "valueFrom": frozenset({"configMapKeyRef", "fieldRef", "resourceFieldRef", "secretKeyRef"}),
    "spec": frozenset({"minAvailable", "maxUnavailable"}),
}
_KEY_DEFAULTS = {"protocol": "TCP"}


def find(live: Object | None, wanted: Object) -> list[Conflict]:
    return [
        Conflict("".join(map(fields.path_step, keys)), fields.manager_of(entry))
        for entry in fields.entries(live)
        for keys in _of_entry(entry, live, wanted)
    ]


def taken(live: Object, wanted: Object, predecessors: Collection[str]) -> list[Object]:
    """managedFields with the predecessors' fields, and the clashing ones, made ours."""
    owners = []
    for entry in fields.entries(live):
        rest = entry.get("fieldsV1") or {}
        for keys in _of_entry(entry, live, wanted):
            ceded, rest = _split(rest, keys)
            owners.append(
                {**entry, "manager": FIELD_MANAGER, "operation": "Apply", "fieldsV1": ceded}
            )
        if rest:
            owners.append({**entry, "fieldsV1": rest})
    return fields.fold(
        content.with_value(live, ("metadata", "managedFields"), owners), predecessors
    )


def _of_entry(entry: Object, live: Object | None, wanted: Object) -> Iterator[_Keys]:
    # Nothing says which of a custom resource's fields exclude each other.
    if fields.is_by_hand(fields.manager_of(entry)) and not kinds.is_custom(
        objects.group_kind(wanted)
    ):
        yield from _walk(entry.get("fieldsV1") or {}, live, wanted, "")


def _walk(theirs: Object, live: Any, wanted: Any, field: str) -> Iterator[_Keys]:
    for key, inner in theirs.items():
        is_field = key.startswith("f:")
        now, then = _child(live, key), _child(wanted, key)
        if then is not None:
            below = _walk(inner, now, then, key[2:] if is_field else field)
            yield from ((key, *rest) for rest in below)
        elif now is not None and (
            _is_ruled_out(field, key[2:], now, wanted)
            if is_field
            else _is_namesake(field, now, live, wanted)
        ):
            yield (key,)


def _child(value: Any, key: str) -> Any:
    if key.startswith("f:") and isinstance(value, dict):
        return value.get(key[2:])
    if key.startswith("k:") and isinstance(value, list):
        identity = json.loads(key[2:]).items()
        items = (item for item in value if isinstance(item, dict))
        return next((item for item in items if identity <= (_KEY_DEFAULTS | item).items()), None)
    return None


def _is_ruled_out(field: str, name: str, value: Any, wanted: Any) -> bool:
    if not isinstance(wanted, dict):
        return False
    named = {key for key in wanted if wanted[key] is not None}
    if field in ("strategy", "updateStrategy"):
        return name == "type" and value != "RollingUpdate" and "rollingUpdate" in named
    # All that a volume has besides its name is its one source.
    group = {name, *named} - {"name"} if field == "volumes" else _ONE_OF.get(field, frozenset())
    return name in group and not named.isdisjoint(group)


def _is_namesake(field: str, port: Object, live: list[Object], wanted: Any) -> bool:
    """Ports are keyed by number, so a renumbered one is a second port with the same name."""
    if field != "ports" or not isinstance(wanted, list):
        return False
    # Whoever added a port to a Service had to name the first, and that name stays.
    given = {item.get("port"): item.get("name") for item in live if "port" in item}
    names = [
        item.get("name") or given.get(item.get("port")) or ""
        for item in wanted
        if isinstance(item, dict)
    ]
    name = port.get("name") or ""
    # A Service may leave a port unnamed only if it has no other.
    lacks_name = "port" in port and bool(names) and "" in (name, *names)
    return lacks_name or (bool(name) and name in names)


def _split(owned: Object, keys: _Keys) -> tuple[Object, Object]:
    """What is owned at that path, and all the rest."""
    key, rest = keys[0], dict(owned)
    part, left = _split(rest.pop(key), keys[1:]) if keys[1:] else (rest.pop(key), {})
    return {key: part}, {**rest, key: left} if left else rest


def added(live: Object, wanted: Object) -> set[str]:
    """The paths, outside metadata, that the one has and the live object lacks."""
    return {
        found.path
        for part in ("spec", "data")
        for found in diff.differences(live.get(part) or {}, wanted.get(part) or {}, f".{part}")
        if found.old is None
    }


def last_applied(past: Sequence[Summary]) -> Summary | None:
    """The deploy whose manifests the cluster should show, if that is known."""
    latest = next((item for item in reversed(past) if not item.was_undone), None)
    return latest if latest and latest.verdict == "ready" else None


def by_hand(recorded: Object, live: Object, expected: Object) -> list[Conflict]:
    """What the last deploy applied, the live object lacks, and this deploy will put back."""
    paths = added(live, recorded) & added(live, expected)
    return [Conflict(path, "") for path in sorted(paths)]
