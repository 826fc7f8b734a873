"""Signals from replica counts and revisions, for kinds that run pods."""

import re
from collections.abc import Iterator

from rollsure.core.objects import Object, dig
from rollsure.readiness.custom.generations import whole_number
from rollsure.readiness.custom.signals import Says, Signal
from rollsure.readiness.custom.vocabulary import word_set, words

_UNITS = word_set("instances machines members nodes pods replica replicas size")
_FILLER = word_set("count num number of scheduled status")
_SERVING = ("ready", "available", "healthy", "updatedready", "updatedavailable")
_UPDATED = ("updated", "uptodate")
_ROLES = frozenset({*_SERVING, *_UPDATED, "desired", "expected", "total", "unavailable", ""})
_RATIO = re.compile(r"([0-9]{1,9}) ?/ ?([0-9]{1,9})")
_SHOULD_AGREE = (
    ("currentRevision", "updateRevision"),
    ("currentVersion", "desiredVersion"),
    ("currentVersion", "targetVersion"),
)


def read(status: Object, spec: Object, where: str = "") -> Iterator[Signal]:
    """`spec` is empty for a nested part of the status, which `where` names."""
    for says, text in (*_replicas(status, spec), *_ratios(status), *_revisions(status, spec)):
        yield Signal(says.in_passing(), f"{where}: {text}") if where else Signal(says, text)


def _replicas(status: Object, spec: Object) -> Iterator[tuple[Says, str]]:
    counts = _counts(status)
    if counts.get("unavailable", 0) > 0:
        yield Says.WORKING, f"{counts['unavailable']} unavailable"
    stated = counts.get("desired", counts.get("expected"))
    candidates = (stated, _asked_for(spec), counts.get("total"), counts.get(""))
    wanted = next((number for number in candidates if number is not None), None)
    if wanted is None:
        return
    held = _holds_pods_back(spec)
    serving = [role for role in _SERVING if role in counts]
    for role in serving:
        if not (held and role.startswith("updated")):
            text = f"{counts[role]} of {wanted} {role.replace('updated', 'updated and ')}"
            yield Says.WORKING if counts[role] < wanted else Says.FINE, text
    updated = next((counts[role] for role in _UPDATED if role in counts), None)
    # Zero is usually left out, so beside these counts, no count of ready pods means none.
    if wanted and not serving and (stated or updated):
        yield Says.DOUBT, f"0 of {wanted} ready"
    existing = max(wanted, counts.get("", 0))
    if updated is not None and updated < existing:
        text = f"{updated} of {existing} updated"
        if not held:
            yield Says.WORKING, text
        elif updated and all(counts[role] >= wanted for role in _SERVING[:3] if role in counts):
            yield Says.SUSPENDED, f"{text}: the update strategy holds the rest back"


def _ratios(status: Object) -> Iterator[tuple[Says, str]]:
    for key, value in status.items():
        if isinstance(value, str) and (ratio := _RATIO.fullmatch(value)) and _role(key) in _ROLES:
            yield Says.WORKING if int(ratio[1]) < int(ratio[2]) else Says.FINE, f"{key} is {value}"


def _revisions(status: Object, spec: Object) -> Iterator[tuple[Says, str]]:
    for current, wanted in () if _holds_pods_back(spec) else _SHOULD_AGREE:
        now, then = status.get(current), status.get(wanted)
        if now and then and isinstance(now, str) and isinstance(then, str) and now != then:
            yield Says.WORKING, f"{current} is {now}, {wanted} is {then}"


def _asked_for(spec: Object) -> int | None:
    """The spec's own count, or the sum over its `nodeSets`, `nodePools` or the like."""
    if (count := _counts(spec).get("")) is not None:
        return count
    for key, pools in spec.items():
        if isinstance(pools, list) and words(key)[-1:] in (("sets",), ("pools",)):
            sizes = [whole_number(dig(p, "count", default=dig(p, "replicas"))) for p in pools]
            if sizes and None not in sizes:
                return sum(filter(None, sizes))
    return None


def _counts(holder: Object) -> dict[str, int]:
    found: dict[str, int] = {}
    for key, value in holder.items():
        if (number := whole_number(value)) is not None and (role := _role(key)) in _ROLES:
            found.setdefault(role, number)
    return found


def _role(key: str) -> str:
    """`readyReplicas`, `numberReady` and `ready` are all "ready"; `replicas` is ""."""
    name = words(key)
    role = "".join(word for word in name if word not in _UNITS and word not in _FILLER)
    return role if role or not _UNITS.isdisjoint(name) else "other"


def _holds_pods_back(spec: Object) -> bool:
    """Whether the strategy leaves pods on the old revision on purpose."""
    strategy = dig(spec, "updateStrategy") or dig(spec, "strategy")
    partition = dig(strategy, "partition") or dig(strategy, "rollingUpdate", "partition")
    return dig(strategy, "type") == "OnDelete" or partition not in (None, 0, "0", "0%")
