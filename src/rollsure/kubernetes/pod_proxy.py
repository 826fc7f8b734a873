"""Sends HTTP requests to pods and Services through the API server."""

import asyncio
from urllib.parse import parse_qsl

import aiohttp

from rollsure.cluster.proxy import ProxyReply, ProxyRequest
from rollsure.kubernetes import failures
from rollsure.kubernetes.transport import Request, Transport


class PodProxy:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def get(self, request: ProxyRequest) -> ProxyReply:
        to, (path, _, query) = request.to, request.path.partition("?")
        where = f"/api/v1/namespaces/{to.namespace}/{to.kind.lower()}s"
        where += f"/{request.scheme}:{to.name}:{request.port}/proxy{path}"
        headers = {"Accept": "*/*", **request.headers}
        sent = Request("GET", where, dict(parse_qsl(query)), headers=headers, once=True)

        async def read(response: aiohttp.ClientResponse) -> ProxyReply:
            body = await response.read()
            is_cut = len(body) > request.limit
            return ProxyReply(status=response.status, body=body[: request.limit], is_cut=is_cut)

        try:
            async with asyncio.timeout(request.timeout):
                return await self._transport.send_once(sent, read)
        except failures.NO_REPLY:
            return ProxyReply(fault="no reply")
