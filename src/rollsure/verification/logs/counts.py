"""Counts the errors and the requests among the entries of one container's log."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from rollsure.verification.logs import access, fields, patterns, sources
from rollsure.verification.logs.access import Request
from rollsure.verification.logs.entries import Entry
from rollsure.verification.logs.sources import CheckedPaths
from rollsure.verification.readings import Durations

MOST_ROUTES = 50
MOST_PATTERNS = 50
OTHER = ""
"""The route or the pattern of whatever is beyond those limits."""

_SHORT_LINE = 200
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0)
_REQUEST_ID = re.compile(r"request_id=\S++|\[[0-9a-f-]{32,36}\]")
_NOT_FOUND = re.compile(
    r'(?:\[GET\] "|No static resource |No mapping for GET |Not Found: |Cannot GET )/?([\w/-]*+)'
)


@dataclass(slots=True)
class Counts:
    """The text in it is as it was logged, so it may hold Secret values."""

    seconds: float
    entries: int = 0
    requests: Counter[tuple[int, str]] = field(default_factory=Counter)
    """By status and route."""
    times: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    """The durations of the requests that succeeded, by route."""
    paths: dict[str, str] = field(default_factory=dict)
    """One path of each route."""
    errors: Counter[str] = field(default_factory=Counter)
    """By pattern."""
    samples: dict[str, str] = field(default_factory=dict)
    """One line of each pattern, and of each kind of failed request."""


def count(entries: Iterable[Entry], checked: CheckedPaths, seconds: float) -> Counts:
    counts, probes = Counts(seconds), checked.probes_in(seconds)
    started: dict[str, str] = {}
    for entry in entries:
        request = entry.request
        if request is None:
            if not entry.is_error:
                if target := _target(entry):
                    started[_request_id(entry)] = target
            elif _is_about_check(entry, checked):
                continue
            else:
                _add_error(counts, entry)
            counts.entries += 1
            continue
        # Rails, Phoenix and Fastify name the path when a request starts, and not when it ends.
        name = "" if request.target else _request_id(entry)
        path = patterns.path_of(request.target or started.pop(name, ""))
        if checked.is_only_checked(path) or _is_from_checker(entry):
            continue
        if not request.has_agent and request.status < 400 and probes.get(path):
            probes[path] -= 1
            continue
        counts.entries += 1
        # Without an ID, the path may be that of another request at the same time.
        _add_request(counts, entry, request, path if request.target or name else "")
    return counts


def durations(times: list[float]) -> Durations:
    ordered = sorted(times)
    buckets = {edge: bisect_left(ordered, edge * 1.000001) for edge in _BUCKETS}
    return Durations(len(ordered), sum(ordered), buckets)


def _add_request(counts: Counts, entry: Entry, request: Request, path: str) -> None:
    route = path if path in counts.paths else patterns.route_of(path)
    if route not in counts.paths:
        if len(counts.paths) >= MOST_ROUTES:
            route = path = OTHER
        counts.paths[route] = path
    counts.requests[request.status, route] += 1
    if entry.is_error:
        _add_error(counts, entry)
    elif request.status >= 500 and len(counts.samples) < MOST_PATTERNS:
        counts.samples.setdefault(f"{request.status} {route}", entry.text)
    # A 101 lasts as long as its WebSocket.
    if request.seconds is not None and 200 <= request.status < 400:
        counts.times[route].append(request.seconds)


def _add_error(counts: Counts, entry: Entry) -> None:
    description = entry.description
    pattern = patterns.of_line(description)
    if pattern not in counts.errors and len(counts.errors) >= MOST_PATTERNS:
        pattern = OTHER
    counts.errors[pattern] += 1
    if pattern not in counts.samples:
        is_short = entry.fields and not entry.exception and len(entry.text) <= _SHORT_LINE
        counts.samples[pattern] = entry.text if is_short else description


def _is_from_checker(entry: Entry) -> bool:
    agent = entry.fields.get("agent") if entry.fields else None
    return sources.is_from_checker(str(agent) if agent else entry.text)


def _request_id(entry: Entry) -> str:
    if entry.fields and "request_id" in entry.fields:
        return str(entry.fields["request_id"])
    found = _REQUEST_ID.search(entry.text, 0, 200)
    return found[0] if found else ""


def _target(entry: Entry) -> str:
    return fields.target_of(entry.fields) if entry.fields else access.target_in(entry.text)


def _is_about_check(entry: Entry, checked: CheckedPaths) -> bool:
    """Whether a probe or a scrape caused the error, as when nginx has no file called metrics."""
    missing = _NOT_FOUND.search(entry.description)
    target = f"/{missing[1]}" if missing else _target(entry)
    is_checked = target[:1] == "/" and checked.is_only_checked(patterns.path_of(target))
    return is_checked or _is_from_checker(entry)
