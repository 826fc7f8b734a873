import asyncio
import contextlib
import traceback

import pytest

from rollsure.core.errors import InputError, UnauthorizedError, UnreachableError
from rollsure.kubernetes import proxies
from rollsure.kubernetes.client import connect
from rollsure.kubernetes.settings import ServerSettings, Timings
from tests.kubernetes.fake import MAP, FakeApi, config_map


@pytest.mark.parametrize(
    ("host", "no_proxy", "is_proxied"),
    [
        ("api.a.test", "", True),
        ("localhost", "", False),
        ("127.0.0.2:6443", "", False),
        ("[::1]:6443", "", False),
        ("api.a.test", "*", False),
        ("api.a.test", "b.test, A.test", False),
        ("a.test", "a.test", False),
        ("aa.test", "a.test", True),
        ("a.test", ".a.test", True),
        ("api.a.test", "*.a.test", False),
        ("a.test", "a.test:443", False),
        ("a.test:6443", "a.test:443", True),
        ("192.0.2.7", "192.0.2.0/24", False),
        ("192.0.2.7", "198.51.100.0/24,2.7,x/y", True),
        ("192.0.2.7:6443", "192.0.2.7:6443", False),
        ("[2001:db8::1]", "2001:db8::1", False),
        ("[2001:db8::1]", "[2001:db8::1]:443", False),
    ],
)
def test_the_environment_is_read_as_go_reads_it(host, no_proxy, is_proxied):
    environment = {"https_proxy": "proxy.test:3128", "NO_PROXY": no_proxy, "HTTP_PROXY": "x"}
    chosen = proxies.choose(ServerSettings(f"https://{host}"), environment)
    assert chosen == ("http://proxy.test:3128" if is_proxied else "")


def test_a_malformed_variable_is_named_and_not_quoted():
    with pytest.raises(InputError, match=r"^HTTPS_PROXY is not a URL") as caught:
        proxies.choose(
            ServerSettings("https://a.test"), {"HTTPS_PROXY": "http://me:s3cr3t@p.test:x"}
        )
    assert "s3cr3t" not in caught.value.summary


async def _http(reader, writer):
    head = await reader.readuntil(b"\r\n\r\n")
    allowed = b"Proxy-Authorization: Basic bWU6czNjcjN0\r\n" in head
    writer.write(b"HTTP/1.1 200 OK\r\n\r\n" if allowed else b"HTTP/1.1 407 No\r\n\r\n")
    return allowed and head.split()[1].decode()


async def _socks(reader, writer):
    await reader.readexactly(4)
    writer.write(b"\5\2")
    allowed = await reader.read(100) == b"\1\2me\6s3cr3t"
    writer.write(b"\1\0" if allowed else b"\1\1")
    if not allowed:
        return None
    request = await reader.read(100)
    writer.write(b"\5\0\0\1" + bytes(6))
    return f"{request[5:-2].decode()}:{int.from_bytes(request[-2:])}"


async def _copy(reader, writer):
    with contextlib.closing(writer), contextlib.suppress(ConnectionError):
        while data := await reader.read(65536):
            writer.write(data)


@pytest.fixture(params=["http", "socks5"])
async def tunnel(request, tmp_path):
    """A proxy that leads every name to a server with a certificate for api.test."""
    targets, handlers = [], []

    async def handle(reader, writer):
        handlers.append(asyncio.current_task())
        with contextlib.closing(writer):
            if target := await (_http if request.param == "http" else _socks)(reader, writer):
                targets.append(target)
                far_reader, far_writer = await asyncio.open_connection("127.0.0.1", api.port)
                await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))

    with FakeApi(tmp_path, ["api.test"]) as api:
        async with await asyncio.start_server(handle, "127.0.0.1") as server:
            port = server.sockets[0].getsockname()[1]
            yield api, f"{request.param}://me:s3cr3t@127.0.0.1:{port}", targets
    await asyncio.gather(*handlers)


