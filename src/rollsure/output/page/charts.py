"""Charts in SVG, all on one axis of time."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

from rollsure.core import durations
from rollsure.diagnosis.traffic import Second
from rollsure.output.page.markup import Markup, tag
from rollsure.output.page.timeline import Mark, Step

_WIDTH, _HEIGHT = 900, 170
_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 880, 34, 146
_TIME_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)


class _Axes:
    def __init__(self, seconds: float, most: int) -> None:
        self.seconds, self.most = max(seconds, 1.0), max(most, 1)

    def x(self, at: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * min(at / self.seconds, 1), 1)

    def y(self, count: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * count / self.most, 1)

    def box(self, span: tuple[float, float], low: int, high: int, kind: str, tip: str) -> Markup:
        left, right = map(self.x, span)
        # One failed request among thousands must still show.
        height = max(self.y(low) - self.y(high), 3) if high > low else 0
        width, top = round(max(right - left, 0.5), 1), round(self.y(low) - height, 1)
        size = {"width": width, "height": round(height, 1)}
        return tag("rect", tag("title", tip), class_=kind, x=left, y=top, **size)

    def chart(self, label: str, shapes: Sequence[Markup], marks: Sequence[Mark]) -> Markup:
        parts = (*self._grid(), *shapes, *self._marks(marks))
        svg = tag("svg", *parts, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=label)
        return tag("div", svg, class_="wide")

    def _grid(self) -> Iterator[Markup]:
        for count in range(0, self.most + 1, math.ceil(self.most / 5)):
            y = self.y(count)
            yield tag("path", class_="grid", d=f"M{_LEFT} {y}H{_RIGHT}")
            yield tag("text", count, x=_LEFT - 8, y=y + 4, text_anchor="end")
        wanted = self.seconds / 10
        step = next((s for s in _TIME_STEPS if s >= wanted), 3600 * math.ceil(wanted / 3600))
        for at in range(0, int(self.seconds) + 1, step):
            yield tag("text", durations.to_text(at), x=self.x(at), y=164, text_anchor="middle")

    def _marks(self, marks: Sequence[Mark]) -> Iterator[Markup]:
        for index, mark in enumerate(marks):
            x, y = self.x(mark.at), 12 + 14 * (index % 2)
            kind, is_late = "cause" if mark.ref else "phase", x > _WIDTH * 0.8
            yield tag("path", class_=f"mark {kind}", d=f"M{x} {y - 10}V{_BOTTOM}")
            place = {"x": x - 4 if is_late else x + 4, "text_anchor": "end" if is_late else "start"}
            yield tag("text", mark.label, class_=kind, y=y, **place)


def pods(name: str, steps: Sequence[Step], marks: Sequence[Mark], seconds: float) -> Markup:
    most = max(max(c.desired, c.updated + c.old, c.available) for _, c in steps)
    axes = _Axes(seconds, most)
    shapes, available, desired = [], "", ""
    for (start, counts), (end, _) in pairwise([*steps, Step(axes.seconds, steps[-1].counts)]):
        total = counts.old + counts.updated
        tip = f"{start:.1f}s: {counts.updated} new, {counts.old} old, {counts.available} available"
        shapes.append(axes.box((start, end), 0, counts.old, "old", tip))
        shapes.append(axes.box((start, end), counts.old, total, "new", tip))
        available += f"L{axes.x(start)} {axes.y(counts.available)}H{axes.x(end)}"
        desired += f"L{axes.x(start)} {axes.y(counts.desired)}H{axes.x(end)}"
    shapes.append(tag("path", class_="desired", d=f"M{desired[1:]}"))
    shapes.append(tag("path", class_="available", d=f"M{available[1:]}"))
    return axes.chart(f"Pods of {name} over time", shapes, marks)


def requests(timeline: Sequence[Second], marks: Sequence[Mark], seconds: float) -> Markup:
    axes = _Axes(seconds, max(second.sent for second in timeline))
    shapes = []
    for at, sent, failed in timeline:
        tip = f"{at}s: {failed} of {sent} failed"
        shapes.append(axes.box((at, at + 1), 0, sent, "answered", tip))
        if failed:
            shapes.append(axes.box((at, at + 1), 0, failed, "lost", tip))
    return axes.chart("Requests each second", shapes, marks)
