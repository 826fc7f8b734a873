"""Masks what differs from one line or one request to the next, so that like ones are grouped."""

import re

_PATTERN_WIDTH = 200
_ROUTE_WIDTH = 120
_SEGMENTS = 6

_VARIABLE = re.compile(
    r""""[^"]{0,200}+"|(?<!\w)'[^']{0,200}+'|(?<![\w@.:+-])(?=[A-Za-z_@.:+-]*+\d)[\w@.:+-]++"""
)
_DATE_WORD = re.compile(
    r"\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|AM|PM)\b"
)
_ORIGIN = re.compile(r"https?://[^/]*+")
_ID = re.compile(
    r"(?<=/)(?!v\d{1,2}(?:(?:alpha|beta)\d)?(?:/|$))"
    r"(?:\d[^/]*+|[^/\d]*+\d[^/\d]*+\d[^/]*+|[^/@%]*+[@%][^/]*+|[^/]{33,}+)"
)


def of_line(text: str) -> str:
    return _DATE_WORD.sub("#", _VARIABLE.sub("#", text[: 2 * _PATTERN_WIDTH]))[:_PATTERN_WIDTH]


def path_of(target: str) -> str:
    """Returns the path of a URL or of a request's target, without its query."""
    path = target.partition("?")[0].partition(";")[0]
    if path[:1] != "/" and (origin := _ORIGIN.match(path)):
        return path[origin.end() :] or "/"
    return path


def route_of(path: str) -> str:
    """Returns a path with each ID replaced, such as /orders/:id."""
    route = _ID.sub(":id", path[: 4 * _ROUTE_WIDTH])
    if route.count("/") > _SEGMENTS:
        route = "/".join([*route.split("/")[: _SEGMENTS + 1], "..."])
    return route[:_ROUTE_WIDTH]
