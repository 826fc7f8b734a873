"""Where Prometheus is, as `--prometheus` gives it."""

import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlsplit

from rollsure.core.errors import InputError

_LABEL = "[a-z0-9-]{1,63}"
_SERVICE = re.compile(
    rf"(?:service|svc)/(?P<name>{_LABEL})(?:\.(?P<namespace>{_LABEL})(?:\.svc[a-z.]*)?)?"
    rf"(?::(?P<port>{_LABEL}))?(?P<prefix>/[^?#]*)?"
)
_NAMESPACE_FIRST = re.compile(rf"(?:service|svc)/({_LABEL})/({_LABEL})(:{_LABEL})(/[\w/-]*)?")
_FORMS = (
    "Write it as http[s]://[USER:PASSWORD@]HOST[:PORT][/PREFIX], "
    "or as service/NAME[.NAMESPACE][:PORT][/PREFIX]."
)


@dataclass(frozen=True, slots=True)
class UrlAddress:
    url: str = field(repr=False)
    """It may hold a password. It has the prefix, and no slash at its end."""

    def __str__(self) -> str:
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


@dataclass(frozen=True, slots=True)
class ServiceAddress:
    """A Service that is reached through the API server. A part that was left out is empty."""

    name: str
    namespace: str = ""
    port: str = ""
    prefix: str = ""

    def __str__(self) -> str:
        namespace, port = self.namespace and f".{self.namespace}", self.port and f":{self.port}"
        return f"service/{self.name}{namespace}{port}{self.prefix}"


Address = UrlAddress | ServiceAddress


def parse_address(text: str) -> Address:
    """Raises InputError, which never repeats the text, since that may hold a password."""
    text = text.strip()
    if found := _NAMESPACE_FIRST.fullmatch(text):
        namespace, name, port, prefix = found.groups("")
        raise _unusable(
            "has its namespace before its name", f"Write service/{name}.{namespace}{port}{prefix}."
        )
    if found := _SERVICE.fullmatch(text):
        name, namespace, port, prefix = found.groups("")
        if port.isdecimal() and not 0 < int(port) < 1 << 16:
            raise _unusable("has a port that is not from 1 to 65535")
        return ServiceAddress(name, namespace, port, _prefix(prefix))
    try:
        parts = urlsplit(text)
        is_url = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_url = False
    if not is_url or not text.isprintable() or " " in parts.netloc:
        raise _unusable("is neither a URL nor a Service")
    if parts.query or parts.fragment or "@" in parts.path:
        fix = "End it before the ? or #. In a password, write / as %2F, ? as %3F and # as %23."
        raise _unusable("has more than a host and a path", fix)
    return UrlAddress(f"{parts.scheme}://{parts.netloc}{_prefix(parts.path)}")


def _prefix(path: str) -> str:
    if {".", ".."} & set(unquote(path).split("/")):
        raise _unusable("has a . or .. in its path", "Write the path that it leads to.")
    path = re.sub(r"/api/v1(/query)?$", "", path.rstrip("/"))
    return quote(path, safe="%/:", errors="replace")


def _unusable(why: str, fix: str = _FORMS) -> InputError:
    return InputError(f"the address of Prometheus {why}", fix=fix)
