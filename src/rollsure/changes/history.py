"""Reading a release's past: what to keep of it, and where a rollback goes."""

from collections.abc import Iterable, Sequence

from rollsure.changes import hooks, kept
from rollsure.changes.record import Summary
from rollsure.core import words
from rollsure.core.errors import InputError
from rollsure.core.objects import Object

_KEEP = 10


def last_good(past: Sequence[Summary]) -> Summary | None:
    return next((item for item in reversed(past) if item.verdict == "ready"), None)


def numbers_to_keep(past: Sequence[Summary]) -> set[int]:
    """Ten failures in a row must not push out the last state that worked."""
    return {item.number for item in (*past[-_KEEP:], last_good(past)) if item}


def is_install(past: Sequence[Summary], live: Iterable[Object]) -> bool:
    """Whether Helm would call this an install. It stays one until it has succeeded."""
    if past:
        return last_good(past) is None and past[-1].is_install
    return all(hooks.is_hook(obj) or kept.reason(obj) for obj in live)


def rollback_target(
    past: Sequence[Summary], *, to: int | None, has_drifted: bool
) -> Summary | None:
    """None means the state from before the first of them. `past` is oldest first, and not empty."""
    by_number = {item.number: item for item in past}
    latest = past[-1]
    if to is not None:
        return _chosen(by_number, to)
    if latest.verdict != "ready" and latest.restores is not None:
        return by_number.get(latest.restores)
    if latest.verdict != "ready" or has_drifted:
        return last_good(past)
    # What someone has rolled back from was not good, whatever the gate said.
    bad = {latest.digest}
    for index, item in enumerate(past):
        if item.restores is not None and (left := last_good(past[:index])):
            bad |= {left.digest} - {item.digest}
    return last_good([item for item in past if item.digest not in bad and item.restores != 0])


def _chosen(by_number: dict[int, Summary], number: int) -> Summary:
    good = [n for n, item in by_number.items() if item.verdict == "ready" and item.restores != 0]
    fix = f"Choose one that was ready: {words.listing(good, most=_KEEP + 1) or 'there is none'}."
    if number not in by_number:
        raise InputError(f"the release has no deploy {number} on record", fix=fix)
    if number not in good:
        raise InputError(f"deploy {number} never became ready", fix=fix)
    return by_number[number]
