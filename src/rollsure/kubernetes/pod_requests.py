"""Sends a request to a pod or a Service in bounded time, and finds whom to blame for a fault."""

import asyncio
import json
import re
from dataclasses import replace
from functools import partial
from urllib.parse import unquote

import aiohttp

from rollsure.cluster.proxy import ProxyReply, ProxyRequest
from rollsure.core.errors import ForbiddenError, RollsureError
from rollsure.core.objects import Object, Ref, dig
from rollsure.kubernetes import failures, pod_replies
from rollsure.kubernetes.pod_proxy import PodProxy, path_of
from rollsure.kubernetes.shared_tasks import SharedTasks
from rollsure.kubernetes.transport import Request, Transport

MOST_AT_ONCE = 256
"""Each request holds a socket, and some must be left for the lock and for writes."""

_PATH = re.compile(r"/[!-~]*")
_OBJECT_BYTES = 2 << 20


class PodRequests:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._proxy = PodProxy(transport)
        self._lookups: SharedTasks[Object | None] = SharedTasks()
        self._reached: set[tuple[str, str, str]] = set()
        self._waiting = 0

    async def close(self) -> None:
        await self._lookups.close()
        await self._proxy.close()

    async def get(self, request: ProxyRequest) -> ProxyReply:
        if not _is_sendable(request):
            return ProxyReply(fault="the path or a header is not valid")
        if self._waiting >= MOST_AT_ONCE:
            return ProxyReply(fault="too many requests are waiting for a reply")
        self._waiting += 1
        # If the API server answers this while the request waits, the delay is not its own.
        excuse = asyncio.create_task(self._excuse(request, after=request.timeout / 2))
        reply = ProxyReply(fault=pod_replies.TIMED_OUT)
        try:
            async with asyncio.timeout(request.timeout):
                sent = await self._send(request)
                if not sent.is_pods_fault:
                    return sent
                reply = replace(sent, is_pods_fault=False)
                return await self._excuse(request) or sent
        except TimeoutError:
            if not excuse.done() or _route(request) not in self._reached:
                return reply
            return excuse.result() or replace(reply, is_pods_fault=True)
        finally:
            self._waiting -= 1
            excuse.cancel()

    async def _send(self, request: ProxyRequest) -> ProxyReply:
        try:
            reply = await self._proxy.get(request)
        except ForbiddenError:
            raise
        except (RollsureError, *failures.NO_REPLY) as error:
            return _no_contact(error)
        if reply.status:
            self._reached.add(_route(request))
        return reply

    async def _excuse(self, request: ProxyRequest, after: float = 0.0) -> ProxyReply | None:
        """Returns the fault to report if there is a reason not to blame the pod."""
        await asyncio.sleep(after)
        to = request.to
        try:
            found = await self._lookups.run(to, partial(self._look_up, to))
        except (RollsureError, ValueError, *failures.NO_REPLY) as error:
            return _no_contact(error)
        if found is None or dig(found, "metadata", "deletionTimestamp"):
            return pod_replies.gone(to.kind)
        # The API server says "no endpoints available" for a port's name that is wrong, too.
        ports = dig(found, "spec", "ports", default=[])
        known = {str(port.get(key, "")) for port in ports for key in ("name", "port")}
        return pod_replies.no_such_port() if known and request.port not in known else None

    async def _look_up(self, to: Ref) -> Object | None:
        """Returns the object, None if it is gone, or an empty one if it may not be read."""

        async def read(response: aiohttp.ClientResponse) -> Object | None:
            body = await self._transport.read(response, _OBJECT_BYTES)
            if response.status == 200:
                return dict(json.loads(body))
            if response.status in (403, 404):
                return {} if response.status == 403 else None
            raise self._transport.unreachable(f"HTTP {response.status}")

        return await self._transport.send_once(Request("GET", path_of(to), once=True), read)


def _route(request: ProxyRequest) -> tuple[str, str, str]:
    """Rights are given by namespace and kind, and a firewall or a NetworkPolicy goes by port."""
    return request.to.namespace, request.to.kind, request.port


def _is_sendable(request: ProxyRequest) -> bool:
    # With "..", a gateway could send the request and the credential to another API path.
    climbs = ".." in unquote(request.path.partition("?")[0]).split("/")
    headers = "".join(name + text for name, text in request.headers.items())
    return bool(_PATH.fullmatch(request.path)) and not climbs and headers.isprintable()


def _no_contact(error: BaseException) -> ProxyReply:
    reason = error.summary if isinstance(error, RollsureError) else failures.describe(error)
    return ProxyReply(fault=f"no reply from the API server ({reason})")
