"""Proxies: chooses one by Go's rules, and connects through a SOCKS5 proxy such as `ssh -D`."""

import ipaddress
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from yarl import URL

from rollsure.core.errors import InputError, UnauthorizedError
from rollsure.kubernetes.settings import ServerSettings

_SCHEMES = ("http", "https", "socks5", "socks5h")

_Address = ipaddress.IPv4Address | ipaddress.IPv6Address


class _EmptyPassword(str):
    """An empty password that counts as given. aiohttp-socks offers no login without a password."""

    def __bool__(self) -> bool:
        return True


def choose(server: ServerSettings, environment: Mapping[str, str]) -> str:
    """Returns the proxy's URL, or an empty string for a direct connection."""
    if server.proxy_url:
        return server.proxy_url
    parts = urlsplit(server.url)
    name = f"{parts.scheme.upper()}_PROXY"
    proxy = (environment.get(name) or environment.get(name.lower(), "")).strip()
    host, port = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
    if not proxy or is_loopback(host):
        return ""
    exceptions = environment.get("NO_PROXY") or environment.get("no_proxy", "")
    if any(_covers(entry.strip(), host, port) for entry in exceptions.lower().split(",")):
        return ""
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    try:
        parts = urlsplit(proxy)
        if parts.scheme in _SCHEMES and (parts.hostname or "").encode("idna") and parts.port != 0:
            return proxy
    except ValueError:
        pass
    raise InputError(f"{name} is not a URL of the form http|https|socks5://HOST[:PORT]")


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


def _address(host: str) -> _Address | None:
    try:
        return ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return None


def _covers(entry: str, host: str, port: int) -> bool:
    if entry == "*":
        return True
    address = _address(host)
    if "/" in entry:
        try:
            return address is not None and address in ipaddress.ip_network(entry, strict=False)
        except ValueError:
            return False
    if ":" in entry and not _address(entry):
        entry, _, only_port = entry.rpartition(":")
        if only_port not in ("", str(port)):
            return False
    if address or not entry:
        return address is not None and address == _address(entry)
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return host == entry or host.endswith(f".{entry}")


def socks_connector(proxy: URL, **options: Any) -> aiohttp.BaseConnector:
    """Returns a connector that raises the same errors as a direct connection."""
    import aiohttp_socks

    class SocksConnector(aiohttp_socks.ProxyConnector):
        async def connect(self, req: Any, *args: Any, **kwargs: Any) -> Any:
            req.ssl.server_name = req.server_hostname  # aiohttp-socks does not pass it on.
            try:
                return await super().connect(req, *args, **kwargs)
            except aiohttp_socks.ProxyTimeoutError:
                raise TimeoutError from None
            except aiohttp_socks.ProxyConnectionError as error:
                raise _first_cause(error) from None
            except aiohttp_socks.ProxyError as error:
                if "authentication" not in str(error):
                    raise ConnectionError from None
                raise UnauthorizedError(
                    f"the SOCKS proxy {proxy.host} refused the login",
                    fix="Give it in the proxy's URL: socks5://USER:PASSWORD@HOST:PORT.",
                ) from None

    # The library's own error for such a login would hold the password.
    if not all(part.isascii() and len(part) < 256 for part in (proxy.user, proxy.password) if part):
        raise InputError("a SOCKS proxy's user and password must be ASCII, and under 256 bytes")
    return SocksConnector(
        host=proxy.raw_host or "",
        port=proxy.port or 1080,
        username=proxy.user,
        password=proxy.password or _EmptyPassword(),
        rdns=True,
        **options,
    )


def _first_cause(error: BaseException) -> BaseException:
    return _first_cause(error.__cause__) if error.__cause__ else error
