"""The rule for a kind that has none of its own: gather what the status says, and weigh it."""

from collections.abc import Iterator
from typing import Any

from rollsure.core.objects import Object, dig
from rollsure.readiness.custom import attachments, conditions, counts, fields
from rollsure.readiness.custom.signals import Says, Signal
from rollsure.readiness.custom.vocabulary import Tone, tone, word_set, words
from rollsure.readiness.custom.wording import one_line, quote, scalar
from rollsure.readiness.status import State, Status

_STATES = {
    Says.TERMINAL: State.FAILED,
    Says.SUSPENDED: State.SUSPENDED,
    Says.READY: State.READY,
    Says.FINE: State.READY,
}
_DEPTH = 4
_EVIDENCE = 8
_NOT_NOW = word_set("""
    annotations desired events histories history labels metadata old prev previous recent spec
    target template
""")
"""Words in the keys of parts that record the past, or echo what was asked for."""
_ASIDE = word_set("backup backups last provider")
"""Words in the keys of parts that tell of upkeep, or mirror another system."""
_ONE_OFF = word_set("""
    analysis backup build evaluation execution experiment job migration restore run scan snapshot
    task test workflow
""")
"""Kinds whose names end in these run to completion, so Running is not yet ready."""
_LASTING = word_set("cron periodic scaled schedule scheduled session stream streaming")
_PAUSE_FIELDS = tuple(
    (*parent, flag)
    for parent in (
        (),
        ("runPolicy",),
        ("strategy",),
        ("updateStrategy",),
        ("updateStrategy", "rollingUpdate"),
    )
    for flag in ("suspend", "suspended", "paused", "pause")
)
_PAUSE_ANNOTATIONS = word_set("paused pause-reconciliation reconcile-paused")


def judge(obj: Object) -> Status:
    signals = sorted(_read(obj), key=lambda signal: signal.says.value)
    if not signals:
        return _without_signals(obj)
    state = _STATES.get(signals[0].says, State.PROGRESSING)
    ready = state is State.READY
    agreeing = (s.text for s in signals if (s.says in (Says.READY, Says.FINE)) == ready)
    evidence = tuple(dict.fromkeys(agreeing))[:_EVIDENCE]
    doubt = next((s.text for s in signals if ready and s.says is Says.DOUBT), "")
    return Status(state, one_line(signals[0].text), evidence, note=one_line(doubt))


def suspension(obj: Object) -> str:
    """What in the object itself tells its controller to leave it alone; empty if nothing does."""
    for path in _PAUSE_FIELDS:
        if dig(obj, "spec", *path) is True:
            return f"spec.{'.'.join(path)} is true"
    notes = dig(obj, "metadata", "annotations")
    for key, value in notes.items() if isinstance(notes, dict) else ():
        if value == "true" and key.rpartition("/")[2] in _PAUSE_ANNOTATIONS:
            return f"the annotation {key} is true"
    return ""


def _without_signals(obj: Object) -> Status:
    status = obj.get("status")
    if not status:
        return Status(State.UNKNOWN, "it has no status")
    said = [scalar(dig(status, key)) for key in ("reason", "message")]
    if any(tone(text) is Tone.BROKEN for text in said):
        text = quote("its status", status)
        return Status(State.PROGRESSING, one_line(text), (text,))
    if phase := scalar(dig(status, "phase") or dig(status, "state")):
        return Status(State.UNKNOWN, one_line(f"cannot tell whether {phase!r} means ready"))
    return Status(State.UNKNOWN, "its status gives no sign of readiness")


def _read(obj: Object) -> Iterator[Signal]:
    status, spec = obj.get("status"), obj.get("spec")
    kind = words(scalar(obj.get("kind")))
    one_off = not _ONE_OFF.isdisjoint(kind[-1:]) and _LASTING.isdisjoint(kind)
    for where, part in _parts({"status": status} if isinstance(status, str) else status):
        found = [
            signal
            for key, value in part.items()
            if _holds_conditions(key)
            for signal in conditions.read(obj, conditions.entries(value), where)
        ]
        found += fields.read(part, where, runs_to_completion=one_off)
        found += counts.read(part, spec if isinstance(spec, dict) and not where else {}, where)
        aside = not _ASIDE.isdisjoint(words(where))
        for signal in found:
            # A nested condition's generation may be another object's.
            minor = aside or (where and signal.says is Says.STALE)
            if says := signal.says.aside() if minor else signal.says:
                yield Signal(says, signal.text)
    yield from attachments.read(obj)


def _holds_conditions(key: str) -> bool:
    return words(key)[-1:] in (("conditions",), ("condition",))


def _parts(value: Any, where: str = "", depth: int = _DEPTH) -> Iterator[tuple[str, Object]]:
    """The status and every mapping within it, each with its path."""
    if isinstance(value, list) and where:
        for index, item in enumerate(value):
            if isinstance(item, dict) and not item.keys() & attachments.KEYS.values():
                yield from _parts(item, f"{where}[{scalar(item.get('name')) or index}]", depth)
    elif isinstance(value, dict) and depth:
        yield where, value
        for key, item in value.items():
            if _NOT_NOW.isdisjoint(words(key)) and not _holds_conditions(key):
                yield from _parts(item, f"{where}.{key}" if where else key, depth - 1)
