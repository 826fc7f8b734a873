"""Sends HTTP requests to a pod through a forwarded port, as `kubectl port-forward` opens one."""

import asyncio
import contextlib
import socket
import ssl
from contextvars import ContextVar
from typing import Any

import aiohttp
from yarl import URL

from rollsure.cluster.proxy import ProxyReply, ProxyRequest
from rollsure.core.errors import ForbiddenError
from rollsure.core.version import USER_AGENT
from rollsure.kubernetes import failures, pod_replies
from rollsure.kubernetes.pod_proxy import path_of
from rollsure.kubernetes.transport import Transport

_PROTOCOL = "v4.channel.k8s.io"
_DATA, _ERROR = b"\x00", b"\x01"
"""Each message begins with its channel. The first on each channel holds only the port's number."""

_CHUNK = 32 << 10
_CLOSES_WITHIN = 1.0
_LOST = ProxyReply(fault="the forwarded port was lost")
_RESET = ProxyReply(fault="connection reset", is_pods_fault=True)


class _Call:
    """One request, and why the stream that was opened for it has ended."""

    def __init__(self, request: ProxyRequest) -> None:
        self.request = request
        self.has_connected = False
        self.fault: ProxyReply | None = None


# aiohttp has no way to pass a request's own data to the connector.
_CALL: ContextVar[_Call] = ContextVar("call")


class _NotOpenedError(Exception):
    def __init__(self, reply: ProxyReply) -> None:
        self.reply = reply


class PortForward:
    def __init__(self, transport: Transport) -> None:
        self._connector = _Connector(transport)
        self._session = aiohttp.ClientSession(
            connector=self._connector,
            headers={"User-Agent": USER_AGENT, "Accept-Encoding": "gzip"},
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None),
            auto_decompress=False,
        )

    async def close(self) -> None:
        await self._session.close()
        await self._connector.end_streams()

    async def get(self, request: ProxyRequest) -> ProxyReply:
        """`request.to` is a pod. It has no time limit, and only a missing right is raised."""
        to, call = request.to, _Call(request)
        _CALL.set(call)
        headers = pod_replies.headers_to_send(request.headers)
        headers["Host"] = f"localhost:{request.port}"
        # This host is never looked up. It keeps each pod's connections apart in the pool.
        url = f"{request.scheme}://{to.name}.{to.namespace}.invalid:{request.port}{request.path}"
        try:
            response = await self._session.get(
                URL(url, encoded=True), headers=headers, allow_redirects=False
            )
            body = await pod_replies.read_body(response, request.limit)
        except _NotOpenedError as error:
            return error.reply
        except failures.NO_REPLY as error:
            return call.fault or _fault_of(error)
        except ValueError:
            return ProxyReply(fault="the port is not valid")
        return pod_replies.from_pod(response.status, body, request.limit)


def _fault_of(error: BaseException) -> ProxyReply:
    if isinstance(error, aiohttp.ClientPayloadError):
        return pod_replies.CUT_SHORT
    if isinstance(error, aiohttp.ClientResponseError):
        return ProxyReply(fault="the reply was not HTTP", is_pods_fault=True)
    if isinstance(error, ssl.SSLError) or isinstance(error.__cause__, ssl.SSLError):
        return ProxyReply(fault="TLS failed", is_pods_fault=True)
    return _RESET


