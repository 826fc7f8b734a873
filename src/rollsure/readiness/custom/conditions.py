"""Signals from conditions, of either polarity, at the top of the status or nested in it."""

from collections.abc import Iterator
from typing import Any

from rollsure.core.objects import Object
from rollsure.readiness.custom import generations
from rollsure.readiness.custom.signals import Says, Signal
from rollsure.readiness.custom.vocabulary import Tone, tone, words
from rollsure.readiness.custom.wording import quote_condition, scalar

_SUMMARIES = frozenset({"ready", "available", "healthy", "succeeded", "complete", "completed"})
"""True, each of these speaks for the whole object."""
_ESSENTIAL = _SUMMARIES | {
    "accepted", "admitted", "applied", "programmed", "reconciled", "reconcilesuccess",
    "resolvedrefs", "synced", "uptodate", "valid",
}  # fmt: skip
"""False, each of these holds the object back whatever the others say."""
_ALWAYS_WORK = frozenset({"progressing", "reconciling"})
_ADVICE = frozenset({"deprecated", "deprecation", "upgradeable", "warning", "warnings"})
_OPTIONAL = ("disabled", "notenabled", "notrequired", "notneeded", "notapplicable", "asexpected",
             "notconfigured", "notrequested", "skipped")  # fmt: skip


def entries(value: Any) -> list[Object]:
    """The conditions in a list, or in a mapping by type: the newest of each type."""
    if isinstance(value, dict):
        by_type = [{"type": k, **v} for k, v in value.items() if isinstance(v, dict)]
        value = [value] if "type" in value else by_type
    grouped: dict[str, list[Object]] = {}
    for item in value if isinstance(value, list) else ():
        if isinstance(item, dict) and (type_ := scalar(item.get("type"))):
            grouped.setdefault(type_, []).append(item)
    return [generations.latest(group) for group in grouped.values()]


def read(obj: Object, found: list[Object], where: str = "") -> Iterator[Signal]:
    """`where` names the part of the status that holds the conditions; empty for the top."""
    current = [c for c in found if not generations.lag(obj, generations.of_condition(c))]
    caught_up = any(generations.of_condition(c) for c in current)
    for condition in found:
        text = (f"{where}: " if where else "") + quote_condition(condition)
        if lag := generations.lag(obj, generations.of_condition(condition)):
            # Beside current conditions, a minor one that lags is one that is written only once.
            if not caught_up or _name(condition) in _ESSENTIAL:
                yield Signal(Says.STALE, f"{text}, which {lag}")
        elif says := _judge(condition, current):
            yield Signal(_of_a_part(says) if where else says, text)


def _of_a_part(says: Says) -> Says:
    demoted = {Says.READY: Says.FINE, Says.TERMINAL: Says.FAULT, Says.SUSPENDED: Says.DOUBT}
    return demoted.get(says, says)


def _name(condition: Object) -> str:
    return "".join(words(scalar(condition["type"]).rpartition("/")[2]))


def _judge(condition: Object, others: list[Object]) -> Says | None:
    type_ = scalar(condition["type"]).rpartition("/")[2]
    if _ADVICE.intersection(words(type_)):
        return None
    # A condition with no status is one that applies by being there.
    status = scalar(condition.get("status", "True")).lower()
    if status == "true":
        return _when_true(condition, tone(type_), others)
    if status in ("false", "unknown", ""):
        return _when_not_true(condition, tone(type_), unknown=status != "false")
    return {Tone.GOOD: Says.FINE, Tone.BAD: Says.FAULT, Tone.BUSY: Says.WORKING}.get(tone(status))


def _when_true(condition: Object, polarity: Tone, others: list[Object]) -> Says | None:
    name, reason = _name(condition), tone(scalar(condition.get("reason")))
    match polarity:
        case Tone.BAD:
            return Says.TERMINAL if name == "stalled" else Says.FAULT
        case Tone.PAUSED:
            return Says.SUSPENDED
        case Tone.BUSY if name in _ALWAYS_WORK:
            # As on a Deployment, Progressing stays true once done, and the reason tells.
            return None if reason is Tone.GOOD else Says.WORKING
        case Tone.BUSY:
            return None if _outlived(condition, others) else Says.WORKING
        case Tone.GOOD:
            return Says.READY if name in _SUMMARIES else Says.FINE
    return None


def _outlived(condition: Object, others: list[Object]) -> bool:
    """Some controllers leave each stage true behind them, like a log."""
    began = generations.changed(condition)
    return bool(began) and any(
        _name(other) in _SUMMARIES
        and scalar(other.get("status")).lower() == "true"
        and generations.changed(other) > began
        for other in others
    )


def _when_not_true(condition: Object, polarity: Tone, *, unknown: bool) -> Says | None:
    name, reason = _name(condition), scalar(condition.get("reason"))
    if name in _ESSENTIAL:
        if tone(reason) is Tone.PAUSED:
            return Says.SUSPENDED
        return Says.WORKING if unknown or tone(reason) is Tone.BUSY else Says.FAULT
    if any(mark in "".join(words(reason)) for mark in _OPTIONAL):
        return None
    if polarity in (Tone.BAD, Tone.PAUSED):
        return None
    if tone(reason) is Tone.BAD and polarity is not Tone.BUSY:
        return Says.DOUBT
    return Says.DOUBT if polarity is Tone.GOOD else None
