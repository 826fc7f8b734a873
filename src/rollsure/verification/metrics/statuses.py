"""Finds how a request ended from the labels of its series."""

import re
from collections.abc import Mapping
from http import HTTPStatus
from typing import NamedTuple

from rollsure.verification.readings import StatusClass

_CODE_NAMES = r"code|status|(?:code|status)_?(?:class|family|group|range)|\brc|\bresponse"
_OUTCOME_NAMES = r"outcome|result|classification"
MAY_HAVE_STATUS = re.compile(rf'(?:{_CODE_NAMES}|{_OUTCOME_NAMES}|error_type)\s*=|\dxx"', re.I)
"""A quick test of the labels' text, which saves parsing most series."""
_LABEL = re.compile(rf"(?:{_CODE_NAMES}|{_OUTCOME_NAMES})$", re.I)
_OTHER_CODES = re.compile(r"exit|country|area|zip|postal|currency|product|cache|upstream", re.I)
_HTTP = re.compile(r"(?:http_?|status_?)?([1-5](?:\d\d|xx))(?:\.0|s| .*)?", re.I)

# In the order of their numbers.
_GRPC = (
    *("OK", "Canceled", "Unknown", "InvalidArgument", "DeadlineExceeded", "NotFound"),
    *("AlreadyExists", "PermissionDenied", "ResourceExhausted", "FailedPrecondition", "Aborted"),
    *("OutOfRange", "Unimplemented", "Internal", "Unavailable", "DataLoss", "Unauthenticated"),
)
_GRPC_SERVER_ERRORS = frozenset(
    ("Unknown", "DeadlineExceeded", "Unimplemented", "Internal", "Unavailable", "DataLoss")
)
_GRPC_NAMES = {
    **{name.lower(): name for name in _GRPC},
    **{str(number): name for number, name in enumerate(_GRPC)},
    "cancelled": "Canceled",
}
_HTTP_NAMES = {status.name.replace("_", "").lower(): str(status.value) for status in HTTPStatus}
_OUTCOMES = {
    **dict.fromkeys(
        ("ok", "success", "successful", "succeeded", "redirection", "informational"),
        StatusClass.SUCCESS,
    ),
    "clienterror": StatusClass.CLIENT_ERROR,
    **dict.fromkeys(
        ("servererror", "error", "err", "failure", "failed", "fail", "exception", "timeout"),
        StatusClass.SERVER_ERROR,
    ),
}
_WORST_LAST = (StatusClass.SUCCESS, StatusClass.CLIENT_ERROR, StatusClass.SERVER_ERROR)


class Status(NamedTuple):
    text: str
    """A code, or a word from a fixed list, so it is safe to show."""
    status_class: StatusClass
    is_code: bool = True
    """False for a word such as "error", which any kind of work may end with."""


def status_of(labels: Mapping[str, str], *, is_rpc: bool) -> Status | None:
    """Returns the worst that the labels say: a failed gRPC call has the HTTP status 200."""
    found = [
        status
        for name, value in labels.items()
        # A class such as 5xx is a status under any name.
        if (_LABEL.search(name) or value[1:].lower() == "xx") and not _OTHER_CODES.search(name)
        if (status := _status(name.lower(), value, is_rpc=is_rpc))
    ]
    if not found and "error_type" in labels:
        # OpenTelemetry gives no status to a request that ended without a reply.
        return Status("error", StatusClass.SERVER_ERROR, is_code=False)
    return max(found, key=_weight, default=None)


def _weight(status: Status) -> tuple[bool, bool, int]:
    """An error outweighs a success, and then a code outweighs a word."""
    severity = _WORST_LAST.index(status.status_class)
    return severity > 0, status.is_code, severity


def _status(label: str, value: str, *, is_rpc: bool) -> Status | None:
    if code := _HTTP.fullmatch(value):
        return _http(code[1].lower())
    if label.endswith("class") and value in ("1", "2", "3", "4", "5"):
        return _http(f"{value}xx")
    word = re.sub(r"[ _-]", "", value).lower().removeprefix("statuscode.")
    if (is_rpc or "rpc" in label) and "http" not in label and word in _GRPC_NAMES:
        return _grpc(_GRPC_NAMES[word])
    if word in _OUTCOMES:
        return Status(value.strip(" _-")[:20], _OUTCOMES[word], is_code=False)
    if word in _HTTP_NAMES:
        return _http(_HTTP_NAMES[word])._replace(is_code=False)
    if word in _GRPC_NAMES and word != "unknown" and not word.isdigit():
        return _grpc(_GRPC_NAMES[word])._replace(is_code=False)
    return None


def _http(code: str) -> Status:
    classes = {"4": StatusClass.CLIENT_ERROR, "5": StatusClass.SERVER_ERROR}
    return Status(code, classes.get(code[0], StatusClass.SUCCESS))


def _grpc(name: str) -> Status:
    if name in _GRPC_SERVER_ERRORS:
        return Status(name, StatusClass.SERVER_ERROR)
    return Status(name, StatusClass.SUCCESS if name == "OK" else StatusClass.CLIENT_ERROR)
