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
    r"(?:\ HTTP/[\d.]{1,3})?\"?"
    r"(?:\ from\ \S{1,60}+)?"  # chi
    r"(?:\ (?:-|=>|->|-->|\||responded|status:?))?"
    rf"\ {{1,8}}+\(?(?P<status>{_STATUS}|0)(?![\w.]|\ ?ms\b)"
)
_BEFORE_METHOD = re.compile(
    rf" (?:(?P<columns>{_STATUS}) \| *+(?P<took>[^|]{{1,24}}+)\|[^|]{{0,60}}+\| *+$"  # gin
    rf"|(?P<bare>{_STATUS}) $"  # Tornado
    rf"|\[(?P<bracketed>{_STATUS})\]: $"  # PHP
    rf"|(?:-?\d{{1,9}}+/){{4}}\+?\d{{1,9}}+ (?P<timed>{_STATUS}) )"  # HAProxy
)
_ENVOY = re.compile(r' \S++(?: \S++ \S++ "[^"]*+")? \d++ \d++ (\d{1,9}) (?:\d++|-) "')
_AGENT = re.compile(r'"[^"]*+" "[^"]*+"')
_TIMED = re.compile(rf"[ =(]{_DURATION}")
_NGINX_TIME = re.compile(r" (?:rt|request_time)=\"?(\d{1,6}\.\d{1,6})")
_COMPLETED = re.compile(rf"(?:Completed|Sent) ({_STATUS}) (?:[A-Z][\w-]*+ ){{0,5}}+in {_DURATION}")
_FINISHED = re.compile(rf"Request finished HTTP/\S++ [A-Z]++ (\S++) [^\n]{{0,80}}?- ({_STATUS}) ")
_UWSGI = re.compile(rf" => generated \d++ bytes in (\d{{1,9}}) msecs \(HTTP/\S++ ({_STATUS})\)")
_OUTBOUND = re.compile(
    r"http request: |httpclient|outbound|outgoing|calling|upstream|fetch|request to"
    r"|client\b(?![=:])|https?://[^\s/]{1,260}+ \"$"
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
    if not is_common_format and _is_outbound(line[: start.start()]):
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
    if start[2][0] != "/" or _is_outbound(line[: start.start()]):
        return None
    if found := _UWSGI.match(line, start.end()):
        return Request(int(found[2]), start[2], int(found[1]) / 1000)
    before = _BEFORE_METHOD.search(" " + line[max(0, start.start() - 160) : start.start()])
    if before is None:
        return None
    if before["columns"]:
        return Request(int(before["columns"]), start[2], duration(before["took"]))
    if before["bare"]:
        seconds = _duration_in(line, start.end())
        return None if seconds is None else Request(int(before["bare"]), start[2], seconds)
    return Request(int(before["bracketed"] or before["timed"]), start[2])


def _is_outbound(header: str) -> bool:
    return _OUTBOUND.search(header.lower()) is not None


def _duration_in(line: str, start: int) -> float | None:
    if found := _TIMED.search(line, start - 1, start + 200):
        return float(found[1]) * _SECONDS_IN[found[2]]
    found = _NGINX_TIME.search(line, start)
    return found and float(found[1])
