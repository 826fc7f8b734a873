"""Joins lines into entries, so that a stack trace and the line before it count once."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from rollsure.core.objects import parse_time
from rollsure.verification.logs import fields, lines
from rollsure.verification.logs.access import Request
from rollsure.verification.logs.fields import Fields
from rollsure.verification.logs.levels import Level

_SAME_WRITE = 0.02
"""A trace belongs to the line before it only if it follows within this many seconds."""
_LONGEST_TRACE = 0.5

_PYTHON_START = ("Traceback (most recent call last)", "+ Exception Group Traceback")
_PYTHON_CHAIN = ("During handling of the above", "The above exception was the direct")
_NAME = r"(?:[\w$]++(?:\.|::|\\))*+(?=[A-Z])[\w$]++"
_ENDING = "|".join(f"(?<={word})" for word in ("Error", "Exception", "Throwable", "Fault"))
_EXCEPTION = re.compile(
    rf"(?:Uncaught )?{_NAME}(?:{_ENDING})(?::|$| \(| \[\w++\]:| - )"
    r"|Exception in thread |Unhandled exception\. |panic: |fatal error: "
    r"|(?:[\d/]{10} [\d:.]{8,15} )?http2?: panic serving |thread '[^']*+' (?:\(\d++\) )?panicked at"
    r"|[^\s:]++:\d++:in [`'][^']*+': .*\([A-Z]\w*+(?:::\w++){0,9}+\)$"
)
_FRAME = re.compile(
    r"\s++(?:at \S|from [^\s:]++:\d++:in |File \"[^\"]*+\", line \d)"
    r"|\s*+(?:\[[\w-]++\] )?[^\s:]++(?<=\.rb):\d++:in |goroutine \d++ [^\[]{0,60}+\[|#\d++ [/{\[]"
)
_IN_TRACE = re.compile(
    r"Stack trace:|stack backtrace:|note: run with |created by |\[signal |exit status "
    r"|[^\s(]++\(.*\)$|[\]})]++[,;]?$|--- End of |Node\.js v"
)
_LONGEST_HEAD = 400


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
    next_line: str = ""
    """The line after the exception's name, or else after the first line."""
    has_frames: bool = False

    @property
    def is_error(self) -> bool:
        return self.level is Level.ERROR

    @property
    def description(self) -> str:
        """The part that says what went wrong."""
        text = self.exception or (self.fields and _described(self.fields)) or self.text
        rest = self.next_line if text.endswith((":", "]")) else ""
        return " ".join(filter(None, (text, rest, self.cause)))


