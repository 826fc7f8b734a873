"""Finds a series' route, and tells the users' requests from health checks and outbound calls."""

import re
from collections.abc import Callable, Mapping

from rollsure.core.words import printable, shorten

MOST_ROUTES = 100
OTHER_ROUTES = "(other routes)"
_WIDTH = 80
_MOST_REMEMBERED = 5000

# The first label that a series has gives its route.
_LABELS = (
    *("http_route", "route", "uri", "url_rule", "path_template", "route_pattern", "pattern"),
    *("path", "endpoint", "handler", "view", "url", "http_path", "url_path", "request_path"),
    *("http_target", "request_uri", "rt_route", "request_operation", "operation", "resource"),
)
_PAIRS = (("grpc_service", "grpc_method"), ("rpc_service", "rpc_method"))
_HEALTH = r"(?:health(?:z|y|[-_]?check)?|(?:live|ready|startup)z|(?:live|readi)ness)"
_NOT_FROM_USERS = re.compile(
    rf"""
    (?:[a-z]+\ )?[/_-]*(?:(?:api|v\d|q|internal|admin|manage|management|stats)/)*
    (?:{_HEALTH}(?:[/\#_](?:{_HEALTH}|live|ready|started|startup|check|show|index|\*\*))?
      |ready|live|alive|ping|up|heartbeat|metrics|prometheus|prometheus[-_]\w*-?metrics)[/_]*
    |/actuator(?:/.*)?|/rails/health\#show
    |/grpc\.(?:health|reflection)\..*
    """,
    re.I | re.X,
)
# A number, or a long word with digits in it, such as a UUID. A version such as v2 is neither.
_ID = re.compile(r"(?<=/)(?:\d+|(?=[\w-]*\d)(?=[\w-]{8})[\w-]+|[^/@]+@[^/]+)(?=/|\.[a-z]{2,4}$|$)")

_OUTBOUND = re.compile(r"out(?:bound|going)?|egress|(?:span_kind_)?client|source", re.I)
_SIDE_LABELS = ("direction", "reporter", "side", "kind", "span_kind")
# These series count a proxy's own administration, or are the sum of the others.
_NOT_TRAFFIC = frozenset(
    {
        *(("envoy_http_conn_manager_prefix", own) for own in ("admin", "agent", "stats")),
        *(("route_name", "probe"), ("authz_name", "probe"), ("target_port", "4191")),
        *(("host", "*"), ("entrypoint", "metrics"), ("entrypoint", "traefik")),
    }
)


def route_of(labels: Mapping[str, str], *, is_rpc: bool) -> str:
    """Returns the route as the labels have it, or nothing if they name none."""
    if route := next((labels[name] for name in _LABELS if name in labels), ""):
        return route
    for service, method in (*_PAIRS, *([("service", "method")] if is_rpc else [])):
        if method in labels:
            name = labels[method]
            return name if "/" in name or service not in labels else f"{labels[service]}/{name}"
    return "#".join(labels[name] for name in ("controller", "action") if name in labels)


def is_health_check(route: str) -> bool:
    """Whether the route has a usual name for a health check or for the metrics themselves."""
    return bool(_NOT_FROM_USERS.fullmatch(path_of(route)))


def is_inbound(labels: Mapping[str, str]) -> bool:
    if any(_OUTBOUND.fullmatch(labels.get(name, "")) for name in _SIDE_LABELS):
        return False
    prefix = labels.get("envoy_http_conn_manager_prefix", "")
    return not prefix.startswith("outbound") and _NOT_TRAFFIC.isdisjoint(labels.items())


def path_of(route: str) -> str:
    """Returns the route without a method, a query or a final slash, to compare it with a path."""
    return "/" + re.sub(r"^[A-Z]+ ", "", route).partition("?")[0].strip("/")


class RouteNames:
    """Gives routes their names in the report: without Secret values or IDs, and not too many."""

    def __init__(self, scrub: Callable[[str], str]) -> None:
        self._scrub = scrub
        self._names: set[str] = set()
        self._by_route = {"": ""}

    def name(self, route: str) -> str:
        if route not in self._by_route:
            if len(self._by_route) > _MOST_REMEMBERED:
                self._by_route = {"": ""}
            self._by_route[route] = self._new_name(route)
        return self._by_route[route]

    def _new_name(self, route: str) -> str:
        # A Secret value is recognised only while it is whole, so it is masked first.
        text = re.split(r"\?(?=[\w%.-]+=)", self._scrub(route), maxsplit=1)[0]
        if text.startswith("/"):
            text = _ID.sub(":id", text[: 4 * _WIDTH])
        name = printable(shorten(text, _WIDTH))
        if len(self._names) < MOST_ROUTES:
            self._names.add(name)
        return name if name in self._names else OTHER_ROUTES
