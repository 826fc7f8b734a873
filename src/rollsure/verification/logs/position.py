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
    """The timestamp of the last line that was seen. Empty if there is none to look for."""
    repeats: int = 0
    """How many of the lines that were seen have that timestamp."""
    since: float = 0.0
    """Where the next read starts, on the node's clock."""
    skew: float = -math.inf
    """The node's clock is ahead of ours by at least this much."""
    line_size: float = 1.0

    def lines_to_ask(self, most_lines: int, most_bytes: int) -> int:
        """The kubelet cuts a long reply at its newest end, so ask for no more than will fit."""
        return min(most_lines, max(FEWEST_LINES, int(0.8 * most_bytes / self.line_size)))


class Excerpt(NamedTuple):
    position: Position
    lines: list[str]
    """Each starts with its timestamp."""
    seconds: float
    """The time that the lines cover. It is 0 if nothing can be said."""
    is_flood: bool = False


def start(log: bytes, now: float) -> Position:
    """Returns the position after the last lines of a log."""
    return _after(Position(now), _split(log), now)


def advance(position: Position, log: bytes, now: float, *, asked: int, is_cut: bool) -> Excerpt:
    """Takes a read of the last `asked` lines. `is_cut` says that it reached the most bytes."""
    lines = _split(log)
    seen = _count_seen(position, lines)
    elapsed = now - position.read_at
    after = _after(position, lines, now)
    is_full = len(lines) + sum(len(line) // _PIECE for line in lines) >= asked or is_cut
    if is_cut:
        # The same long line must not fill every later read.
        last = _stamp(log[log.rfind(b"\n", 0, -1) + 1 :][:_LONGEST_STAMP].decode(errors="replace"))
        since = math.floor(max(parse_time(last), after.since)) + 1
        size = min(_PIECE, len(log) / max(1, len(lines)))
        after = replace(after, stamp="", repeats=0, since=since, line_size=size)
    new = lines[seen or 0 :]
    has_start = seen is not None if position.stamp else not (is_full or position.since)
    if has_start and not is_cut:
        return Excerpt(after, new, elapsed)
    if seen is None and position.stamp:
        last_seen = parse_time(position.stamp)
        new = [line for line in new if parse_time(_stamp(line)) > last_seen]
    if not new:
        # The log was rotated, or the container was replaced, and lines may have gone with it.
        return Excerpt(after if is_cut or lines else Position(now), [], 0.0, is_full)
    first, last_time = parse_time(_stamp(new[0])), parse_time(_stamp(new[-1]))
    end = last_time if is_cut else max(last_time, now + after.skew)
    # The time is counted from the first line, so that line is not.
    return Excerpt(after, new[1:], max(0.0, min(elapsed, end - first)), is_full)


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


def _after(position: Position, lines: list[str], now: float) -> Position:
    if not lines or not (time := parse_time(stamp := _stamp(lines[-1]))):
        return replace(position, read_at=now)
    return Position(
        read_at=now,
        stamp=stamp,
        repeats=sum(line.startswith(stamp) for line in lines),
        since=math.floor(time - _DISORDER),
        skew=max(position.skew, time - now),
        line_size=min(_PIECE, sum(map(len, lines)) / len(lines)),
    )