async def test_proxy_url_leads_to_a_server_under_its_tls_name(tunnel):
    api, url, targets = tunnel
    config = api.kubeconfig(
        server="https://in.test:6443", tls_server_name="api.test", proxy_url=url
    )
    async with connect(config) as cluster:
        assert await cluster.get(MAP) == config_map()
    assert targets == ["in.test:6443"]


async def test_the_environments_proxy_is_used_and_the_server_still_verified(tunnel, monkeypatch):
    api, url, _ = tunnel
    monkeypatch.setenv("HTTPS_PROXY", url)
    async with connect(api.kubeconfig(server="https://api.test")) as cluster:
        assert await cluster.get(MAP) == config_map()
    async with connect(api.kubeconfig(server="https://other.test")) as cluster:
        with pytest.raises(UnauthorizedError, match="not trusted"):
            await cluster.get(MAP)


async def test_a_refused_login_is_named_and_not_quoted(tunnel):
    api, url, _ = tunnel
    async with connect(api.kubeconfig(proxy_url=url.replace("me:", "you:"))) as cluster:
        with pytest.raises(UnauthorizedError, match="refused the login") as caught:
            await cluster.get(MAP)
    assert "s3cr3t" not in repr(vars(caught.value))


@pytest.mark.parametrize("scheme", ["http", "socks5"])
async def test_a_proxy_that_is_down_is_named_without_its_password(api, scheme):
    config = api.kubeconfig(proxy_url=f"{scheme}://me:s3cr3t@127.0.0.1:{api.port}")
    async with connect(config, timings=Timings(first_refusal=0.1)) as c:
        with api.refusing(), pytest.raises(UnreachableError, match="through the proxy") as caught:
            await c.get(MAP)
    assert "s3cr3t" not in repr(vars(caught.value))


@pytest.mark.parametrize(
    "replies",
    [[b""], [b"HTTP/1.1 400 Bad Request"], [b"\5\0", b"\5\5\0\1" + bytes(6)]],
    ids=["closes", "is not SOCKS", "cannot connect"],
)
async def test_a_socks_proxy_that_fails_is_named_without_its_password(api, replies):
    async def handle(reader, writer):
        with contextlib.closing(writer):
            for reply in replies:
                await reader.read(100)
                writer.write(reply)

    async with await asyncio.start_server(handle, "127.0.0.1") as server:
        url = f"socks5://me:s3cr3t@127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with connect(api.kubeconfig(proxy_url=url), patience=0.1) as cluster:
            with pytest.raises(UnreachableError) as caught:
                await cluster.get(MAP)
    assert caught.value.summary.endswith("the connection was cut")
    assert "s3cr3t" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("login", "expected"),
    [
        ("me@", [b"\5\2\0\2", b"\1\2me\0"]),
        ("me:@", [b"\5\2\0\2", b"\1\2me\0"]),
        ("", [b"\5\1\0"]),
    ],
)
async def test_a_socks_user_without_a_password_sends_an_empty_one(api, login, expected):
    received = []

    async def handle(reader, writer):
        with contextlib.closing(writer):
            received.append(await reader.read(100))
            if 2 not in received[0][2:]:
                writer.write(b"\5\xff")
                return
            writer.write(b"\5\2")
            received.append(await reader.read(100))
            writer.write(b"\1\1")

    async with await asyncio.start_server(handle, "127.0.0.1") as server:
        url = f"socks5://{login}127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with connect(api.kubeconfig(proxy_url=url)) as cluster:
            with pytest.raises(UnauthorizedError, match="refused the login"):
                await cluster.get(MAP)
    assert received == expected


async def test_a_socks_login_that_cannot_be_sent_is_not_quoted(api):
    config = api.kubeconfig(proxy_url=f"socks5://me:s3cr3t%C3%A9@127.0.0.1:{api.port}")
    with pytest.raises(InputError, match="ASCII") as caught:
        async with connect(config):
            pass
    assert "s3cr3t" not in repr(vars(caught.value))
