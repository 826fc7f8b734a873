"""Reads a pod's reply, and tells it from the API server's own."""

import asyncio
import contextlib
import re
import zlib
from collections.abc import Mapping

import aiohttp

from rollsure.cluster.protocol import ApiError
from rollsure.cluster.proxy import ProxyReply
from rollsure.core.errors import RollsureError
from rollsure.kubernetes import failures
from rollsure.kubernetes.connections import release

TIMED_OUT = "timed out"
NO_ENDPOINTS = ProxyReply(fault="no endpoints available", is_pods_fault=True)
CUT_SHORT = ProxyReply(fault="the reply was cut short", is_pods_fault=True)
NO_ROUTE = ProxyReply(fault="the API server cannot reach the pod")
DENIED = ProxyReply(fault="an admission controller denied the request")
BARRED = (NO_ROUTE, DENIED)
"""After these, a forwarded port may still work."""

NO_CONTACT = (RollsureError, *failures.NO_REPLY)

STATUS_BYTES = 16 << 10
"""The API server's own error is never longer than this."""

_DRAIN_BYTES = 64 << 10
_DRAIN_SECONDS = 0.05
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32

# The API server or the connection to it would act on these, so they are never passed on.
_RESERVED_HEADERS = re.compile(
    r"(proxy-)?authorization|impersonate-.*|x-remote-.*|audit-id|host|connection|upgrade"
    r"|content-length|transfer-encoding|accept-encoding",
    re.IGNORECASE,
)
_PASSING_ON = re.compile(r"error trying to reach service|error dialing backend|Trying to reach")
# The second group of causes is that of Konnectivity and other tunnels from the control plane.
_CANNOT_DIAL = re.compile(
    r"dial .*(i/o timeout|timed out|not permitted|permission denied)|no route to host|unreachable"
    r"|No agent available|proxy error from|dial timeout|no tunnels|failed to find Session"
)
_PODS_FAULTS = (
    ("connection refused", re.compile(r"connection refused")),
    ("connection reset", re.compile(r"connection reset|broken pipe|EOF|server closed")),
    ("TLS failed", re.compile(r"tls: |TLS handshake|HTTP response to HTTPS")),
    ("the reply was not HTTP", re.compile(r"malformed (HTTP|MIME)|transport connection broken")),
)


def headers_to_send(headers: Mapping[str, str]) -> dict[str, str]:
    kept = {name: text for name, text in headers.items() if not _RESERVED_HEADERS.fullmatch(name)}
    return kept if "accept" in map(str.lower, kept) else {"Accept": "*/*", **kept}


async def read_body(response: aiohttp.ClientResponse, limit: int) -> bytes:
    """Returns the decompressed body, or `limit` bytes and one more, and releases the reply."""
    is_packed = response.headers.get("Content-Encoding", "").lower() in ("gzip", "deflate")
    unpacker = zlib.decompressobj(_GZIP_OR_ZLIB) if is_packed else None
    body = bytearray()
    try:
        while len(body) <= limit and (chunk := await response.content.readany()):
            room = limit + 1 - len(body)
            body += unpacker.decompress(chunk, room) if unpacker else chunk[:room]
            if unpacker and unpacker.eof:
                break
        if unpacker and 0 < len(body) <= limit and not unpacker.eof:
            raise aiohttp.ClientPayloadError
        await _drain(response)
    except zlib.error:
        raise aiohttp.ClientPayloadError from None
    finally:
        release(response)
    return bytes(body)


async def _drain(response: aiohttp.ClientResponse) -> None:
    """Skips a short remainder, so that the connection can be used again."""
    left = _DRAIN_BYTES
    with contextlib.suppress(*failures.NO_REPLY):
        async with asyncio.timeout(_DRAIN_SECONDS):
            while left > 0 and not response.content.at_eof():
                left -= len(await response.content.readany())


def from_pod(status: int, body: bytes, limit: int) -> ProxyReply:
    return ProxyReply(status=status, body=body[:limit], is_cut=len(body) > limit)


def pods_fault(message: str) -> ProxyReply | None:
    """Reads the error of a connection to a pod, if it shows that the pod is to blame."""
    fault = next((fault for fault, words in _PODS_FAULTS if words.search(message)), None)
    return ProxyReply(fault=fault, is_pods_fault=True) if fault else None


def from_status(said: ApiError, kind: str) -> ProxyReply | None:
    """Returns the fault that the API server reports, or None if the Status is the pod's own."""
    message, plural = said.summary, f"{kind.lower()}s"
    if said.status == 403 and f'resource "{plural}/proxy"' in message:
        raise failures.to_error(said)
    if said.status == 404 and said.about in (plural, "endpoints", "namespaces"):
        return gone(kind)
    if said.status == 400 and "address not allowed" in message:
        return ProxyReply(fault="the pod has no address")
    if failures.is_denial(said):
        return DENIED
    if said.status < 500 and said.status != 429:
        return None
    if NO_ENDPOINTS.fault in message:
        return NO_ENDPOINTS
    if "no service port" in message:
        return no_such_port()
    if not _PASSING_ON.search(message):
        return ProxyReply(fault=f"the API server answered HTTP {said.status}")
    is_tunnel_down = "dial unix" in message
    if is_tunnel_down or (_CANNOT_DIAL.search(message) and "connection refused" not in message):
        return NO_ROUTE
    return pods_fault(message) or NO_ROUTE


def no_contact(error: BaseException) -> ProxyReply:
    reason = error.summary if isinstance(error, RollsureError) else failures.describe(error)
    return ProxyReply(fault=f"no reply from the API server: {reason}")


def gone(kind: str) -> ProxyReply:
    return ProxyReply(fault="the pod is gone" if kind == "Pod" else "the Service does not exist")


def no_such_port() -> ProxyReply:
    return ProxyReply(fault="the Service has no such port")
