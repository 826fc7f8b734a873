"""Sends each probe request on a new connection, and with no proxy, which would hide faults."""

import errno
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from rollsure.core.version import __version__
from rollsure.operations.options import ProbeSettings

Send = Callable[[], Awaitable[str | None]]
"""Returns "" for an answer, the fault for a failure, and None if this machine was at fault."""

_OURS = (errno.EMFILE, errno.ENFILE, errno.EADDRNOTAVAIL, errno.ENOBUFS)
_FAULTS = {
    errno.ECONNREFUSED: "connection refused",
    errno.ECONNRESET: "connection reset",
    errno.EHOSTUNREACH: "no route to host",
    errno.ENETUNREACH: "no route to host",
}


@asynccontextmanager
async def sender(probe: ProbeSettings) -> AsyncIterator[Send]:
    import aiohttp

    connector = aiohttp.TCPConnector(limit=0, force_close=True, ssl=probe.verifies_tls)
    async with aiohttp.ClientSession(
        connector=connector,
        timeout=aiohttp.ClientTimeout(total=probe.timeout, ceil_threshold=float("inf")),
        headers={"User-Agent": f"rollsure/{__version__}", **probe.headers},
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
    ) as client:
        # aiohttp repeats a GET when its connection drops, which would hide the failure.
        client._retry_connection = False

        async def send() -> str | None:
            try:
                async with client.get(probe.url, allow_redirects=False) as response:
                    async for _ in response.content.iter_any():
                        pass
                    return f"HTTP {response.status}" if response.status >= 500 else ""
            except TimeoutError:
                return "timed out"
            except aiohttp.ClientSSLError:
                return "TLS failed"
            except (aiohttp.ServerDisconnectedError, aiohttp.ClientPayloadError):
                return "connection closed early"
            except OSError as error:
                if error.errno in _OURS:
                    return None
                return _FAULTS.get(error.errno or 0, "no connection")
            except (aiohttp.ClientError, ValueError):
                return "no valid reply"

        yield send
