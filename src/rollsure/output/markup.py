"""Builds HTML and SVG in which text can never become markup."""

import math
from collections.abc import Iterable, Sequence
from html import escape

from rollsure.output.text import visible

_TIME_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)


class Markup(str):
    """HTML that `tag` built. Any other text is escaped, so it cannot become markup."""

    __slots__ = ()


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """An HTML element. In an attribute's name, `_` stands for `-`, and a last `_` is dropped."""
    listed = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_text(value)}"'
        for key, value in attributes.items()
    )
    inner = "".join(child if isinstance(child, Markup) else _text(child) for child in children)
    return Markup(f"<{name}{listed}>{inner}</{name}>")


def _text(value: object) -> str:
    return escape("\n".join(map(visible, str(value).split("\n"))))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> list[Markup]:
    """Returns the table, or nothing if it has no rows."""
    body = [tag("tr", *(tag("td", cell) for cell in row)) for row in rows]
    head = tag("thead", tag("tr", *(tag("th", heading) for heading in headings)))
    return [tag("div", tag("table", head, tag("tbody", *body)), class_="wide")] if body else []


def time_step(least: float) -> int:
    """Returns a round number of seconds between the labels of a time axis."""
    return next((step for step in _TIME_STEPS if step >= least), 3600 * math.ceil(least / 3600))
