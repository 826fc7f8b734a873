"""Durations as Go, and so kubectl, writes them: `90s`, `1h30m`, `1.5s`."""

import math
import re

from rollsure.core.errors import InputError

_NANOSECONDS = {
    "ns": 1,
    "us": 10**3,
    "\N{MICRO SIGN}s": 10**3,
    "\N{GREEK SMALL LETTER MU}s": 10**3,
    "ms": 10**6,
    "s": 10**9,
    "m": 60 * 10**9,
    "h": 3600 * 10**9,
}
_NUMBER = r"(?:[0-9]{1,100}(?:\.[0-9]{0,100})?|\.[0-9]{1,100})"
_PART = re.compile(rf"({_NUMBER})({'|'.join(_NANOSECONDS)})")
_DURATION = re.compile(rf"[-+]?(?:0|(?:{_PART.pattern})+)")
_LONGEST = 2**63 - 1


def parse(text: str, *, signed: bool = False) -> float:
    """Returns seconds.

    A negative duration needs `signed`, because as a deadline it would fail a good release.
    """
    text = text.strip()
    if not _DURATION.fullmatch(text):
        raise _unreadable(text)
    total = 0
    for number, unit in _PART.findall(text):
        whole, _, fraction = number.partition(".")
        total += int(whole + fraction) * _NANOSECONDS[unit] // 10 ** len(fraction)
    if total > _LONGEST:
        raise InputError(f"the duration {text!r} is too long", fix="Keep it under 292 years.")
    if text.startswith("-") and total:
        if not signed:
            raise InputError(f"the duration {text!r} is negative", fix="Leave out the minus sign.")
        total = -total
    return total / 10**9


def _unreadable(text: str) -> InputError:
    if re.fullmatch(rf"\+?{_NUMBER}", text):
        return InputError(
            f"the duration {text!r} has no unit",
            fix=f"Write {text}s for seconds, or {text}m for minutes.",
        )
    if days := re.fullmatch(r"([0-9]{1,5})\s*d(?:ays?)?", text):
        fix = f"The largest unit is the hour: write {int(days[1]) * 24}h."
    else:
        fix = "Write a number and a unit (ms, s, m or h) with no space, such as 45s or 1m30s."
    return InputError(f"cannot read {text!r} as a duration", fix=fix)


def to_text(seconds: float) -> str:
    """Returns a rounded duration for a person to read: `250ms`, `3.1s`, `1m30s`, `2h`."""
    if math.isinf(seconds):
        return "forever"
    sign = "-" if seconds < 0 else ""
    seconds = abs(seconds)
    if (milliseconds := round(seconds * 1000)) < 1000:
        return f"{sign}{milliseconds}ms" if milliseconds else "0s"
    if (tenths := round(seconds, 1)) < 60:
        return f"{sign}{tenths:g}s"
    minutes, rest = divmod(round(seconds), 60)
    parts = zip((*divmod(minutes, 60), rest), "hms", strict=True)
    return sign + "".join(f"{count}{unit}" for count, unit in parts if count)
