"""An object's own words, fit for a report."""

from typing import Any

from rollsure.core.objects import Object

_LINE = 200
_EVIDENCE = 1000


def scalar(value: Any) -> str:
    """The text of a string, number or boolean; empty for anything else."""
    return str(value).strip() if isinstance(value, str | int | float) else ""


def one_line(text: str, limit: int = _LINE) -> str:
    line = " ".join(text.split())
    return line if len(line) <= limit else line[: limit - 3] + "..."


def quote(subject: str, holder: Object) -> str:
    """`subject (reason): message`, from the reason and message that lie beside the subject."""
    reason, message = scalar(holder.get("reason")), scalar(holder.get("message"))
    text = subject + (f" ({reason})" if reason else "") + (f": {message}" if message else "")
    return one_line(text, _EVIDENCE)


def quote_condition(condition: Object) -> str:
    type_, status = scalar(condition.get("type")), scalar(condition.get("status"))
    return quote(f"{type_}={status}" if status else type_, condition)
