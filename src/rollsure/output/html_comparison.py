"""The HTML report's plots of the new pods against the old ones.

The sides differ in their line and their markers too, so the plots can be read without colour.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from rollsure.core import durations, words
from rollsure.output import comparison
from rollsure.output.markup import Markup, table, tag, time_step
from rollsure.output.text import Names
from rollsure.verification.result import (
    Result,
    SignalResult,
    StepResult,
    Unit,
    WorkloadVerification,
)

_MOST_WORKLOADS, _MOST_PLOTS, _MOST_MARKERS = 20, 12, 60
# The size of a chart, and the edges of its plot, in SVG units.
_WIDTH, _HEIGHT = 450, 170
_LEFT, _RIGHT, _TOP, _BOTTOM = 66, 436, 28, 146
_LETTER = 6.5
"""About how wide one letter of a label is."""


class _Part(NamedTuple):
    """What one signal found in one step."""

    step: StepResult
    signal: SignalResult


def render(workloads: Sequence[WorkloadVerification], name: Names) -> Iterator[Markup]:
    ordered = comparison.by_urgency(workloads)
    for workload in ordered[:_MOST_WORKLOADS]:
        outcome = tag("span", comparison.outcome(workload), class_=workload.result)
        yield tag("h3", f"{name(workload.ref)}: ", outcome)
        yield from (tag("p", remark, class_="remark") for remark in comparison.remarks(workload))
        if signals := _by_signal(workload):
            yield _legend()
            figures = (_figure(parts, workload.steps) for parts in signals[:_MOST_PLOTS])
            yield tag("div", *figures, class_="plots")
        if rows := table(("Step", "Signal", "New", "Old", "Result"), _rows(workload)):
            yield tag("details", tag("summary", "The figures of each step"), *rows)
    others = ((name(one.ref), comparison.outcome(one)) for one in ordered[_MOST_WORKLOADS:])
    yield from table(("Workload", "Result"), others)


def _rows(workload: WorkloadVerification) -> Iterator[tuple[str, ...]]:
    for step in workload.steps:
        rows = comparison.signal_rows(step) or [("", "", "", comparison.RESULTS[step.result])]
        for index, row in enumerate(rows):
            yield "" if index else comparison.step_outcome(step), *row


def _by_signal(workload: WorkloadVerification) -> list[list[_Part]]:
    """Returns each signal's parts in the order of the steps. The worse signals come first."""
    found: dict[tuple[str, str, Unit], list[_Part]] = {}
    for step in workload.steps:
        for signal in comparison.measured(step):
            key = signal.name, signal.source, signal.unit
            found.setdefault(key, []).append(_Part(step, signal))
    return sorted(
        found.values(), key=lambda parts: _deciding(parts).signal.result is not Result.WORSE
    )


def _deciding(parts: Sequence[_Part]) -> _Part:
    """Returns the last part that gave the signal's overall result."""
    result = Result.of_all(signal.result for _, signal in parts)
    return [part for part in parts if part.signal.result is result][-1]


def _legend() -> Markup:
    def key(side: str) -> Markup:
        line = tag("path", d="M0 6H30")
        sample = tag(
            "svg",
            tag("g", line, _marker(side, 15, 6, ""), class_=f"{side}-side"),
            width=30,
            height=12,
        )
        return tag("span", sample, f"{side} pods")

    return tag("p", key("new"), key("old"), class_="legend")


def _figure(parts: Sequence[_Part], steps: Sequence[StepResult]) -> Markup:
    step, signal = _deciding(parts)
    result = comparison.verdict(signal, step)
    verdict = tag("b", result, class_=result.replace(" ", "-"))
    figures = tag("span", comparison.figures(signal))
    caption = tag("figcaption", f"{comparison.full_label(signal)}: ", verdict, figures)
    axes = _Axes.around(parts, steps)
    shapes = [*axes.bands(steps), *axes.grid(signal.unit)]
    has_markers = sum(len(one.timeline) for _, one in parts) <= _MOST_MARKERS
    for side in ("old", "new"):
        lines = (shape for _, one in parts for shape in _line(axes, one, side, has_markers))
        shapes.append(tag("g", *lines, class_=f"{side}-side"))
    label = f"{comparison.full_label(signal)} over time: {comparison.figures(signal)}"
    svg = tag("svg", *shapes, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=label)
    return tag("figure", caption, svg)


