"""Reads the server's refusals and warnings."""

import json
import re
from collections.abc import Iterable
from typing import Any

from rollsure.cluster.protocol import ApiError, StatusCause
from rollsure.core.errors import ForbiddenError, RollsureError
from rollsure.core.objects import dig

_DENIED = re.compile(
    r'User "(?P<who>.*?)" cannot (?P<verb>\S+) (?:path "(?P<path>.*?)"|resource "(?P<resource>.*?)"'
    r' in API group "(?P<group>.*?)"(?: in the namespace "(?P<namespace>.*?)")?)'
)
_ESCALATION = "is attempting to grant RBAC permissions not currently held"
_WARNING = re.compile(r'(?:^|,)\s*299 \S+ "((?:[^"\\]|\\.)*)"')
_EXCERPT = 200


def from_reply(code: int, body: bytes) -> ApiError:
    """A reply that is no Status, such as a load balancer's page, has an empty `reason`."""
    try:
        status = json.loads(body)
    except (ValueError, RecursionError):
        status = None
    if dig(status, "kind") == "Status":
        return from_status(status, code)
    text = " ".join(re.sub(r"<[^<>]*>", " ", body[:8192].decode(errors="replace")).split())
    return ApiError(code, "", f"HTTP {code}: {text[:_EXCERPT]}" if text else f"HTTP {code}")


def from_status(status: Any, code: int) -> ApiError:
    causes = dig(status, "details", "causes")
    return ApiError(
        code,
        str(dig(status, "reason") or "Unknown"),
        str(dig(status, "message") or f"HTTP {code}"),
        causes=[
            StatusCause(*(str(dig(cause, key, default="")) for key in StatusCause._fields))
            for cause in (causes if isinstance(causes, list) else ())
        ],
        about=str(dig(status, "details", "kind", default="")),
    )


def is_denial(error: ApiError) -> bool:
    """An admission controller's answer, which may come with any code."""
    return "denied the request" in error.summary or "denied request" in error.summary


def is_expired(error: ApiError) -> bool:
    """The server cannot serve from that resource version: it is too old, or too new."""
    return error.status == 410 or "Too large resource version" in error.summary


def is_disruption_budget(error: ApiError) -> bool:
    named = any(cause.reason == "DisruptionBudget" for cause in error.causes)
    return error.status == 429 and (named or "disruption budget" in error.summary)


def is_another_object(error: ApiError) -> bool:
    """A precondition on the UID or the resource version failed."""
    return error.status == 409 and "precondition" in error.summary.lower()


def lacks_rights(error: ApiError) -> bool:
    if error.status != 403 or is_denial(error):
        return False
    return not error.reason or _ESCALATION in error.summary or bool(_DENIED.search(error.summary))


def to_error(error: ApiError) -> RollsureError:
    if not lacks_rights(error):
        return error
    if denied := _DENIED.search(error.summary):
        return _forbidden(denied, error.summary)
    if error.reason:
        fix = "An account may grant only rights that it has. Give it those, or escalate and bind."
        first, *rest = error.summary.splitlines()
        return ForbiddenError(first.rstrip(":"), fix=fix, evidence=rest)
    return ForbiddenError(
        f"a gateway in front of the API server refused the request ({error.summary})",
        fix="Check that this machine's address and this account may reach the cluster.",
    )


def _forbidden(denied: re.Match[str], message: str) -> ForbiddenError:
    who, verb, namespace = denied["who"], denied["verb"], denied["namespace"]
    if denied["path"]:
        what, where, role = denied["path"], "", "ClusterRole"
    else:
        plural, slash, subresource = denied["resource"].partition("/")
        what = ".".join(filter(None, (plural, denied["group"]))) + slash + subresource
        where = f' in namespace "{namespace}"' if namespace else " across the cluster"
        role = "Role" if namespace else "ClusterRole"
    fix = f'Bind "{who}" to a {role} that allows {verb} on {what}{where}.'
    if who == "system:anonymous":
        fix = "The server saw no credential. Check the user of this kubeconfig context."
    return ForbiddenError(f'"{who}" may not {verb} {what}{where}', fix=fix, evidence=[message])


def parse_warnings(headers: Iterable[str]) -> list[str]:
    quoted = (text for header in headers for text in _WARNING.findall(header))
    plain = (re.sub(r"\\(.)", r"\1", text) for text in quoted)
    return [text.encode(errors="replace").decode() for text in plain]
