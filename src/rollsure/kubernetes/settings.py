"""Where a cluster is and who calls it. No secret shows in a repr."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True, slots=True)
class Server:
    url: str  # with no login and no trailing slash
    authority: bytes = b""  # PEM; the system's authorities where empty
    insecure: bool = False
    tls_name: str = ""
    proxy_url: str = field(default="", repr=False)
    disable_compression: bool = False
    plugin_config: Any = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class Plugin:
    """An exec credential plugin."""

    command: str
    api_version: str
    args: tuple[str, ...] = field(default=(), repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    interactive_mode: str = "IfAvailable"
    provide_cluster_info: bool = False
    install_hint: str = ""


@dataclass(frozen=True, slots=True)
class User:
    """What is given as a path is read again while running, since such files are rotated."""

    name: str = ""
    token: str = field(default="", repr=False)
    token_file: Path | None = None
    login: str = field(default="", repr=False)  # username:password
    certificate: bytes | Path = b""
    key: bytes | Path = field(default=b"", repr=False)
    plugin: Plugin | None = None


@dataclass(frozen=True, slots=True)
class Settings:
    server: Server
    user: User
    namespace: str
    impersonation: tuple[tuple[str, str], ...] = ()  # as headers


@dataclass(frozen=True, slots=True)
class Credential:
    """What one request presents."""

    token: str = field(default="", repr=False)
    login: str = field(default="", repr=False)
    certificate: bytes = b""
    key: bytes = field(default=b"", repr=False)
    lifetime: float = field(default=float("inf"), compare=False)  # seconds from when it was read
