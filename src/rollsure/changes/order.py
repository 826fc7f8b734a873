"""Sorts a release's objects into waves. The objects of one wave are applied at the same time."""

import graphlib
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from rollsure.changes import hooks
from rollsure.core import kinds, objects
from rollsure.core.errors import InputError
from rollsure.core.objects import GroupKind, Object, Ref
from rollsure.readiness import directives

DEPENDS_ON = "config.kubernetes.io/depends-on"


class Stage(IntEnum):
    FOUNDATION = 0
    PRE_HOOK = 1
    CONFIGURATION = 2
    REST = 3
    # A webhook that comes before its server would refuse the rest of its own release.
    WEBHOOK = 4
    POST_HOOK = 5


# These must exist when a pod is admitted or starts. A pod's Service variables are set then too.
_CONFIGURATION = kinds.CONFIG | {
    kinds.SERVICE_ACCOUNT,
    kinds.SERVICE,
    kinds.CLAIM,
    kinds.VOLUME,
    kinds.QUOTA,
    kinds.LIMIT_RANGE,
    ("networking.k8s.io", "NetworkPolicy"),
    ("networking.k8s.io", "IngressClass"),
}
_CONFIGURATION_GROUPS = tuple(
    f"{name}.k8s.io" for name in ("rbac.authorization", "scheduling", "storage", "node")
)


class Wave(NamedTuple):
    stage: Stage
    members: list[Ref]
    awaits: set[Ref]
    """The objects that must be ready before any member is applied."""


def stage_of(kind: GroupKind) -> Stage:
    if kind in (kinds.NAMESPACE, kinds.CRD):
        return Stage.FOUNDATION
    if kind in _CONFIGURATION or kind[0] in _CONFIGURATION_GROUPS:
        return Stage.CONFIGURATION
    return Stage.WEBHOOK if kind[1].endswith("WebhookConfiguration") else Stage.REST


def dependencies(obj: Object) -> list[Ref]:
    def parse(text: str) -> list[Ref]:
        return [_reference(part.strip(), obj) for part in text.split(",") if part.strip()]

    return directives.annotation(obj, parse, DEPENDS_ON) or []


def _reference(text: str, dependent: Object) -> Ref:
    match text.split("/"):
        case [group, "namespaces", namespace, kind, name] if namespace and kind and name:
            return Ref(group, kind, namespace, name)
        case [group, kind, name] if kind and name:
            return Ref(group, kind, "", name)
    example = f"batch/namespaces/{objects.namespace(dependent) or 'shop'}/Job/migrate"
    raise InputError(
        f"cannot read {text!r}",
        fix=f"Write GROUP/namespaces/NAMESPACE/KIND/NAME or GROUP/KIND/NAME, such as {example}.",
    )


def resolve(dependency: Ref, dependent: Ref, known: Collection[Ref]) -> Ref:
    """A dependency that names no namespace may mean the dependent's own."""
    beside = Ref(dependency.group, dependency.kind, dependent.namespace, dependency.name)
    return beside if not dependency.namespace and beside in known else dependency


def waves(wanted: Sequence[Object], *, is_install: bool) -> list[Wave]:
    by_ref = {Ref.of(obj): obj for obj in wanted}
    needs = {
        ref: {resolve(found, ref, by_ref) for found in dependencies(obj)}
        for ref, obj in by_ref.items()
    }
    places = _places(by_ref, needs, is_install)
    members = defaultdict(list)
    for ref in by_ref:
        members[places[ref]].append(ref)
    found: list[Wave] = []
    for place in sorted(members):
        stage = Stage(place[0])
        awaits = {need for ref in members[place] for need in needs[ref]}
        for earlier in found:
            is_barrier = earlier.stage in (Stage.FOUNDATION, Stage.PRE_HOOK)
            if is_barrier or stage is Stage.POST_HOOK:
                awaits.update(earlier.members)
        found.append(Wave(stage, members[place], awaits))
    return found


# A place is a stage, a hook weight, a turn among hooks of that weight, and a dependency depth.
_Place = tuple[int, int, tuple[int, str], int]


def _places(
    by_ref: Mapping[Ref, Object], needs: Mapping[Ref, set[Ref]], is_install: bool
) -> dict[Ref, _Place]:
    try:
        ordered = list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as error:
        cycle = " -> ".join(map(str, reversed(error.args[1])))
        raise InputError(
            f"{DEPENDS_ON} goes in a circle: {cycle}", fix="Remove one of those dependencies."
        ) from None
    places: dict[Ref, _Place] = {}
    for ref in filter(by_ref.__contains__, ordered):
        stage = stage_of(ref.group_kind)
        timing = hooks.timing(by_ref[ref], is_install=is_install)
        own: _Place = (stage, 0, (0, ""), 0)
        if timing != "main" and stage is not Stage.FOUNDATION:
            when = Stage.PRE_HOOK if timing == "pre" else Stage.POST_HOOK
            own = (when, hooks.weight(by_ref[ref]), (stage, objects.name(by_ref[ref])), 0)
        after = [places[need] for need in needs[ref] if need in places]
        places[ref] = max([own, *((*place[:3], place[3] + 1) for place in after)])
    return places
