"""Reads the level, the message and the request from the fields of a JSON or logfmt line."""

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from rollsure.verification.logs import access, levels
from rollsure.verification.logs.access import Request
from rollsure.verification.logs.levels import Level

Fields = Mapping[str, Any]
"""The values of a line by their role, such as level or status."""

_HTTP = r"(?:http|req|request|httprequest|res|resp|response|httpresponse|access|upstream){0,2}"
_TIME = r"(?:duration|latency|elapsed|took|responsetime|requesttime|timetaken|dur)"
# Each name is matched in lower case, with its parents' names before it and without punctuation.
_ROLES = {
    "level": r"(?:log|record)?(?:level|lvl|severity)(?:name|text)?|l|s|logsyslogseveritycode",
    "otel_level": r"severitynumber",
    "python_level": r"levelno",
    "message": r"(?:fields|record|short|rendered)?(?:msg|message)|m|mt|messagetemplate|event|body",
    "error": r"(?:err|error|exception|exc)(?:message|msg)?|x",
    "stack": r"(?:err|error|exception)?(?:stack|stacktrace|traceback)|excinfo",
    # These are the figures of a request that was passed on, so they must not match below.
    "foreign": r"(?:http)?(?:upstream|backend|origin)(?:status|statuscode|responsetime)",
    "status": rf"{_HTTP}(?:status|statuscode)|(?:http|response)code|downstreamstatus|code",
    "route": rf"{_HTTP}(?:route|routepattern)",
    "path": rf"{_HTTP}(?:path|uri|url|urlpath|urloriginal|originalurl|target|endpoint)",
    "request_line": r"request|requestline",
    "method": rf"{_HTTP}(?:method|verb)",
    "agent": rf"{_HTTP}(?:headers)?useragent(?:original)?|ua|agent",
    "direction": r"direction|(?:span)?kind|upstreamcluster",
    "logger": r"logger(?:name)?|component|category|sourcecontext",
    "request_id": r"reqid|requestid",
    "milliseconds": rf"{_HTTP}{_TIME}(?:in)?(?:ms|millis|milliseconds)",
    "microseconds": rf"{_HTTP}{_TIME}(?:us|micros|microseconds)",
    "nanoseconds": rf"{_HTTP}{_TIME}(?:ns|nanos|nanoseconds)|eventduration",
    "seconds": rf"{_HTTP}{_TIME}(?:s|sec|secs|seconds)",
    "duration": rf"{_HTTP}{_TIME}(?:human)?",
}
_ROLE = re.compile("|".join(f"(?P<{role}>{names})" for role, names in _ROLES.items()))
_PUNCTUATION = re.compile(r"[^a-z0-9]")
_WRAPPERS = re.compile(r"^(?:attributes|properties|context|extra|fields|state|data|span|mdc)+(?=.)")
_UNITS = {"milliseconds": 1e-3, "microseconds": 1e-6, "nanoseconds": 1e-9, "seconds": 1.0}
# The numbers at which each logger's warnings and errors begin.
_OPENTELEMETRY = 13, 17
_PYTHON = 30, 40
_PINO = 40, 50
_MONOLOG = 300, 400
_GOOGLE_CLOUD = 400, 500
_SCALES = {
    **dict.fromkeys(("lineno", "funcName", "pathname", "asctime", "exc_info"), _PYTHON),
    "severity": _GOOGLE_CLOUD,
}
"""The scale that a field of this name gives away."""
_LONGEST_NAME = 64
_MOST_NAMES = 256
_DEEPEST = 3

_PAIR = re.compile(r'(?<!\S)([\w.@-]++)=(?:"((?:[^"\\]++|\\.)*+)"|(\S*+))')
_OUTBOUND = re.compile(
    r"outbound|outgoing|egress|http.?client|^client$|(?:passthrough|blackhole)cl"
)
_CALL = re.compile(
    r"outbound|outgoing|calling|(?:upstream|downstream|client|external) (?:request|call|response)"
)
_SERVED = re.compile(r"^(?:http )?request(?: completed?| finished|$)|\b(?:served|handled)\b")
_decode = json.JSONDecoder(strict=False).raw_decode


def of_json(line: str) -> Fields | None:
    try:
        document, _ = _decode(line)
    except (ValueError, RecursionError):
        return None
    found: dict[str, Any] = {}
    _collect(document, "", found, _DEEPEST)
    if "level" in found and not isinstance(found["level"], str):
        found["scale"] = next((_SCALES[key] for key in _SCALES if key in document), None)
    return found


def of_logfmt(line: str) -> Fields:
    found: dict[str, Any] = {}
    roles = _roles_under("")
    for name, quoted, bare in _PAIR.findall(line):
        if (role := roles[name]) and role not in found:
            found[role] = quoted or bare
    return found


