import asyncio

import pytest

from rollsure.operations.options import ProbeSettings
from rollsure.operations.traffic.probe import sender


@pytest.mark.parametrize(
    ("reply", "fault"),
    [
        (b"HTTP/1.1 404 No\r\nContent-Length: 0\r\n\r\n", ""),
        (b"HTTP/1.1 302 Go\r\nLocation: /elsewhere\r\nContent-Length: 0\r\n\r\n", ""),
        (b"HTTP/1.1 503 No\r\nContent-Length: 0\r\n\r\n", "HTTP 503"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf", "connection closed early"),
        (b"", "connection closed early"),
        (b"not http at all\r\n\r\n", "no valid reply"),
    ],
)
async def test_each_request_has_its_own_connection_and_is_never_repeated(reply, fault, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "http://127.0.0.1:9")
    connections = []

    async def answer(reader, writer):
        connections.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(reply)
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        async with sender(ProbeSettings(f"http://127.0.0.1:{port}/", timeout=60)) as send:
            assert [await send(), await send()] == [fault, fault]
    assert len(connections) == 2
