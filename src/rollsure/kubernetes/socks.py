"""Connections through a SOCKS5 proxy (RFC 1928 and 1929), such as `ssh -D`."""

import asyncio
import ipaddress
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler
from yarl import URL

from rollsure.core.errors import UnauthorizedError

_NO_LOGIN, _LOGIN = 0, 2
_ADDRESS_SIZES = {1: 4, 4: 16}


class SocksConnector(aiohttp.BaseConnector):
    def __init__(self, proxy: URL, **options: Any) -> None:
        super().__init__(**options)
        self._proxy = proxy

    async def _create_connection(
        self, req: aiohttp.ClientRequest, traces: Any, timeout: aiohttp.ClientTimeout
    ) -> ResponseHandler:
        loop, host = asyncio.get_running_loop(), req.url.raw_host or ""
        async with asyncio.timeout(timeout.sock_connect):
            reader, writer = await asyncio.open_connection(
                self._proxy.raw_host, self._proxy.port or 1080
            )
            try:
                await self._log_in(reader, writer)
                await _connect(reader, writer, host, req.url.port or 0)
                tunnel = writer.get_extra_info("socket").dup()
            except asyncio.IncompleteReadError:
                raise ConnectionError("the SOCKS proxy closed the connection") from None
            finally:
                writer.close()
            secure: dict[str, Any] = {}
            if req.is_ssl():
                secure = {"ssl": req.ssl, "server_hostname": req.server_hostname or host}
            _, handler = await loop.create_connection(
                lambda: ResponseHandler(loop), sock=tunnel, **secure
            )
        return handler

    async def _log_in(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        methods = [_NO_LOGIN, _LOGIN] if self._proxy.user else [_NO_LOGIN]
        writer.write(bytes([5, len(methods), *methods]))
        version, method = await reader.readexactly(2)
        if version != 5:
            raise ConnectionError("the proxy does not speak SOCKS5")
        if method == _LOGIN and self._proxy.user:
            writer.write(b"\1" + _sized(self._proxy.user) + _sized(self._proxy.password or ""))
            _, method = await reader.readexactly(2)
        if method:
            raise UnauthorizedError(
                f"the SOCKS proxy {self._proxy.host} refused the login",
                fix="Give it in the proxy's URL: socks5://USER:PASSWORD@HOST:PORT.",
            )


async def _connect(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, host: str, port: int
) -> None:
    try:
        address = ipaddress.ip_address(host)
        target = (b"\1" if address.version == 4 else b"\4") + address.packed
    except ValueError:
        target = b"\3" + _sized(host)  # the proxy resolves it
    writer.write(b"\5\1\0" + target + port.to_bytes(2))
    _, failure, _, type_ = await reader.readexactly(4)
    if failure:
        raise ConnectionRefusedError(f"the SOCKS proxy could not connect (reply {failure})")
    size = _ADDRESS_SIZES.get(type_) or (await reader.readexactly(1))[0]
    await reader.readexactly(size + 2)


def _sized(text: str) -> bytes:
    data = text.encode()[:255]
    return bytes([len(data)]) + data
