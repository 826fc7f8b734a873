"""Joins lines into entries, so that a stack trace and the line before it count once."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from rollsure.core.objects import parse_time
from rollsure.verification.logs import fields, lines
from rollsure.verification.logs.access import Request
from rollsure.verification.logs.fields import Fields
from rollsure.verification.logs.levels import Level

_SAME_WRITE = 0.05
"""A trace belongs to the line before it only if it follows within this many seconds."""

_PYTHON_START = ("Traceback (most recent call last)", "+ Exception Group Traceback")
_PYTHON_CHAIN = ("During handling of the above", "The above exception was the direct")
_NAME = r"(?:[\w$]++(?:\.|::|\\))*+(?=[A-Z])[\w$]++"
_ENDING = "|".join(f"(?<={word})" for word in ("Error", "Exception", "Throwable", "Fault"))
_EXCEPTION = re.compile(
    rf"(?:Uncaught )?{_NAME}(?:{_ENDING})(?::|$| \(| \[\w++\]:| - )"
    r"|Exception in thread |Unhandled exception\. |panic: |fatal error: "
    r"|(?:[\d/]{10} [\d:.]{8,15} )?http2?: panic serving |thread '[^']*+' (?:\(\d++\) )?panicked at"
    r"|\S+?:\d++:in [`'][^']*+': .*\([A-Z][\w:]*+\)$"
)
_FRAME = re.compile(
    r"\s++(?:at \S|from \S+?:\d++:in |File \"[^\"]*+\", line \d)"
    r"|\s*+(?:\[[\w-]++\] )?\S+?\.rb:\d++:in |goroutine \d++ [^\[]{0,60}+\[|#\d++ [/{\[]"
)
_IN_TRACE = re.compile(
    r"Caused by: |Stack trace:|stack backtrace:|note: run with |created by |\[signal |exit status "
    r"|[\w./*()\[\]{}-]++(?:[, ][ \w{}?.,]*+\))?(?<=\))$|[\]})]++[,;]?$|--- End of |Node\.js v"
)


@dataclass(slots=True)
class Entry:
    text: str
    stamp: str
    level: Level | None
    request: Request | None = None
    fields: Fields | None = None
    exception: str = ""
    """The line of its stack trace that names the exception."""
    cause: str = ""
    """The last `Caused by` line of its stack trace."""
    detail: str = ""
    """The next line, if this one is only a heading."""
    has_trace: bool = False
    has_frames: bool = False

    @property
    def description(self) -> str:
        """The part that says what went wrong."""
        if self.exception:
            return " ".join(filter(None, (self.exception, self.detail, self.cause)))
        if self.fields and (message := _described(self.fields)):
            return message
        return f"{self.text} {self.detail}" if self.detail else self.text


class Splitter:
    """Splits one container's log. It remembers a stack trace that is under way between reads."""

    def __init__(self) -> None:
        self._last = Entry("", "", Level.INFO)
        self._trace: Entry | None = None
        self._awaits_name = False
        self._is_chained = False
        self._wants_detail: Entry | None = None

    def split(self, stamped: Iterable[str]) -> list[Entry]:
        """Returns the entries that begin in these lines. Each line starts with its timestamp."""
        found = []
        for line in stamped:
            stamp, _, text = line.partition(" ")
            text = lines.without_colors(text).rstrip()
            if text and (entry := self._take(stamp, text)):
                found.append(entry)
                self._last = entry
        return found

    def _take(self, stamp: str, text: str) -> Entry | None:
        if text[0] in " \t":
            return self._indented(stamp, text[: lines.LONGEST])
        head = text[: lines.LONGEST]
        if text[0] != "{":
            if text.startswith(_PYTHON_START):
                return self._begin_python(stamp, head)
            if self._trace and text.startswith(_PYTHON_CHAIN):
                self._is_chained = True
                return None
            if _EXCEPTION.match(head, 0, 400):
                return self._named(stamp, head)
        level, request, found = lines.parse(text)
        if self._trace and text.startswith("Caused by: "):
            self._trace.cause = head
            return None
        if level is None and request is None and not found and self._continues(stamp, head):
            return None
        entry = Entry(head, stamp, level, request, found)
        if level is Level.ERROR:
            self._wants_detail = entry if head.endswith(("]", ":")) else None
        return entry

    def _continues(self, stamp: str, text: str) -> bool:
        """Takes a line that is not indented and has no level, if it is part of a stack trace."""
        if self._awaits_name and self._trace:
            self._named(stamp, text)
        elif _FRAME.match(text, 0, 400):
            self._frame(stamp)
        elif self._trace is not self._last:
            return False
        elif self._wants_detail is self._last:
            self._last.detail, self._wants_detail = text, None
        else:
            return bool(_IN_TRACE.match(text, 0, 400))
        return True

    def _indented(self, stamp: str, text: str) -> Entry | None:
        last, bare = self._last, text.lstrip()
        if bare.startswith(_PYTHON_START) and not self._awaits_name:
            return self._begin_python(stamp, bare)
        if self._awaits_name:
            if self._trace and bare[0] == "|" and _EXCEPTION.match(bare, 2, 400):
                self._trace.exception = bare[2:]
            return None
        if _FRAME.match(text, 0, 400):
            self._frame(stamp)
        elif last.level is Level.ERROR and not last.has_trace and _EXCEPTION.match(bare, 0, 400):
            last.exception, last.detail, last.has_trace, self._trace = bare, "", True, last
            self._wants_detail = None
        elif self._wants_detail is last:
            last.detail, self._wants_detail = bare, None
        elif self._trace is not last:
            # .NET indents each message, and some loggers pad their levels on the left.
            level, request, found = lines.parse(bare)
            if request or (level and bare.split(maxsplit=1)[0].isupper()):
                return Entry(bare, stamp, level, request, found)
        return None

    def _begin_python(self, stamp: str, text: str) -> Entry | None:
        entry = None if self._is_chained else self._begin(stamp, text)
        self._awaits_name, self._is_chained = True, False
        return entry

    def _named(self, stamp: str, text: str) -> Entry | None:
        """Takes the line that names an exception. In Python it comes last, and elsewhere first."""
        entry = None if self._awaits_name else self._begin(stamp, text)
        if self._trace:
            self._trace.exception, self._trace.detail = text, ""
            # Rust puts the message on the next line.
            self._wants_detail = self._trace if " panicked at " in text else None
        self._awaits_name = False
        return entry

    def _begin(self, stamp: str, text: str) -> Entry | None:
        """Begins a stack trace. Returns a new entry, unless the trace belongs to the last one."""
        last = self._last
        is_announced = last.level in (Level.ERROR, Level.WARNING) and not last.has_trace
        if is_announced and _is_soon_after(last, stamp):
            last.has_trace, self._trace = True, last
            return None
        self._trace = Entry(text, stamp, Level.ERROR, has_trace=True)
        return self._trace

    def _frame(self, stamp: str) -> None:
        """Takes a frame. It shows that a line without a level before it named an exception."""
        last = self._last
        if last.has_trace or last.request or not _is_soon_after(last, stamp):
            if self._trace:
                self._trace.has_frames = True
            return
        if last.level is None and not last.fields:
            # It may be another thread's line, or the second line of an exception's message.
            if self._trace and _is_soon_after(self._trace, stamp) and not self._trace.has_frames:
                self._trace.has_frames = True
                self._last = self._trace
                return
            last.level = Level.ERROR
        last.has_trace, last.has_frames, self._trace = True, True, last


def _is_soon_after(entry: Entry, stamp: str) -> bool:
    return abs(parse_time(stamp) - parse_time(entry.stamp)) <= _SAME_WRITE


def _described(found: Fields) -> str:
    parts = (_naming_line(fields.text(found, role)) for role in ("message", "error", "stack"))
    message, error, stack = parts
    error = stack if error in stack and _EXCEPTION.match(stack, 0, 400) else error
    return message if error in message else f"{message}: {error}" if message else error


def _naming_line(text: str) -> str:
    """Returns the line of a field that names the exception, or else its first line."""
    text = text.strip()
    is_python = text.startswith(_PYTHON_START)
    return (text.rpartition("\n")[2] if is_python else text.partition("\n")[0])[: lines.LONGEST]