def _collect(document: Mapping[str, Any], parents: str, found: dict[str, Any], depth: int) -> None:
    nested = []
    roles = _roles_under(parents)
    for key, value in document.items():
        if type(value) is dict:
            nested.append(key)
        elif (role := roles[key]) and value is not None:
            known = found.get(role)
            # A nested field never replaces an outer one.
            if known is None or (not parents and _is_surer(role, value, known)):
                found[role] = value
    for key in nested if depth > 1 else ():
        if len(key) <= _LONGEST_NAME:
            _collect(document[key], f"{parents}{key}.", found, depth - 1)


class _Roles(dict[str, str | None]):
    """The role of each field under the same parents. It remembers a bounded number of names."""

    def __init__(self, parents: str) -> None:
        self._parents = parents

    def __missing__(self, name: str) -> str | None:
        if len(name) > _LONGEST_NAME:
            return None
        if len(self) >= _MOST_NAMES:
            self.clear()
        self[name] = _role(self._parents + name)
        return self[name]


_roles_under = lru_cache(maxsize=128)(_Roles)


def _is_surer(role: str, value: object, known: object) -> bool:
    """Of two fields with one role, says whether the later is easier to read."""
    if role == "level":
        return _named_level(known) is None and _named_level(value) is not None
    if role == "duration":
        return isinstance(value, str)
    return role == "status" and _status(known) is None


def _role(name: str) -> str | None:
    if name in ("request_time", "responseTime"):
        # These are nginx's and pino's, whose units are fixed.
        return "seconds" if name == "request_time" else "milliseconds"
    plain = _PUNCTUATION.sub("", name.lower())
    found = _ROLE.fullmatch(plain)
    if found is None and (found := _ROLE.fullmatch(_WRAPPERS.sub("", plain))):
        # A level among the program's own data may be that of anything.
        return None if "level" in str(found.lastgroup) else found.lastgroup
    return found and found.lastgroup


def level(fields: Fields) -> Level | None:
    value = fields.get("level")
    if named := _named_level(value):
        return named
    if (number := _number(fields.get("otel_level"))) is not None:
        return levels.on_scale(number, _OPENTELEMETRY)
    if (number := _number(fields.get("python_level"))) is not None:
        return levels.on_scale(number, _PYTHON)
    if number := _number(value):
        return _numbered_level(number, fields.get("scale"))
    # Datadog calls the level a status.
    return Level.ERROR if fields.get("status") == "error" or text(fields, "stack") else None


def _numbered_level(number: float, scale: tuple[int, int] | None) -> Level | None:
    """Each logger has its own scale, which the number itself mostly gives away."""
    if number < 8:
        return levels.of_syslog(number)
    if number % 10:
        return levels.on_scale(number, _OPENTELEMETRY) if number <= 24 else None
    if scale is None or (scale[0] >= 100) != (number >= 100):
        scale = _MONOLOG if number >= 100 else _PINO
    return levels.on_scale(number, scale)


def _named_level(value: object) -> Level | None:
    if type(value) is not str or len(value) > 16:
        return None
    return levels.of_word(value) or levels.of_letter(value)


def text(fields: Fields, role: str) -> str:
    value = fields.get(role)
    return value if type(value) is str else ""


def request(fields: Fields) -> Request | None:
    """Returns the request that the container served, and None for one that it sent."""
    if "status" not in fields or (status := _status(fields["status"])) is None:
        return None
    for role in ("direction", "logger"):
        if role in fields and _OUTBOUND.search(text(fields, role)[:200].lower()):
            return None
    target = target_of(fields)
    seconds = _seconds(fields)
    has_agent = "agent" in fields
    is_url = target.startswith(("http://", "https://"))
    message = text(fields, "message")[:200].lower()
    is_answer = _SERVED.search(message) or (seconds is not None and "request_id" in fields)
    if not (target[:1] == "/" or is_url or "method" in fields or is_answer):
        return None
    if not has_agent and (is_url or _CALL.search(message)):
        return None
    return Request(status, target, seconds, has_agent)


def target_of(fields: Fields) -> str:
    return (
        text(fields, "route")
        or text(fields, "path")
        or access.target_in(text(fields, "request_line") or text(fields, "message")[:200])
    )


def _status(value: object) -> int | None:
    number = _number(value)
    return int(number) if number is not None and 100 <= number <= 599 else None


def _seconds(fields: Fields) -> float | None:
    for role, unit in _UNITS.items():
        if role in fields and (number := _number(fields[role])) is not None:
            return number * unit
    value = fields.get("duration")
    return access.duration(value) if type(value) is str else None


def _number(value: Any) -> float | None:
    if type(value) in (int, float):
        return value if 0 <= value < 1e15 else None
    is_number = type(value) is str and len(value) < 24 and value.replace(".", "", 1).isdecimal()
    return float(value) if is_number else None
