"""Which proxy reaches a server, by Go's rules."""

import ipaddress
from collections.abc import Mapping
from urllib.parse import urlsplit

from rollsure.core.errors import InputError
from rollsure.kubernetes.settings import Server

_SCHEMES = ("http", "https", "socks5", "socks5h")

_Address = ipaddress.IPv4Address | ipaddress.IPv6Address


def choose(server: Server, environment: Mapping[str, str]) -> str:
    """The proxy's URL, or nothing for a direct connection."""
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
