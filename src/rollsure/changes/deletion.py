"""What `delete` removes, what it must ask about, and in which order."""

from collections import defaultdict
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
    """What is deleted only with consent."""
    unmarked = [obj for obj in live if not kept.is_marked_keep(obj)]
    reasons = {Ref.of(obj): reason for obj in unmarked if (reason := _at_stake(obj))}
    reasons |= kept.keys_to_data(unmarked, map(Ref.of, unmarked))
    return [Kept(*item) for item in reasons.items()]


def _at_stake(obj: Object) -> str:
    return kept.reason(obj) if kept.setting(obj) == "false" else kept.data_at_stake(obj)


def divide(live: Sequence[Object], *, with_data: bool) -> tuple[list[Object], list[Kept]]:
    """Those to delete, and those to keep."""
    reasons = {Ref.of(obj): kept.MARKED_KEEP for obj in live if kept.is_marked_keep(obj)}
    if not with_data:
        reasons.update(holding_data(live))
    users = [obj for obj in live if Ref.of(obj) in reasons]
    reasons = kept.needed_by(users, map(Ref.of, live)) | reasons
    reasons = kept.holders(live, reasons) | reasons
    doomed = [obj for obj in live if Ref.of(obj) not in reasons]
    return doomed, [Kept(*item) for item in reasons.items()]


def leaving_claims(doomed: Iterable[Object]) -> list[Ref]:
    """The StatefulSets whose claims no manifest names, and so no delete removes."""
    return [
        Ref.of(obj)
        for obj in doomed
        if objects.group_kind(obj) == kinds.STATEFUL_SET
        and objects.dig(obj, "spec", "volumeClaimTemplates")
        and not kept.deletes_claims(obj, "whenDeleted")
    ]


def waves(wanted: Sequence[Object], doomed: Sequence[Object]) -> list[list[Object]]:
    """A deploy's order reversed."""
    by_ref = {Ref.of(obj): obj for obj in doomed}
    return [
        part
        for wave in reversed(order.waves(wanted, is_install=True))
        for part in by_stage([by_ref[ref] for ref in wave.members if ref in by_ref])
    ]


def by_stage(doomed: Iterable[Object]) -> list[list[Object]]:
    """Last stage first. Custom resources go while their operator is still there."""
    found = defaultdict(list)
    for obj in doomed:
        kind = objects.group_kind(obj)
        found[order.stage_of(kind), kinds.is_custom(kind)].append(obj)
    return [found[place] for place in sorted(found, reverse=True)]