class _Connector(aiohttp.BaseConnector):
    """Gives aiohttp one end of a socket pair, and relays the other end to the pod."""

    def __init__(self, transport: Transport) -> None:
        super().__init__(limit=0)
        self._transport = transport
        self._streams: set[asyncio.Task[None]] = set()
        # The API server's proxy does not check a pod's certificate either: none names the pod.
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._tls.check_hostname, self._tls.verify_mode = False, ssl.CERT_NONE

    async def end_streams(self) -> None:
        for stream in self._streams:
            stream.cancel()
        await asyncio.gather(*self._streams, return_exceptions=True)

    async def _create_connection(self, req: Any, traces: Any, timeout: Any) -> Any:
        call = _CALL.get()
        # aiohttp repeats a GET whose connection drops. That is right only if it had been idle.
        if call.has_connected:
            raise _NotOpenedError(call.fault or _RESET)
        call.has_connected = True
        websocket = await self._open(call.request)
        try:
            ours, theirs = socket.socketpair()
        except OSError:
            await _close(websocket)
            raise _NotOpenedError(ProxyReply(fault="this machine has no socket left")) from None
        ours.setblocking(False)
        stream = asyncio.create_task(_relay(websocket, ours, call))
        self._streams.add(stream)
        stream.add_done_callback(self._streams.discard)
        stream.add_done_callback(lambda _: ours.close())
        tls = {"ssl": self._tls, "server_hostname": ""} if call.request.scheme == "https" else {}
        loop: Any = asyncio.get_running_loop()
        _, protocol = await loop.create_connection(self._factory, sock=theirs, **tls)
        return protocol

    async def _open(self, request: ProxyRequest) -> aiohttp.ClientWebSocketResponse:
        target = f"{path_of(request.to)}/portforward?ports={request.port}"
        try:
            # This ends before the request does, so that a slow kubelet is not the pod's fault.
            async with asyncio.timeout(request.timeout * 0.7):
                return await self._transport.open_websocket(target, _PROTOCOL)
        except aiohttp.WSServerHandshakeError as error:
            if error.status == 403:
                raise _forbidden(request.to.namespace) from None
            refused = ProxyReply(fault=f"the port cannot be forwarded (HTTP {error.status})")
            reply = pod_replies.gone("Pod") if error.status == 404 else refused
        except pod_replies.NO_CONTACT as error:
            reply = pod_replies.no_contact(error)
        raise _NotOpenedError(reply)


def _forbidden(namespace: str) -> ForbiddenError:
    return ForbiddenError(
        f'this account may not use pods/portforward in namespace "{namespace}"',
        fix="Bind it to a Role that allows get and create on pods/portforward.",
    )


async def _relay(
    websocket: aiohttp.ClientWebSocketResponse, ours: socket.socket, call: _Call
) -> None:
    """Copies in both directions, until either side ends."""
    copies = [
        asyncio.create_task(_to_pod(ours, websocket)),
        asyncio.create_task(_from_pod(websocket, ours, call)),
    ]
    try:
        await asyncio.wait(copies, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for copy in copies:
            copy.cancel()
        await asyncio.gather(*copies, return_exceptions=True)
        ours.close()
        await _close(websocket)


async def _to_pod(ours: socket.socket, websocket: aiohttp.ClientWebSocketResponse) -> None:
    while chunk := await asyncio.get_running_loop().sock_recv(ours, _CHUNK):
        # If the stream has ended, the other direction has yet to read why.
        with contextlib.suppress(*failures.NO_REPLY):
            await websocket.send_bytes(_DATA + chunk)


async def _from_pod(
    websocket: aiohttp.ClientWebSocketResponse, ours: socket.socket, call: _Call
) -> None:
    begun: set[bytes] = set()
    while (message := await websocket.receive()).type is aiohttp.WSMsgType.BINARY:
        channel, data = message.data[:1], message.data[1:]
        if channel not in begun:
            begun.add(channel)
            data = data[2:]
        if data and channel == _DATA:
            await asyncio.get_running_loop().sock_sendall(ours, data)
        elif data and channel == _ERROR:
            call.fault = pod_replies.pods_fault(data.decode(errors="replace")) or _LOST
            return
    if message.type is not aiohttp.WSMsgType.CLOSE:
        call.fault = _LOST


async def _close(websocket: aiohttp.ClientWebSocketResponse) -> None:
    with contextlib.suppress(*failures.NO_REPLY):
        async with asyncio.timeout(_CLOSES_WITHIN):
            await websocket.close()
