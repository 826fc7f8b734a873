"""Recognizes the line that an access log in plain text writes for each request."""

import re
from typing import NamedTuple


class Request(NamedTuple):
    status: int
    """0 if the server gave no reply."""
    target: str
    """The path, which may have a query. Empty if the line names none."""
    seconds: float | None = None
    has_agent: bool = False
    """The line names the client's User-Agent."""


METHODS = "GET|POST|PUT|PATCH|DELETE|HEAD|OPTIONS"
_SECONDS_IN = {
    "ns": 1e-9,
    "us": 1e-6,
    "\u00b5s": 1e-6,
    "\u03bcs": 1e-6,
    "ms": 1e-3,
    "s": 1.0,
}
_DURATION = rf"(\d{{1,12}}+(?:\.\d{{1,12}}+)?) ?({'|'.join(_SECONDS_IN)})\b"
_WHOLE_DURATION = re.compile(rf"(?:(\d{{1,4}})m)?{_DURATION}")
_STATUS = r"[1-5]\d\d"

_METHOD = re.compile(rf"({METHODS})(?:\ {{1,8}}+|\ ?\|\ )\"?(/[^\s\"]*+|https?://[^\s\"]*+)")
_AFTER_TARGET = re.compile(
    r"(?P<protocol>\ HTTP/[\d.]{1,3})?\"?"
    r"(?:\ from\ \S{1,60}+)?"  # chi
    r"(?:\ (?:-|=>|->|-->|\||responded|status:?))?"
    rf"\ {{1,8}}+\(?(?P<status>{_STATUS}|0)(?![\w.]|\ ?ms\b)"
)
_BEFORE_METHOD = re.compile(rf"({_STATUS}) \| *+([^|]{{1,24}}+)\|[^|]{{0,60}}+\| *+$|({_STATUS}) $")
_ENVOY = re.compile(r' \S++(?: \S++ \S++ "[^"]*+")? \d++ \d++ (\d{1,9}) (?:\d++|-) "')
_AGENT = re.compile(r'"[^"]*+" "[^"]*+"')
_TIMED = re.compile(rf"(?<![\w.]){_DURATION}|\b(?:rt|request_time)=(\d{{1,6}}\.\d{{1,6}})")
_COMPLETED = re.compile(rf"(?:Completed|Sent) ({_STATUS}) [A-Za-z ]{{0,40}}?in {_DURATION}")
_FINISHED = re.compile(rf"Request finished HTTP/\S++ [A-Z]++ (\S++) [^\n]{{0,80}}?- ({_STATUS}) ")
_UWSGI = re.compile(rf" => generated \d++ bytes in (\d{{1,9}}) msecs \(HTTP/\S++ ({_STATUS})\)")
_OUTBOUND = re.compile(
    r"HTTP Request: |HttpClient|(?i:outbound|outgoing|calling|upstream|fetch|request to|client\b)"
    r"|https?://\S++ \"$"
)
_OUTBOUND_CLUSTER = re.compile(r" (?:outbound\||PassthroughCluster|BlackHoleCluster)")


def duration(text: str) -> float | None:
    """Returns the seconds of a duration that names its unit, such as 12.5ms or 1m3s."""
    found = _WHOLE_DURATION.fullmatch(text.strip())
    return found and int(found[1] or 0) * 60 + float(found[2]) * _SECONDS_IN[found[3]]


def parse(line: str) -> Request | None:
    """Returns the request that the container served, and None for one that it sent."""
    if "Request finished " in line and (found := _FINISHED.search(line)):
        return Request(int(found[2]), found[1], _duration_in(line, found.end()))
    if start := _METHOD.search(line):
        return _around(line, start)
    if " in " in line and (found := _COMPLETED.search(line)):
        return Request(int(found[1]), "", float(found[2]) * _SECONDS_IN[found[3]])
    return None


def target_in(line: str) -> str:
    """Returns the path after the first HTTP method in a line, or nothing."""
    found = _METHOD.search(line)
    return found[2] if found else ""


def _around(line: str, start: re.Match[str]) -> Request | None:
    target = start[2]
    after = _AFTER_TARGET.match(line, start.end())
    if after is None:
        return _with_status_elsewhere(line, start)
    is_common_format = line.endswith('] "', 0, start.start())
    if not is_common_format and _OUTBOUND.search(line, 0, start.start()):
        return None
    # A client logs the whole URL. Of the servers, only chi does.
    if target[0] != "/" and " from " not in after[0]:
        return None
    status, end = int(after["status"]), after.end()
    if line[0] == "[" and (envoy := _ENVOY.match(line, end)):
        if _OUTBOUND_CLUSTER.search(line, end):
            return None
        return Request(status, target, int(envoy[1]) / 1000, has_agent=True)
    if status == 0:
        return None
    if agent := _AGENT.search(line, end):
        return Request(status, target, _duration_in(line, agent.end()), has_agent=True)
    return Request(status, target, _duration_in(line, end))


def _with_status_elsewhere(line: str, start: re.Match[str]) -> Request | None:
    if start[2][0] != "/" or _OUTBOUND.search(line, 0, start.start()):
        return None
    if found := _UWSGI.match(line, start.end()):
        return Request(int(found[2]), start[2], int(found[1]) / 1000)
    # gin, Fiber and Tornado put the status first.
    before = _BEFORE_METHOD.search(line, max(0, start.start() - 100), start.start())
    if before is None or line[before.start() - 1 : before.start()] not in ("", " "):
        return None
    if before[1]:
        return Request(int(before[1]), start[2], duration(before[2]))
    seconds = _duration_in(line, start.end())
    return None if seconds is None else Request(int(before[3]), start[2], seconds)


def _duration_in(line: str, start: int) -> float | None:
    found = _TIMED.search(line, start)
    if found is None:
        return None
    return float(found[3]) if found[3] else float(found[1]) * _SECONDS_IN[found[2]]
