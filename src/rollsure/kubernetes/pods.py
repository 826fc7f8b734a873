"""Asks a kubelet whether a container runs, and a pod whether a port accepts connections."""

import asyncio
import time

import aiohttp

from rollsure.cluster.pods import ContainerRun
from rollsure.kubernetes import failures
from rollsure.kubernetes.connections import release
from rollsure.kubernetes.transport import Request, Transport

_ANSWERS_WITHIN = 3.0
_STAYS_OPEN_FOR = 0.25
_ANY = {"Accept": "*/*"}
_REFUSED = "connection refused"
# A server of another protocol accepts the connection, and then does one of these.
_NOT_HTTP = ("malformed HTTP", "EOF", "connection reset", "server closed")
# The kubelet writes its own errors into the log that it sends.
_CANNOT_FOLLOW = (b"fsnotify", b"failed to watch file")


async def container_run(
    transport: Transport, pod_path: str, container: str, *, restarts: int
) -> ContainerRun:
    """A followed log stays open only while the runtime says that the container runs."""
    path, params = f"{pod_path}/log", {"container": container, "tailLines": "0"}
    asked = time.monotonic()

    async def follow(response: aiohttp.ClientResponse) -> ContainerRun:
        if response.status >= 300:
            said = failures.from_reply(response.status, await transport.read(response, 1 << 16))
            return ContainerRun.NO_ANSWER if _REFUSED in said.summary else ContainerRun.UNKNOWN
        last = b""
        try:
            # A slow kubelet also takes longer to find that the container has ended.
            async with asyncio.timeout(max(_STAYS_OPEN_FOR, 2 * (time.monotonic() - asked))):
                async for chunk in response.content.iter_any():
                    last = chunk
        except TimeoutError:
            return ContainerRun.RUNNING
        finally:
            release(response)
        is_error = any(text in last for text in _CANNOT_FOLLOW)
        return ContainerRun.UNKNOWN if is_error else ContainerRun.ENDED

    async def exists(response: aiohttp.ClientResponse) -> bool:
        release(response)
        return response.status == 200

    try:
        found = await transport.send_once(_get(path, params | {"follow": "true"}), follow)
        if found is ContainerRun.RUNNING and not restarts:
            earlier_log = _get(path, params | {"previous": "true"})
            return ContainerRun.ENDED if await transport.send_once(earlier_log, exists) else found
    except TimeoutError:
        return ContainerRun.NO_ANSWER
    except failures.NO_REPLY:
        return ContainerRun.UNKNOWN
    return found


async def is_listening(transport: Transport, pod_path: str, port: int) -> bool | None:
    """Sends one request through the API server's proxy. Any reply from the pod will do."""

    async def read(response: aiohttp.ClientResponse) -> bool | None:
        if response.status < 400:
            release(response)
            return True
        said = failures.from_reply(response.status, await transport.read(response, 1 << 16))
        if not said.reason:
            # It is no Status, so it is the pod's own, unless a gateway refused to pass it on.
            # The API server adds this header to whatever passes through it.
            may_be_gateways = response.status in (403, 502, 504)
            return None if may_be_gateways and "Audit-Id" not in response.headers else True
        if response.status >= 500 and _REFUSED in said.summary and f":{port}:" in said.summary:
            return False
        return True if any(text in said.summary for text in _NOT_HTTP) else None

    try:
        return await transport.send_once(_get(f"{pod_path}:{port}/proxy/", {}), read)
    except failures.NO_REPLY:
        return None


def _get(path: str, params: dict[str, str]) -> Request:
    return Request("GET", path, params, headers=_ANY, silence=_ANSWERS_WITHIN, once=True)
