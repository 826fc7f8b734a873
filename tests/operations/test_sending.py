import asyncio

import pytest

from rollsure.diagnosis.traffic_budget import Answer
from rollsure.operations.options import ProbeSettings
from rollsure.operations.traffic.probe_url import sender


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        (b"HTTP/1.1 404 No\r\nContent-Length: 0\r\n\r\n", Answer(404)),
        (b"HTTP/1.1 302 Go\r\nLocation: /elsewhere\r\nContent-Length: 0\r\n\r\n", Answer(302)),
        (b"HTTP/1.1 503 No\r\nContent-Length: 0\r\n\r\n", Answer(503)),
        (
            b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf",
            Answer(fault="connection closed early"),
        ),
        (b"", Answer(fault="connection closed early")),
        (b"not http at all\r\n\r\n", Answer(fault="no valid reply")),
    ],
)
async def test_each_request_has_its_own_connection_and_is_sent_once(reply, outcome, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "http://127.0.0.1:9")
    connections = []

    async def answer(reader, writer):
        connections.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(reply)
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        async with sender(ProbeSettings(f"http://127.0.0.1:{port}/", timeout=60)) as send:
            assert [await send(), await send()] == [outcome, outcome]
    assert len(connections) == 2
