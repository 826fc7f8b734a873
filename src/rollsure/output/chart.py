"""Old and new pods over time, as stacked columns of text."""

from collections.abc import Sequence

from rollsure.core import durations
from rollsure.operations.plan.result import Moment

_WIDTH, _HEIGHT = 60, 8
# The columns at each end, which show the state before and after.
_MARGIN = 3
_NAMES = ("new, ready", "old", "new, not ready", "terminating")
_BLOCKS = "\N{FULL BLOCK}\N{MEDIUM SHADE}\N{LIGHT SHADE}\N{MIDDLE DOT}"
_ASCII = "#o+."


def draw(timeline: Sequence[Moment], *, is_ascii: bool = False) -> list[str]:
    marks = _ASCII if is_ascii else _BLOCKS
    stacks = [_stack(moment) for moment in _columns(timeline)]
    top = max(map(sum, stacks))
    if not top:
        return []
    height, margin = min(top, _HEIGHT), len(str(top))
    lines = []
    for row in range(height, 0, -1):
        level = (row - 0.5) * top / height
        cells = "".join(_mark(stack, level, marks) for stack in stacks)
        lines.append(f"{round(row * top / height):>{margin}} |{cells}".rstrip())
    end = durations.to_text(timeline[-1].at)
    lines.append(f"{'':>{margin}} +{'-' * len(stacks)}")
    lines.append(f"{'':>{margin + 2 + _MARGIN}}0s{end:>{_WIDTH - 2}}")
    shown = [index for index in range(len(marks)) if any(stack[index] for stack in stacks)]
    legend = "   ".join(f"{marks[index]} {_NAMES[index]}" for index in shown)
    return [*lines, f"{'':>{margin + 2}}{legend}"]


def _columns(timeline: Sequence[Moment]) -> list[Moment]:
    """Where a column spans several moments, it shows the one with the fewest available."""
    span = timeline[-1].at / _WIDTH
    columns, index = [], 0
    for column in range(_WIDTH):
        while index + 1 < len(timeline) and timeline[index + 1].at <= column * span:
            index += 1
        first = index
        while index + 1 < len(timeline) and timeline[index + 1].at < (column + 1) * span - 1e-9:
            index += 1
        columns.append(min(timeline[first : index + 1], key=lambda moment: moment.available))
    return [*[timeline[0]] * _MARGIN, *columns, *[timeline[-1]] * _MARGIN]


def _stack(moment: Moment) -> tuple[int, int, int, int]:
    return moment.new_ready, moment.old, moment.new - moment.new_ready, moment.terminating


def _mark(stack: Sequence[int], level: float, marks: str) -> str:
    for count, mark in zip(stack, marks, strict=True):
        if level < count:
            return mark
        level -= count
    return " "
