"""Whose objects `delete` may be given, and the order in which objects are deleted."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from rollsure.changes import claims, content, fields, order, ownership, record
from rollsure.changes.destruction import Decision, RefusalKind
from rollsure.changes.kept import Kept
from rollsure.changes.ownership import Claim, Release
from rollsure.core import kinds, objects
from rollsure.core.objects import Object, Ref


def claim(live: Object, release: Release) -> Claim | None:
    """A deploy may share another release's Namespace; a delete may not take it away."""
    owner = objects.labels(live).get(ownership.LABEL)
    is_shared = owner is not None and not release.holds(live)
    return ownership.claim(live, release) or (Claim(f"the release {owner}") if is_shared else None)


def shared(
    wanted: Sequence[Object],
    live: Mapping[Ref, Object],
    release: Release,
    on_record: Collection[str],
) -> set[Ref]:
    """The objects of other releases that this one only uses. A delete leaves them and goes on."""
    others = ownership.may_share(wanted, live, release)
    return {
        ref
        for obj in wanted
        if (ref := Ref.of(obj)) in others
        if record.object_key(ref) in on_record or content.is_part_of(obj, live[ref])
    }


def needing_consent(decision: Decision) -> list[Kept]:
    """What is deleted only if someone agrees to lose its data."""
    return [
        Kept(ref, refusal.reason)
        for ref, refusal in decision.refusals.items()
        if refusal.kind in (RefusalKind.UNRECORDED, RefusalKind.CLAIMS)
    ]


def leaving_claims(to_delete: Iterable[Object]) -> list[Ref]:
    """The StatefulSets whose claims no manifest names, and so no delete removes."""
    return [
        Ref.of(obj)
        for obj in to_delete
        if objects.group_kind(obj) == kinds.STATEFUL_SET
        and objects.dig(obj, "spec", "volumeClaimTemplates")
        and not claims.are_deleted(obj, "whenDeleted")
    ]


def waves(wanted: Sequence[Object], to_delete: Sequence[Object]) -> list[list[Object]]:
    """A deploy's order reversed."""
    by_ref = {Ref.of(obj): obj for obj in to_delete}
    return [
        part
        for wave in reversed(order.waves(wanted, is_install=True))
        for part in by_stage([by_ref[ref] for ref in wave.members if ref in by_ref])
    ]


def by_stage(to_delete: Iterable[Object]) -> list[list[Object]]:
    """Last stage first. Custom resources go while their operator is still there."""
    found = defaultdict(list)
    for obj in to_delete:
        kind = objects.group_kind(obj)
        found[order.stage_of(kind), kinds.is_custom(kind)].append(obj)
    return [found[place] for place in sorted(found, reverse=True)]


def dropped(found: Iterable[Object], named: Collection[Ref], release: Release) -> list[Object]:
    """Controllers copy labels onto what they make, so the label alone proves nothing."""
    return [
        obj
        for obj in found
        if Ref.of(obj) not in named
        and release.holds(obj)
        and fields.is_applied_by_us(obj)
        and not ownership.claim(obj, release)
        and not objects.controller_uid(obj)
        and not objects.is_terminating(obj)
    ]
