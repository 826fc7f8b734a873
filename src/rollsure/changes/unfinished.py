"""What a run that was killed, or left broken, has left in the cluster."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rollsure.changes import content, fields, restore
from rollsure.changes.ownership import Release
from rollsure.changes.restore import Change
from rollsure.core import kinds, objects
from rollsure.core.objects import Object, Ref
from rollsure.readiness import revisions


@dataclass(frozen=True, slots=True)
class Leftovers:
    changes: list[Change] = field(default_factory=list)
    """Those of its writes that the cluster still shows, each with the live object as `after`."""
    is_partial: bool = False
    """Some of its writes were never made, or have been undone."""
    unwritten: frozenset[Ref] = frozenset()
    """The objects whose last recorded write is one of those."""


def find(recorded: Sequence[Change], live: Mapping[Ref, Object], release: Release) -> Leftovers:
    """`recorded` is oldest first: an object has two changes where the run took over another's."""
    by_ref = defaultdict(list)
    for change in recorded:
        by_ref[change.ref].append(change)
    shown, unwritten, is_partial = [], set(), False
    for ref, hops in by_ref.items():
        first, current = hops[0], live.get(ref)
        if current is None or objects.is_terminating(current):
            is_partial |= ref.group_kind != kinds.JOB
        elif first.before is None or objects.uid(current) != objects.uid(first.before):
            if release.holds(current) and objects.created(current) >= int(first.at) - 1:
                shown.append(Change(first.before, current, first.at))
        elif _has_moved_on(hops, current):
            # Someone has rolled out something else, so the old way back leads nowhere known.
            return Leftovers()
        else:
            if _is_missing(hops[-1], current):
                unwritten.add(ref)
            earlier = _without(hops, current)
            if content.of(earlier) != content.of(current):
                shown.append(Change(earlier, current, first.at))
    return Leftovers(shown, is_partial or bool(unwritten), frozenset(unwritten))


def _has_moved_on(hops: Sequence[Change], current: Object) -> bool:
    if objects.group_kind(current) not in kinds.SERVING or hops[-1].before is None:
        return False
    known = [revisions.template(obj) for hop in hops for obj in (hop.before, hop.after) if obj]
    return revisions.template(current) not in known


def _is_missing(change: Change, current: Object) -> bool:
    if change.before is None or content.of(change.before) == content.of(change.after):
        return False
    return not restore.reverting_patch(change.before, change.after, current)[0]


def _without(hops: Sequence[Change], current: Object) -> Object:
    """The live object with those changes taken out, and the health and owners that it had."""
    earlier, original = current, hops[0].before or current
    for hop in reversed(hops):
        if hop.before is not None:
            patch, _ = restore.reverting_patch(hop.before, hop.after, earlier)
            earlier = restore.merged(earlier, patch)
    metadata = {
        **earlier["metadata"],
        "generation": original["metadata"].get("generation"),
        "managedFields": fields.entries(original),
    }
    return {**earlier, "metadata": metadata, "status": original.get("status")}
