"""Sends a request to a pod or a Service in bounded time, by the proxy or by a forwarded port."""

import asyncio
import re
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import unquote

from rollsure.cluster.proxy import ProxyReply, ProxyRequest
from rollsure.core.errors import ForbiddenError
from rollsure.kubernetes import pod_replies
from rollsure.kubernetes.pod_lookups import PodLookups
from rollsure.kubernetes.pod_proxy import PodProxy
from rollsure.kubernetes.port_forward import PortForward
from rollsure.kubernetes.transport import Transport

MOST_AT_ONCE = 256
"""Each request holds a socket, and some must be left for the lock and for writes."""

_PROXY_ALONE_FOR = 1.0
_PATH = re.compile(r"/[!-~]*")
_PORT = re.compile(r"[a-z0-9-]*")
_TIMED_OUT = ProxyReply(fault=pod_replies.TIMED_OUT)


class _Target(NamedTuple):
    """Rights go by namespace and kind, a NetworkPolicy by port, and routes by the pod's node."""

    namespace: str
    kind: str
    port: str
    name: str

    @classmethod
    def of(cls, request: ProxyRequest) -> "_Target":
        return cls(request.to.namespace, request.to.kind, request.port, request.to.name)

    @property
    def any_name(self) -> "_Target":
        return self._replace(name="")


class PodRequests:
    def __init__(self, transport: Transport) -> None:
        self._proxy = PodProxy(transport)
        self._forward = PortForward(transport)
        self._lookups = PodLookups(transport)
        self._reached_by_proxy: set[_Target] = set()
        self._reached_by_forward: set[_Target] = set()
        self._cannot_forward: set[tuple[str, str]] = set()
        self._first_tries: set[asyncio.Task[ProxyReply]] = set()
        self._waiting = 0

    async def close(self) -> None:
        for task in self._first_tries:
            task.cancel()
        await asyncio.gather(*self._first_tries, return_exceptions=True)
        await self._lookups.close()
        await self._proxy.close()
        await self._forward.close()

    async def get(self, request: ProxyRequest) -> ProxyReply:
        if not _is_sendable(request):
            return ProxyReply(fault="the port, the path or a header is not valid")
        if self._waiting >= MOST_AT_ONCE:
            return ProxyReply(fault="too many requests are waiting for a reply")
        self._waiting += 1
        halfway = asyncio.create_task(self._check_halfway(request))
        unchecked = None
        try:
            async with asyncio.timeout(request.timeout):
                reply = await self._send(request)
                if not reply.is_pods_fault:
                    return reply
                unchecked = replace(reply, is_pods_fault=False)
                return await self._lookups.reason_not_to_blame(request) or reply
        except TimeoutError:
            if unchecked or not halfway.done():
                return unchecked or _TIMED_OUT
            # A connection that is dropped on its way looks just like a pod that hangs.
            reached = self._reached_by_proxy | self._reached_by_forward
            has_route = _Target.of(request).any_name in reached
            return halfway.result() or replace(_TIMED_OUT, is_pods_fault=has_route)
        finally:
            self._waiting -= 1
            halfway.cancel()

    async def _check_halfway(self, request: ProxyRequest) -> ProxyReply | None:
        """If the API server answers this while the request waits, the delay is not its own."""
        await asyncio.sleep(request.timeout / 2)
        return await self._lookups.reason_not_to_blame(request)

    async def _send(self, request: ProxyRequest) -> ProxyReply:
        target = _Target.of(request)
        if self._needs_forward(target) and (reply := await self._by_forward(request)):
            return reply
        if target in self._reached_by_proxy or not self._may_forward(request):
            return await self._by_proxy(request)
        return await self._by_either(request)

    def _needs_forward(self, target: _Target) -> bool:
        for known in (target, target.any_name):
            if known in self._reached_by_proxy or known in self._reached_by_forward:
                return known not in self._reached_by_proxy
        return False

    def _may_forward(self, request: ProxyRequest) -> bool:
        return (request.to.namespace, request.to.kind) not in self._cannot_forward

    async def _by_either(self, request: ProxyRequest) -> ProxyReply:
        """The API server dials for 30 s before it gives up, so a port is forwarded meanwhile."""
        loop = asyncio.get_running_loop()
        nearly_over = loop.time() + request.timeout * 0.9
        proxied = self._first_try(request)
        await asyncio.wait([proxied], timeout=min(_PROXY_ALONE_FOR, request.timeout / 4))
        if proxied.done() and not _is_barred(proxied):
            return proxied.result()
        forwarded = asyncio.create_task(self._by_forward(request))
        try:
            await asyncio.wait([proxied, forwarded], return_when=asyncio.FIRST_COMPLETED)
            if proxied.done() and not _is_barred(proxied):
                return proxied.result()
            reply = await forwarded
        finally:
            forwarded.cancel()
        if reply and reply.status:
            return reply
        # A server that listens on the pod's address alone refuses a forwarded port.
        is_refused = reply and reply.is_pods_fault
        await asyncio.wait([proxied], timeout=nearly_over - loop.time() if is_refused else None)
        return reply if reply and (not proxied.done() or _is_barred(proxied)) else proxied.result()

    def _first_try(self, request: ProxyRequest) -> asyncio.Task[ProxyReply]:
        """It outlives the request, since a late reply still shows that the proxy works."""

        async def send() -> ProxyReply:
            try:
                return await asyncio.wait_for(self._by_proxy(request), request.timeout * 1.25)
            except TimeoutError:
                return _TIMED_OUT

        task = asyncio.create_task(send())
        self._first_tries.add(task)
        task.add_done_callback(self._first_tries.discard)
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return task

    async def _by_proxy(self, request: ProxyRequest) -> ProxyReply:
        target = _Target.of(request)
        try:
            reply = await self._proxy.get(request)
        except ForbiddenError:
            self._reached_by_proxy -= {target, target.any_name}
            raise
        if reply.status or (reply.is_pods_fault and reply != pod_replies.NO_ENDPOINTS):
            self._reached_by_proxy |= {target, target.any_name}
        return reply

    async def _by_forward(self, request: ProxyRequest) -> ProxyReply | None:
        """Returns None if the account has no right to it."""
        if not self._may_forward(request):
            return None
        target, is_service = _Target.of(request), request.to.kind == "Service"
        try:
            to_pod = await self._lookups.to_a_pod(request) if is_service else request
            if isinstance(to_pod, ProxyReply):
                return to_pod
            reply = await self._forward.get(to_pod)
        except ForbiddenError:
            self._cannot_forward.add((target.namespace, target.kind))
            return None
        if reply.status:
            self._reached_by_forward |= {target, target.any_name}
        if is_service and reply.is_pods_fault:
            return await self._lookups.reason_not_to_blame(to_pod) or reply
        return reply


def _is_barred(proxied: asyncio.Task[ProxyReply]) -> bool:
    """Whether the proxy cannot do what a forwarded port may."""
    return bool(proxied.exception()) or proxied.result() in pod_replies.BARRED


def _is_sendable(request: ProxyRequest) -> bool:
    # With "..", a gateway could send the request and the credential to another API path.
    climbs = ".." in unquote(request.path.partition("?")[0]).split("/")
    headers = "".join(name + text for name, text in request.headers.items())
    is_well_formed = _PATH.fullmatch(request.path) and _PORT.fullmatch(request.port)
    return bool(is_well_formed) and not climbs and headers.isprintable()