def _line(axes: "_Axes", signal: SignalResult, side: str, has_markers: bool) -> Iterator[Markup]:
    """Yields one side's line. It is broken wherever an interval has no figure."""
    values = [(point.at, getattr(point, side)) for point in signal.timeline]
    for is_known, group in groupby(values, key=lambda pair: comparison.is_plottable(pair[1])):
        if not is_known:
            continue
        run = list(group)
        yield tag("path", d="M" + "L".join(f"{axes.x(at)} {axes.y(value)}" for at, value in run))
        for at, value in run if has_markers or len(run) == 1 else ():
            tip = f"{at:.0f}s: {comparison.figure(value, signal.unit)} {side}"
            yield _marker(side, axes.x(at), axes.y(value), tip)


def _marker(side: str, x: float, y: float, tip: str) -> Markup:
    title = [tag("title", tip)] if tip else []
    if side == "new":
        return tag("circle", *title, cx=x, cy=y, r=1.5)
    return tag("rect", *title, x=round(x - 4.5, 1), y=round(y - 4.5, 1), width=9, height=9)


@dataclass(frozen=True, slots=True)
class _Axes:
    start: float
    end: float
    ticks: Sequence[float]
    """The labelled values, from the lowest to the highest."""

    @classmethod
    def around(cls, parts: Sequence[_Part], steps: Sequence[StepResult]) -> "_Axes":
        points = [point for _, signal in parts for point in signal.timeline]
        times = [at for step in steps for at in (step.began, step.began + step.seconds)]
        times += (point.at for point in points)
        values = [
            v for point in points for v in (point.new, point.old) if comparison.is_plottable(v)
        ]
        ticks = _ticks(min([0.0, *values]), max([0.0, *values]), parts[0].signal.unit)
        return cls(min(times), max(*times, min(times) + 1), ticks)

    def x(self, at: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * (at - self.start) / (self.end - self.start), 1)

    def y(self, value: float) -> float:
        low, high = self.ticks[0], self.ticks[-1]
        return round(_BOTTOM - (_BOTTOM - _TOP) * (value - low) / (high - low), 1)

    def bands(self, steps: Sequence[StepResult]) -> Iterator[Markup]:
        """Yields a shaded band for each step, with the longest label that fits in it."""
        for number, step in enumerate(steps, 1):
            left = self.x(step.began)
            width = round(max(self.x(step.began + step.seconds) - left, 1), 1)
            tip = tag("title", comparison.step_outcome(step))
            yield tag("rect", tip, class_="step", x=left, y=2, width=width, height=_BOTTOM - 2)
            yield tag("path", class_="mark", d=f"M{left} 2V{_BOTTOM}")
            brief = words.count(step.pods, "pod") if step.name == "canary" else step.name
            forms = (comparison.step_name(step), brief, str(number))
            label = next((form for form in forms if len(form) * _LETTER + 6 <= width), "")
            yield tag("text", label, x=round(left + 4, 1), y=16)

    def grid(self, unit: Unit) -> Iterator[Markup]:
        for value in self.ticks:
            y, label = self.y(value), comparison.figure(value, unit) if value else "0"
            yield tag("path", class_="grid", d=f"M{_LEFT} {y}H{_RIGHT}")
            yield tag("text", label, x=_LEFT - 6, y=round(y + 4, 1), text_anchor="end")
        step = time_step((self.end - self.start) / 6)
        for at in range(math.ceil(self.start / step) * step, int(self.end) + 1, step):
            x = min(self.x(at), _RIGHT - 6)
            yield tag("text", durations.to_text(at), x=x, y=164, text_anchor="middle")


def _ticks(low: float, high: float, unit: Unit) -> list[float]:
    """Returns a few round values that enclose both."""
    scale = 2**20 if unit == "bytes" else 1
    empty_span = 0.01 if unit in ("share", "seconds") else 1
    least = max((high - low) / scale or empty_span, 1e-12) / 4
    power = 10 ** math.floor(math.log10(least))
    step = scale * next(power * size for size in (1, 2, 2.5, 5, 10) if power * size >= least)
    first = math.floor(low / step)
    last = max(math.ceil(high / step), first + 1) if high > low else 4
    return [index * step for index in range(first, last + 1)]
