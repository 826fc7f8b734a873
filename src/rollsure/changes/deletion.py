"""What `delete` removes, what it must ask about, and in which order."""

from collections.abc import Iterable, Sequence

from rollsure.changes import kept, order, ownership
from rollsure.changes.kept import Kept
from rollsure.changes.ownership import Claim, Release
from rollsure.core import kinds, objects
from rollsure.core.objects import Object, Ref


def claim(live: Object, release: Release) -> Claim | None:
    """A deploy may share another release's Namespace; a delete may not take it away."""
    owner = objects.labels(live).get(ownership.LABEL)
    is_shared = owner is not None and not release.holds(live)
    return ownership.claim(live, release) or (Claim(f"the release {owner}") if is_shared else None)


def holding_data(live: Iterable[Object]) -> list[Kept]:
    return [
        Kept(Ref.of(obj), reason)
        for obj in live
        if not kept.is_marked_keep(obj) and (reason := kept.data_at_stake(obj))
    ]


def divide(live: Sequence[Object], *, with_data: bool) -> tuple[list[Object], list[Kept]]:
    """Those to delete, and those to keep."""
    reasons = {Ref.of(obj): kept.MARKED_KEEP for obj in live if kept.is_marked_keep(obj)}
    if not with_data:
        reasons.update(holding_data(live))
        users = [obj for obj in live if Ref.of(obj) in reasons or kept.has_data(obj)]
        secrets = [Ref.of(obj) for obj in live if objects.group_kind(obj) == kinds.SECRET]
        reasons.update(kept.needed_by(users, secrets))
    # Whatever is kept would go with its namespace or its CRD.
    for obj in live:
        inside = (ref for ref in list(reasons) if _contains(obj, ref))
        if objects.group_kind(obj) in (kinds.NAMESPACE, kinds.CRD) and (ref := next(inside, None)):
            reasons.setdefault(Ref.of(obj), f"{ref} is kept, and would go with it")
    doomed = [obj for obj in live if Ref.of(obj) not in reasons]
    return doomed, [Kept(*item) for item in reasons.items()]


def _contains(obj: Object, ref: Ref) -> bool:
    if objects.group_kind(obj) == kinds.NAMESPACE:
        return ref.namespace == objects.name(obj)
    spec = obj.get("spec") or {}
    return ref.group_kind == (spec.get("group"), objects.dig(spec, "names", "kind"))


def waves(wanted: Sequence[Object], doomed: Sequence[Object]) -> list[list[Object]]:
    """A deploy's order reversed. Custom resources go while their operator is still there."""
    by_ref = {Ref.of(obj): obj for obj in doomed}
    found = []
    for wave in reversed(order.waves(wanted, is_install=True)):
        members = [ref for ref in wave.members if ref in by_ref]
        for is_custom in (True, False):
            found.append([by_ref[r] for r in members if kinds.is_custom(r.group_kind) == is_custom])
    return [wave for wave in found if wave]
