"""An HTTP request to a pod or a Service, which the API server passes on."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from rollsure.core.objects import Ref


@dataclass(frozen=True, slots=True, kw_only=True)
class ProxyRequest:
    """A GET. It is sent once, and a redirect is not followed."""

    to: Ref
    """A Pod or a Service."""
    port: str
    """A pod's port number, or the name or number of a Service's port."""
    path: str = field(repr=False)
    """It starts with a slash, is URL-encoded already, and may have a query."""
    scheme: str = "http"
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    timeout: float = 4.0
    limit: int = 0
    """The most bytes of the body to return, after decompression."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ProxyReply:
    status: int = 0
    """The pod's own status, or 0 if it gave no reply."""
    body: bytes = field(default=b"", repr=False)
    is_cut: bool = False
    """The body was longer than the limit."""
    fault: str = ""
    """Why there was no reply, in a few words such as connection refused or timed out."""
    is_pods_fault: bool = False
    """False if the fault may be that of the API server or the network."""
