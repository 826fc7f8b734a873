"""Finds the new lines in each read of a container's log, by the kubelet's timestamps.

A read starts at the second of the last line that was seen. If that line comes back, nothing was
missed. The node's times are never compared with ours, so its clock may be wrong.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from rollsure.core.objects import parse_time

FEWEST_LINES = 48
"""The runtime splits a line into pieces of 16 KiB, which count as lines. So many always fit."""

_PIECE = 16 << 10
_LONGEST_STAMP = 40
# The two output streams are stamped apart, so a later line may have a slightly earlier time.
_DISORDER = 0.01


@dataclass(frozen=True, slots=True)
class Position:
    read_at: float
    """When the log was last read, on our clock."""
    stamp: str = ""
    """The timestamp of the last line that was seen. Empty if there was none."""
    repeats: int = 0
    """How many of the lines that were seen have that timestamp."""
    since: float = 0.0
    """Where the next read starts, on the node's clock."""
    skew: float = -math.inf
    """The node's clock is ahead of ours by at least this much."""
    line_size: float = 1.0
    is_empty: bool = False
    """The last read found nothing, so all that the next one finds is new."""

    def lines_to_ask(self, most_lines: int, most_bytes: int) -> int:
        """The kubelet cuts a long reply at its newest end, so ask for no more than will fit."""
        return min(most_lines, max(FEWEST_LINES, int(0.8 * most_bytes / self.line_size)))


class Read(NamedTuple):
    """One request for the last lines of a log, and its reply."""

    log: bytes
    began: float
    ended: float
    most_lines: int
    is_cut: bool = False
    """The reply reached the most bytes, so its newest lines are missing."""


class Excerpt(NamedTuple):
    position: Position
    lines: list[str]
    """Each starts with its timestamp."""
    seconds: float
    """The time that the lines cover. It is 0 if nothing can be said."""
    is_flood: bool = False


def start(read: Read) -> Position:
    """Returns the position at the end of a log."""
    # The log may end in one long line that is still being written.
    unfinished = Position(read.began, since=math.floor(_last_time(read.log)))
    return _after(unfinished, _split(read.log), read)


def advance(position: Position, read: Read) -> Excerpt:
    lines = _split(read.log)
    after = _after(position, lines, read)
    pieces = len(lines) + 1 + len(read.log) // _PIECE
    is_full = read.is_cut or pieces >= read.most_lines
    seen = _count_seen(position, lines)
    if seen is None:
        last_seen = parse_time(position.stamp)
        new = [line for line in lines if parse_time(_stamp(line)) > last_seen]
    else:
        new = lines[seen:]
    elapsed = read.began - position.read_at
    has_start = seen is not None or (position.is_empty and not is_full)
    # The kubelet also sends what is written while it reads, so there may be more than was asked.
    if has_start and not read.is_cut and len(new) <= 1.25 * read.most_lines:
        return Excerpt(after, new, elapsed)
    # The rest was too much, or went with a rotated file or a restarted container.
    new = new[-read.most_lines :]
    if not new:
        return Excerpt(after, [], 0.0, is_full)
    first, last = parse_time(_stamp(new[0])), parse_time(_stamp(new[-1]))
    until_now = 0.0 if read.is_cut else min(elapsed, read.began + after.skew - first)
    # The time is counted from the first line, so that line is not.
    return Excerpt(after, new[1:], max(0.0, last - first, until_now), is_full)


def _split(log: bytes) -> list[str]:
    """Leaves out an unfinished last line, and any message of the kubelet's own."""
    lines = log.decode(errors="replace").split("\n")[:-1]
    return [line for line in lines if line[10:11] == "T" and line[4] == "-"]


def _stamp(line: str) -> str:
    return line[:_LONGEST_STAMP].partition(" ")[0]


def _count_seen(position: Position, lines: list[str]) -> int | None:
    """Returns how many of the lines were read before, or None if the last of those is missing."""
    left = position.repeats
    for index, line in enumerate(lines if position.stamp else ()):
        if line.startswith(position.stamp) and not (left := left - 1):
            return index + 1
    return None


def _last_time(log: bytes) -> float:
    start = log.rfind(b"\n", 0, -1) + 1
    return parse_time(_stamp(log[start : start + _LONGEST_STAMP].decode(errors="replace")))


def _after(position: Position, lines: list[str], read: Read) -> Position:
    after = replace(position, read_at=read.began, is_empty=not lines and not read.is_cut)
    if lines and (time := parse_time(stamp := _stamp(lines[-1]))):
        after = replace(
            after,
            stamp=stamp,
            repeats=sum(line.startswith(stamp) for line in lines),
            since=max(position.since, math.floor(time - _DISORDER)),
            skew=max(position.skew, time - read.ended),
        )
    if read.is_cut:
        # The same long line must not fill every later read.
        after = replace(after, since=math.floor(max(_last_time(read.log), after.since)) + 1)
    return replace(after, line_size=max(1.0, len(read.log) / max(1, len(lines))))
