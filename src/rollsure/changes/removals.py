"""Fields that someone removed by hand. They have no owner, so only the record can tell of them."""

from collections.abc import Sequence

from rollsure.changes.fields import Conflict
from rollsure.changes.record import Summary
from rollsure.core import diff
from rollsure.core.objects import Object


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
