"""Chooses the release that some manifests belong to. They never join a release by chance."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import astuple

from rollsure.changes import ownership
from rollsure.changes.ownership import Release
from rollsure.core import kinds, objects, workloads
from rollsure.core.errors import OwnedElsewhereError
from rollsure.core.objects import Object, Ref

_HOLD_OTHERS = (kinds.NAMESPACE, kinds.CRD)


def named(name: str, wanted: Sequence[Object], live: Iterable[Object], namespace: str) -> Release:
    """Returns the release that --release names. Its live objects show its namespace."""
    marks = _marks(wanted, live, namespace, name)
    first = Ref.of(_first(wanted))
    found = marks.get(first) or min(marks.values(), key=astuple, default=None)
    if found and (found.namespace == namespace or first in marks):
        return found
    return Release(name, _home(wanted, namespace))


def joined(wanted: Sequence[Object], live: Iterable[Object], namespace: str) -> Release | None:
    """Returns the release whose label the manifests' live workloads carry.

    Manifests with no workload are part of a release if it holds every one of their objects.
    """
    marks = _marks(wanted, live, namespace)
    if running := [obj for obj in wanted if workloads.is_lasting(obj)]:
        # If there are several releases, the objects of the others are later shared or refused.
        carried = [marks[ref] for ref in map(Ref.of, sorted(running, key=_rank)) if ref in marks]
        names = {_as_name(objects.name(obj)) for obj in running}
        return min(carried, key=lambda release: release.name not in names, default=None)
    owners = {marks.get(Ref.of(obj)) for obj in _identifying(wanted)}
    return owners.pop() if len(owners) == 1 else None


def is_decided_by_workloads(
    name: str | None, wanted: Sequence[Object], live_workloads: Iterable[Object], namespace: str
) -> bool:
    """Returns True if no other live object could change the answer of `named` or `joined`."""
    marks = _marks(wanted, live_workloads, namespace, name)
    if name is not None:
        return Ref.of(_first(wanted)) in marks
    return any(Ref.of(obj) in marks for obj in wanted if workloads.is_lasting(obj))


def candidates(wanted: Sequence[Object], live: Iterable[Object], namespace: str) -> list[Release]:
    """Returns the releases whose records to read when `joined` finds none."""
    marked = sorted(set(_marks(wanted, live, namespace).values()), key=astuple)
    return list(dict.fromkeys([*_new_names(wanted, namespace), *marked]))


def choose(
    wanted: Sequence[Object],
    live: Iterable[Object],
    namespace: str,
    recorded: Mapping[Release, Sequence[Object]],
) -> Release:
    """Returns the candidate that the manifests belong to, or else a new release.

    `recorded` has the manifests on record for each of the `candidates` that exists.
    """
    names = _new_names(wanted, namespace)
    for release, manifests in recorded.items():
        if _is_same_release(wanted, manifests, has_its_name=release in names):
            return release
    is_name_in_use = names[0] in recorded and names[0] in _marks(wanted, live, namespace).values()
    free = next((release for release in names if release not in recorded), None)
    if free is None or is_name_in_use:
        name = names[0].name
        raise OwnedElsewhereError(
            f"there is already a release {name}, and it has other objects than these manifests",
            fix=f"If they are that release's, add --release {name}. Otherwise give another name.",
        )
    return free


def default(wanted: Sequence[Object], namespace: str) -> Release:
    """Returns a release named after the alphabetically first workload, or else object."""
    return Release(_as_name(objects.name(_first(wanted))), _home(wanted, namespace))


def _new_names(wanted: Sequence[Object], namespace: str) -> list[Release]:
    """Returns the default name, and a second one with the kind added in case that is taken."""
    first = default(wanted, namespace)
    kind = _first(wanted)["kind"][:30]
    return [first, Release(_as_name(f"{first.name[: 62 - len(kind)]}-{kind}"), first.namespace)]


def _is_same_release(
    wanted: Sequence[Object], recorded: Sequence[Object], *, has_its_name: bool
) -> bool:
    ours, theirs = (set(map(Ref.of, _identifying(found))) for found in (wanted, recorded))
    running = {Ref.of(obj) for obj in wanted if workloads.is_lasting(obj)}
    if running & theirs:
        return True
    if any(map(workloads.is_lasting, recorded)):
        return not running and ours <= theirs
    # A release with no workload is known by its objects, to which the manifests may have added.
    is_next_version = set(map(_unversioned, ours)) <= set(map(_unversioned, theirs))
    if not running and ours & theirs and is_next_version:
        return True
    # Manifests that add a workload to those objects are a new release, unless the name matches.
    return theirs <= ours and (has_its_name or not running)


def _unversioned(ref: Ref) -> tuple[str, str, str]:
    """Jobs and generated ConfigMaps get a new number or hash at the end of their name."""
    return ref.kind, ref.namespace, re.sub(r"-[^-]*\d[^-]*$", "", ref.name)


def replaced_workloads(wanted: Sequence[Object], recorded: Sequence[Object]) -> list[Ref]:
    """Returns the release's workloads that the manifests lack, if they have others instead."""
    ours, theirs = (set(map(Ref.of, filter(workloads.is_lasting, o))) for o in (wanted, recorded))
    return sorted(theirs - ours) if ours - theirs else []


def _marks(
    wanted: Sequence[Object], live: Iterable[Object], namespace: str, name: str | None = None
) -> dict[Ref, Release]:
    identifying = set(map(Ref.of, _identifying(wanted)))
    used = {objects.namespace(obj) for obj in wanted} - {""}
    return {
        ref: Release(found.name, found.namespace or namespace)
        for obj in live
        if (ref := Ref.of(obj)) in identifying
        and (found := ownership.release_of(obj))
        and name in (None, found.name)
        # A cluster-wide object may belong to a release of the same name in another namespace.
        and (ref.namespace or found.namespace in (*used, namespace, "") or not (used or name))
    }


def _identifying(found: Collection[Object]) -> Collection[Object]:
    """Leaves out Namespaces and CRDs, which many releases share, unless there is nothing else."""
    return [obj for obj in found if objects.group_kind(obj) not in _HOLD_OTHERS] or found


def _first(wanted: Sequence[Object]) -> Object:
    return min(wanted, key=_rank)


def _rank(obj: Object) -> tuple[bool, bool, bool, str, str]:
    return (
        objects.group_kind(obj) not in kinds.SERVING,
        not workloads.template(obj),
        not objects.namespace(obj),
        objects.name(obj),
        objects.namespace(obj),
    )


def _home(wanted: Sequence[Object], namespace: str) -> str:
    used = {objects.namespace(obj) for obj in wanted} - {""}
    if namespace in used or not used:
        return namespace
    return objects.namespace(_first(wanted)) or min(used)


def _as_name(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:63].strip("-") or "release"