class Splitter:
    """Splits one container's log. It remembers a stack trace that is under way between reads."""

    def __init__(self) -> None:
        self._last = Entry("", "", Level.INFO)
        self._trace = self._last
        """The entry with the latest stack trace. Another thread's lines may have come since."""
        self._awaits_name = False
        self._is_chained = False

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
        """Returns the entry that the line begins, or None if it continues one."""
        if self._awaits_name and not _is_within(_LONGEST_TRACE, self._trace, stamp):
            self._awaits_name = False
        head = text[: lines.LONGEST]
        if text[0] in " \t":
            return self._indented(stamp, head)
        if text.startswith('{"'):
            return Entry(head, stamp, *lines.parse(text))
        if text.startswith(_PYTHON_START):
            return self._begin_python(stamp, head)
        if text.startswith(_PYTHON_CHAIN):
            self._is_chained = True
        elif text.startswith("Caused by: "):
            self._trace.cause = head
        elif _EXCEPTION.match(head, 0, _LONGEST_HEAD):
            return self._named(stamp, head)
        elif any(line := lines.parse(text)) or not self._continues(stamp, head):
            return Entry(head, stamp, *line)
        return None

    def _continues(self, stamp: str, text: str) -> bool:
        """Takes a line that is not indented and has no level, if it is part of the last entry."""
        if self._awaits_name:
            self._named(stamp, text)
        elif _FRAME.match(text, 0, _LONGEST_HEAD):
            self._frame(stamp)
        elif self._is_open(stamp):
            if not _IN_TRACE.match(text, 0, _LONGEST_HEAD):
                self._last.next_line = self._last.next_line or text
        else:
            return self._trace is self._last and bool(_IN_TRACE.match(text, 0, _LONGEST_HEAD))
        return True

    def _indented(self, stamp: str, text: str) -> Entry | None:
        last, bare = self._last, text.lstrip()
        if self._awaits_name:
            # An exception group is drawn as a box.
            if bare[0] == "|" and _EXCEPTION.match(bare, 2, _LONGEST_HEAD):
                self._trace.exception = bare[2:]
            self._awaits_name = not bare.startswith("+--")
        elif bare.startswith(_PYTHON_START):
            return self._begin_python(stamp, bare)
        elif _FRAME.match(text, 0, _LONGEST_HEAD):
            self._frame(stamp)
        elif not (last.has_frames and _is_within(_SAME_WRITE, last, stamp)):
            # .NET indents each message, and some loggers pad their levels on the left.
            line = lines.parse(bare)
            if line.request or (line.level and not last.text.endswith("]") and _is_padded(bare)):
                return Entry(bare, stamp, *line)
            if last.is_error and not last.exception and _EXCEPTION.match(bare, 0, _LONGEST_HEAD):
                last.exception, last.next_line = bare, ""
            else:
                last.next_line = last.next_line or bare
        return None

    def _is_open(self, stamp: str) -> bool:
        """Whether the last entry is an error or a warning that is still being written."""
        last = self._last
        is_fault = last.level in (Level.ERROR, Level.WARNING)
        return is_fault and not last.has_frames and _is_within(_SAME_WRITE, last, stamp)

    def _begin_python(self, stamp: str, text: str) -> Entry | None:
        is_chained = self._is_chained and _is_within(_LONGEST_TRACE, self._trace, stamp)
        entry = None if is_chained else self._begin(stamp, text)
        self._awaits_name, self._is_chained, self._trace.has_frames = True, False, True
        return entry

    def _named(self, stamp: str, text: str) -> Entry | None:
        """Takes the line that names an exception. In Python it comes last, and elsewhere first."""
        entry = None if self._awaits_name else self._begin(stamp, text)
        self._trace.exception, self._trace.next_line, self._awaits_name = text, "", False
        return entry

    def _begin(self, stamp: str, text: str) -> Entry | None:
        """Begins a stack trace. Returns a new entry, unless the trace belongs to the last one."""
        if self._is_open(stamp) and not self._last.exception:
            self._trace = self._last
            return None
        self._trace = Entry(text, stamp, Level.ERROR)
        return self._trace

    def _frame(self, stamp: str) -> None:
        """Takes a frame. The first one shows that the line before it named an exception."""
        last = self._last
        if last.has_frames or last.request or not _is_within(_SAME_WRITE, last, stamp):
            return
        if last.level is None and not last.fields:
            last.level = Level.ERROR
        if not last.exception and last.next_line:
            last.exception, last.next_line = last.next_line, ""
        last.has_frames, self._trace = True, last


def _is_within(seconds: float, entry: Entry, stamp: str) -> bool:
    return abs(parse_time(stamp) - parse_time(entry.stamp)) <= seconds


def _is_padded(text: str) -> bool:
    word = text.split(maxsplit=1)[0]
    return word.isalpha() and word.isupper()


def _described(found: Fields) -> str:
    parts = (_naming_line(fields.text(found, role)) for role in ("message", "error", "stack"))
    message, error, stack = parts
    error = stack if error in stack and _EXCEPTION.match(stack, 0, _LONGEST_HEAD) else error
    return message if error in message else f"{message}: {error}" if message else error


def _naming_line(text: str) -> str:
    """Returns the line of a field that names the exception, or else its first line."""
    text = text.strip()
    is_python = text.startswith(_PYTHON_START)
    return (text.rpartition("\n")[2] if is_python else text.partition("\n")[0])[: lines.LONGEST]
