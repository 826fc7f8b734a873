"""Chooses the objects that `delete` and pruning look at, and the order in which they go.

`destruction.py` then decides whether each of them may be deleted.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from rollsure.changes import claims, content, fields, order, ownership, record
from rollsure.changes.destruction import Decision, RefusalKind
from rollsure.changes.kept import Kept
from rollsure.changes.ownership import Claim, Release
from rollsure.core import kinds, objects
from rollsure.core.objects import Object, Ref


def claim(live: Object, release: Release) -> Claim | None:
    """Returns the object's other owner.

    A deploy may share another release's Namespace, but a delete must not remove it. So here any
    other release counts as an owner.
    """
    owner = objects.labels(live).get(ownership.LABEL)
    is_shared = owner is not None and not release.holds(live)
    return ownership.claim(live, release) or (Claim(f"the release {owner}") if is_shared else None)


def shared(
    wanted: Sequence[Object],
    live: Mapping[Ref, Object],
    release: Release,
    on_record: Collection[str],
) -> set[Ref]:
    """Returns the objects of other releases that this one only uses. A delete skips them."""
    others = ownership.may_share(wanted, live, release)
    return {
        ref
        for obj in wanted
        if (ref := Ref.of(obj)) in others
        if record.object_key(ref) in on_record or content.is_part_of(obj, live[ref])
    }


def needing_consent(decision: Decision) -> list[Kept]:
    """Returns the objects that are deleted only if someone agrees to lose their data."""
    return [
        Kept(ref, refusal.reason)
        for ref, refusal in decision.refusals.items()
        if refusal.kind in (RefusalKind.UNRECORDED, RefusalKind.CLAIMS)
    ]


def leaving_claims(to_delete: Iterable[Object]) -> list[Ref]:
    """Returns the StatefulSets that leave claims behind, since no manifest names those."""
    return [
        Ref.of(obj)
        for obj in to_delete
        if objects.group_kind(obj) == kinds.STATEFUL_SET
        and objects.dig(obj, "spec", "volumeClaimTemplates")
        and not claims.are_deleted(obj, "whenDeleted")
    ]


def waves(wanted: Sequence[Object], to_delete: Sequence[Object]) -> list[list[Object]]:
    """Groups the objects for deletion, in the reverse of a deploy's order."""
    left = {Ref.of(obj): obj for obj in to_delete}
    return [
        part
        for wave in reversed(order.waves(wanted, is_install=True))
        for part in by_stage([left.pop(ref) for ref in wave.members if ref in left])
    ]


def by_stage(to_delete: Iterable[Object]) -> list[list[Object]]:
    """Groups objects by stage, last first. Custom resources go while their operator still runs."""
    found = defaultdict(list)
    for obj in to_delete:
        kind = objects.group_kind(obj)
        found[order.stage_of(kind), kinds.is_custom(kind)].append(obj)
    return [found[place] for place in sorted(found, reverse=True)]


def dropped(found: Iterable[Object], named: Collection[Ref], release: Release) -> list[Object]:
    """Returns the release's objects that the manifests no longer name.

    The release's label alone is no proof, since controllers copy labels to what they create. For
    a Helm release, the caller has that proof from an earlier manifest.
    """
    return [
        obj
        for obj in found
        if Ref.of(obj) not in named
        and release.holds(obj)
        and (release.is_helm or fields.is_applied_by_us(obj))
        and not ownership.claim(obj, release)
        and not objects.controller_uid(obj)
        and not objects.is_terminating(obj)
    ]
