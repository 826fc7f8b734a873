"""Sends a probe's requests to a URL, from the machine that runs rollsure."""

import errno
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from rollsure.core.version import USER_AGENT
from rollsure.diagnosis.traffic_budget import Answer
from rollsure.operations.options import ProbeSettings

_LOCAL_FAULTS = (errno.EMFILE, errno.ENFILE, errno.EADDRNOTAVAIL, errno.ENOBUFS)
_FAULTS = {
    errno.ECONNREFUSED: "connection refused",
    errno.ECONNRESET: "connection reset",
    errno.EHOSTUNREACH: "no route to host",
    errno.ENETUNREACH: "no route to host",
}

Send = Callable[[], Awaitable[Answer | None]]
"""Sends one request. It returns None for one that says nothing of the release."""


@asynccontextmanager
async def sender(probe: ProbeSettings) -> AsyncIterator[Send]:
    """Sends each request on a new connection, and with no proxy, which would hide faults."""
    import aiohttp

    connector = aiohttp.TCPConnector(limit=0, force_close=True, ssl=probe.verifies_tls)
    async with aiohttp.ClientSession(
        connector=connector,
        timeout=aiohttp.ClientTimeout(total=probe.timeout, ceil_threshold=float("inf")),
        headers={"User-Agent": USER_AGENT, **probe.headers},
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
    ) as client:
        # aiohttp repeats a GET when its connection drops, which would hide the failure.
        client._retry_connection = False

        async def send() -> Answer | None:
            try:
                async with client.get(probe.url, allow_redirects=False) as response:
                    async for _ in response.content.iter_any():
                        pass
                    return Answer(response.status)
            except TimeoutError:
                return Answer(fault="timed out")
            except aiohttp.ClientSSLError:
                return Answer(fault="TLS failed")
            except (aiohttp.ServerDisconnectedError, aiohttp.ClientPayloadError):
                return Answer(fault="connection closed early")
            except OSError as error:
                if error.errno in _LOCAL_FAULTS:
                    return None
                return Answer(fault=_FAULTS.get(error.errno or 0, "no connection"))
            except (aiohttp.ClientError, ValueError):
                return Answer(fault="no valid reply")

        yield send
