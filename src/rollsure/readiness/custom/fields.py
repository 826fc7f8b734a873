"""Signals from plain fields of the status: phases, flags and errors."""

from collections.abc import Iterator
from typing import Any

from rollsure.core.objects import Object
from rollsure.readiness.custom.signals import Says, Signal
from rollsure.readiness.custom.vocabulary import Tone, tone, word_set, words
from rollsure.readiness.custom.wording import one_line, quote, scalar

_STATE_KEYS = word_set("phase state status health result compliant ready")
_OWN_STATE = _STATE_KEYS | word_set(
    "app application cluster current lifecycle overall printable resource"
)
"""A key made of these words alone is the state of the whole object."""
_OWN_FLAGS = word_set(
    "applied available healthy ok pass passed ready succeeded success synced valid"
)
_NOT_STATE = word_set("desired expected previous requested target")
_UNDER_WAY = word_set("""
    creating deploying initializing installing pending progress progressing provisioning
    reconciling starting updating upgrading
""")
_ERRORS = word_set("err error errors failure failures")
_NO_ERROR = frozenset({"", "0", "false", "nil", "<nil>", "none", "null", "ok"})
_BY_TONE = {
    Tone.BROKEN: Says.FAULT,
    Tone.LACKING: Says.FAULT,
    Tone.PAUSED: Says.SUSPENDED,
    Tone.BUSY: Says.WORKING,
    Tone.GOOD: Says.READY,
}


def read(holder: Object, where: str = "", *, runs_to_completion: bool = False) -> Iterator[Signal]:
    """`where` names the part of the status that this is; empty for the status itself."""
    for key, value in holder.items():
        name = words(key)
        if not name or not _NOT_STATE.isdisjoint(name):
            continue
        path = f"{where}.{key}" if where else key
        if isinstance(value, bool):
            says = _flag(name, value, own=not where)
            text = quote(f"{path} is {str(value).lower()}", holder)
        elif error := _error(name, value):
            says, text = Says.FAULT, f"{path}: {error}"
        elif isinstance(value, str) and name[-1] in _STATE_KEYS:
            says = _state(value, own=not where and _OWN_STATE.issuperset(name))
            if runs_to_completion and says is Says.READY and not _is_over(value):
                says = Says.WORKING
            text = quote(f"{path} is {value}", holder)
        elif isinstance(value, list) and value and name[0] in ("failed", "unhealthy"):
            says, text = Says.DOUBT, f"{path} lists {len(value)}"
        else:
            continue
        if says := says.aside() if says and name[0] == "last" else says:
            yield Signal(says, text)


def _flag(name: tuple[str, ...], value: bool, *, own: bool) -> Says | None:
    core = [word for word in name if word not in ("is", "has", "to", "use")]
    if len(core) == 1 and core[0] in _OWN_FLAGS:
        says = Says.READY if value else Says.WORKING
        return says if own else says.in_passing()
    meaning = tone(" ".join(core))
    if meaning is Tone.GOOD:
        # Most other flags are facts about the thing, such as `upgradeAvailable`.
        return (Says.FINE if value else Says.DOUBT) if own and core[-1] != "available" else None
    if not value or not own or tone(core[-1] if core else "") is not meaning:
        return None
    return Says.DOUBT if meaning is Tone.LACKING else _BY_TONE.get(meaning)


def _state(value: str, *, own: bool) -> Says | None:
    if value.lower() in ("true", "false"):
        return _flag(("ready",), value.lower() == "true", own=own)
    meaning = tone(value)
    says = _BY_TONE.get(meaning)
    if says is None or own:
        return says
    # Parts are often idle, absent or unknown by design: only plain words speak for the whole.
    is_plain = meaning is Tone.BROKEN or not _UNDER_WAY.isdisjoint(words(value))
    return says.of_a_part() if is_plain else says.in_passing()


def _is_over(phase: str) -> bool:
    return word_set("accepted active created running started").isdisjoint(words(phase))


def _error(name: tuple[str, ...], value: Any) -> str:
    """The text of an error field that is set. Counters and times outlive what they tell of."""
    head = name[:-1] if name[-1] in ("message", "msg", "reason", "details") else name
    if not head or head[-1] not in _ERRORS:
        return ""
    first = value[0] if isinstance(value, list) and value else value
    if isinstance(first, dict):
        texts = [item for item in first.values() if isinstance(item, str)]
        first = scalar(first.get("message") or first.get("description")) or " ".join(texts)
    if not isinstance(first, str) or first.strip().lower() in _NO_ERROR:
        return ""
    return one_line(first, 1000)
