"""The part of the live view that plots a workload's new pods against its old ones."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean

from rich.cells import cell_len
from rich.text import Text

from rollsure.core import durations, words
from rollsure.operations import events
from rollsure.output import comparison
from rollsure.output.text import plain
from rollsure.verification.result import Result, Side, SignalResult, StepResult

# The full block is left out, since it would run into the row above.
_LEVELS, _ASCII_LEVELS = "▁▂▃▄▅▆▇", "_.-=+*#"
_NEW, _OLD, _WORSE = "cyan", "blue", "red"
_WIDEST_LABEL, _WIDEST_PLOT, _NARROWEST_PLOT, _FIGURE, _COUNTDOWN = 24, 24, 4, 8, 10
# A bad release often fails within a few intervals, so each gets several cells while they fit.
_WIDEST_INTERVAL = 3
_VERDICT = "  worse"


def block(
    event: events.Compared, name: str, now: float, width: int, *, is_ascii: bool
) -> list[Text]:
    """A line for the step that is being watched, and below it one for each signal."""
    step = event.verification.steps[-1]
    heading = _heading(event, name, now, width, is_ascii)
    if not (signals := comparison.notable(step)):
        reason = (
            f"{words.count(event.warming, 'new pod')} warming up"
            if event.warming
            else "no data yet"
        )
        return [heading, Text(f"    {reason}", "dim")]
    return [heading, *_table(step, signals, event.warming, width, is_ascii)]


def _heading(event: events.Compared, name: str, now: float, width: int, is_ascii: bool) -> Text:
    steps = event.verification.steps
    step = steps[-1]
    line = Text.assemble((name, "bold"), f"  step {len(steps)}: {comparison.step_name(step)}  ")
    if event.is_final:
        colour = f"bold {_WORSE}" if step.result is Result.WORSE else ""
        return line.append(comparison.RESULTS[step.result], colour)
    if event.due is None:
        return line
    left = max(0.0, event.due - now)
    countdown = f"at most {durations.to_text(round(left))} left"
    # The longest countdown decides, so that the bar does not come and go.
    if line.cell_len + _COUNTDOWN + len(" at most 1m59s left") <= width:
        used = 1 - left / max(event.due - step.began, left, 1)
        full, empty = "=-" if is_ascii else "━─"
        line.append(full * round(used * _COUNTDOWN), _NEW)
        line.append(f"{empty * (_COUNTDOWN - round(used * _COUNTDOWN))} ", "dim")
    return line.append(countdown, "dim")


def _table(
    step: StepResult, signals: Sequence[SignalResult], warming: int, width: int, is_ascii: bool
) -> Iterator[Text]:
    labels = [_label(signal, step) for signal in signals]
    label_width = min(max(label.cell_len for label in labels), _WIDEST_LABEL, max(width // 3, 6))
    sides = [(side, signal.unit) for signal in signals for side in (signal.new, signal.old)]
    figure_width = max(_FIGURE, *(len(comparison.side_figure(*side)) for side in sides))
    room = width - 4 - label_width - len(_VERDICT)
    cells = min(room // 2 - figure_width - 2, _WIDEST_PLOT)
    cells = cells if cells >= _NARROWEST_PLOT else 0

    old_pods = max((signal.old.pods for signal in signals if signal.old), default=0)
    new = f"{warming} warming up" if warming else words.count(step.pods, "pod")
    old = "earlier" if step.compared_with == "before" else words.count(old_pods, "pod")
    header = Text(" " * (4 + label_width))
    for title, detail, colour in (("new", new, _NEW), ("old", old, _OLD)):
        header.append(f" {title:>{figure_width}} ", f"bold {colour}")
        header.append(f"{detail if cell_len(detail) <= cells else '':<{cells}}", "dim")
    yield header

    times = _times(signals)
    for signal, label in zip(signals, labels, strict=True):
        is_worse = signal.result is Result.WORSE
        mark = ("x" if is_ascii else "✗") if is_worse else " "
        label.truncate(label_width, overflow="crop" if is_ascii else "ellipsis", pad=True)
        line = Text.assemble("  ", (mark, f"bold {_WORSE}"), " ", label)
        new_plot, old_plot = plots(signal, times, cells, _ASCII_LEVELS if is_ascii else _LEVELS)
        halves: Sequence[tuple[Side | None, str, str]] = (
            (signal.new, new_plot, _WORSE if is_worse else _NEW),
            (signal.old, old_plot, _OLD),
        )
        for side, plot, colour in halves:
            figure = comparison.side_figure(side, signal.unit)
            line.append(f" {figure:>{figure_width}} ", f"bold {colour}" if colour == _WORSE else "")
            line.append(f"{plot:<{cells}}", colour)
        yield line.append(_VERDICT if is_worse else "", f"bold {_WORSE}")


def _label(signal: SignalResult, step: StepResult) -> Text:
    label = Text(plain(comparison.label(signal)))
    if source := comparison.short_source(signal, step):
        label.append(plain(f" {source}"), "dim")
    return label


def _times(signals: Sequence[SignalResult]) -> list[float]:
    """Returns the ends of the intervals to plot. All rows share them, so that they line up."""
    points = [point for signal in signals for point in signal.timeline]
    # The warm-up has figures only for the old pods, so it makes way once the new pods count.
    first = min((point.at for point in points if point.new is not None), default=-math.inf)
    return sorted({point.at for point in points if point.at >= first})


def plots(
    signal: SignalResult, times: Sequence[float], cells: int, levels: str = _LEVELS
) -> tuple[str, str]:
    """Returns the plots of the new and the old figures. They share a scale that includes zero.

    Where there are more intervals than cells, a cell shows the mean of several.
    """
    if not cells or not times:
        return "", ""
    by_time, size = {point.at: point for point in signal.timeline}, math.ceil(len(times) / cells)
    groups = [
        [by_time[at] for at in times[start : start + size] if at in by_time]
        for start in range(0, len(times), size)
    ]
    new = [_mean([point.new for point in group]) for group in groups]
    old = [_mean([point.old for point in group]) for group in groups]
    known = [0.0, *(value for value in (*new, *old) if value is not None)]
    low, span = min(known), max(known) - min(known)

    def glyph(value: float | None) -> str:
        if value is None:
            return " "
        return levels[round((value - low) / span * (len(levels) - 1)) if span else 0]

    repeat = min(cells // len(groups), _WIDEST_INTERVAL)
    new_plot, old_plot = ("".join(glyph(value) * repeat for value in side) for side in (new, old))
    return new_plot, old_plot


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if comparison.is_plottable(value)]
    return fmean(known) if known else None
