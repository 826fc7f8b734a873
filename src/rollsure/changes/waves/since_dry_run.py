"""Reads one target's records, to tell what others have done there since its dry run.

`checked` is the last record that the dry run found, or None if it found none.
"""

from collections.abc import Iterable, Sequence

from rollsure.changes import history
from rollsure.changes.record import Summary


def other_version(
    past: Sequence[Summary], checked: Summary | None, digest: str, earlier: Iterable[Summary]
) -> Summary | None:
    """Returns the record of what someone else has put on the target.

    That does not count if it has this `digest` too, if it is what the target had then, or if it is
    a part of the same command in waves as one of the `earlier` records.
    """
    since = [item for item in past if checked is None or item.number > checked.number]
    if not since:
        return None
    allowed = {digest}
    # If this version has passed there meanwhile, someone went back from it on purpose.
    has_passed = any((item.digest, item.verdict) == (digest, "ready") for item in since)
    if checked and checked.verdict == "ready" and not has_passed:
        allowed.add(checked.digest)
    # A resumed run has its first try's ID, but has found other numbers.
    commands = {(item.wave_run, item.wave_targets) for item in earlier if item.wave_run}
    live = (item for item in reversed(history.on_show(past)) if item in since)
    others = (item for item in live if (item.wave_run, item.wave_targets) not in commands)
    return next((item for item in others if item.digest not in allowed), None)


def was_deleted(past: Sequence[Summary], checked: Summary | None) -> bool:
    """A release that is installed again counts from 1, and an old record may have aged out."""
    if checked is None:
        return False
    if same := next((item for item in past if item.number == checked.number), None):
        return same.started != checked.started
    return all(item.number < checked.number for item in past)
