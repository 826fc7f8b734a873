"""Lists where a pod may serve its metrics, the likeliest first."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from urllib.parse import quote, urlencode

from rollsure.core import objects, selectors
from rollsure.core.objects import Object, dig, mappings
from rollsure.verification.metrics import ports, routes
from rollsure.verification.metrics.deltas import OwnTraffic
from rollsure.verification.metrics.ports import Port

DEFAULT_PATH = "/metrics"
_ENVOY_PATH = "/stats/prometheus"
_USUAL_PATHS = (DEFAULT_PATH, "/actuator/prometheus", "/q/metrics", "/prometheus", _ENVOY_PATH)
_MESHES = {"istio-proxy": (15090, _ENVOY_PATH), "linkerd-proxy": (4191, DEFAULT_PATH)}
_MESH_PORTS = frozenset((4140, 4143, 4190, 4191, 15000, 15001, 15006, 15020, 15021, 15090))
_MOST_PORTS = 8


class Origin(Enum):
    ANNOUNCED = auto()
    """By an annotation, a PodMonitor or a ServiceMonitor."""
    GUESSED = auto()
    MESH = auto()


@dataclass(frozen=True, slots=True)
class Endpoint:
    port: int
    path: str = DEFAULT_PATH
    scheme: str = "http"
    origin: Origin = field(default=Origin.ANNOUNCED, compare=False)

    def __str__(self) -> str:
        """The query is left out, since it may hold a token."""
        return f":{self.port}{self.path.partition('?')[0]}"


def endpoints_of(pod: Object, announcers: Sequence[Object]) -> list[Endpoint]:
    """`announcers` are any Services, PodMonitors and ServiceMonitors, whatever they select."""
    services = [one for one in announcers if one["kind"] == "Service" and _serves(one, pod)]
    known = ports.ports_of(pod, services)
    names = [container.get("name") for container in ports.containers(pod)]
    meshes = [Endpoint(*_MESHES[name], origin=Origin.MESH) for name in names if name in _MESHES]
    own = [port for port in known.values() if not (meshes and port.number in _MESH_PORTS)]
    own = [port for port in own if not port.is_grpc and not port.is_other_protocol]
    own = sorted(own, key=lambda port: "metric" not in port.name)[:_MOST_PORTS]
    found = [endpoint for one in (pod, *services) for endpoint in _annotated(one, pod, own)]
    for monitor in announcers:
        if monitor["kind"] != "Service":
            found += _monitored(monitor, pod, services)
    found = [one for one in found if one.port and one not in meshes][:_MOST_PORTS]
    if not _declines(pod) and not (services and all(map(_declines, services))):
        found += [endpoint for port in own for endpoint in _guesses(port)]
    safe = (one for one in found if not known.get(one.port, Port(one.port)).is_other_protocol)
    return list(dict.fromkeys([*safe, *meshes]))


def own_traffic(pod: Object, endpoints: Sequence[Endpoint]) -> OwnTraffic:
    periods = defaultdict(list)
    originals = _probe_paths_before_istio(pod)
    for container in ports.containers(pod):
        for probe in ports.http_probes(container):
            path = probe["httpGet"].get("path") or "/"
            periods[routes.path_of(originals.get(path, path))].append(
                probe.get("periodSeconds") or 10
            )
    # An exporter on a port of its own may answer at /, which is also a route of the app.
    scraped = {routes.path_of(endpoint.path) for endpoint in endpoints} - {"/"}
    return OwnTraffic(scraped_paths=scraped, probe_periods=dict(periods))


def _probe_paths_before_istio(pod: Object) -> dict[str, str]:
    """Istio points the probes at its sidecar, and keeps their real paths in a variable."""
    for container in ports.containers(pod):
        for variable in mappings(container.get("env")):
            if variable.get("name") == "ISTIO_KUBE_APP_PROBERS":
                try:
                    probes = json.loads(variable.get("value", "")).items()
                except (ValueError, AttributeError, RecursionError):
                    return {}
                return {path: str(dig(one, "httpGet", "path", default="/")) for path, one in probes}
    return {}


def _guesses(port: Port) -> list[Endpoint]:
    return [Endpoint(port.number, path, port.scheme, Origin.GUESSED) for path in _USUAL_PATHS]


def _serves(service: Object, pod: Object) -> bool:
    selector = selectors.from_labels(dig(service, "spec", "selector", default={}))
    return bool(selector) and selectors.matches(selector, objects.labels(pod))


def _declines(obj: Object) -> bool:
    return objects.annotations(obj).get("prometheus.io/scrape", "").lower() == "false"


def _annotated(obj: Object, pod: Object, own: Sequence[Port]) -> list[Endpoint]:
    scrape, port, path, scheme = (
        objects.annotations(obj).get(f"prometheus.io/{key}", "")
        for key in ("scrape", "port", "path", "scheme")
    )
    if _declines(obj) or _declines(pod) or not (scrape or port or path):
        return []
    if port:
        return [_endpoint(ports.number_of(pod, port), path, scheme)]
    # With no port named, most of the pod's ports will not answer, and that needs no warning.
    origin = Origin.ANNOUNCED if len(own) == 1 else Origin.GUESSED
    return [_endpoint(one.number, path, scheme or one.scheme, origin) for one in own]


def _monitored(monitor: Object, pod: Object, services: Sequence[Object]) -> Iterator[Endpoint]:
    is_for_pods = monitor["kind"] == "PodMonitor"
    entries = dig(monitor, "spec", "podMetricsEndpoints" if is_for_pods else "endpoints")
    for selected in [pod] if is_for_pods else services:
        for entry in mappings(entries) if _selects(monitor, selected) else ():
            if is_for_pods or not entry.get("port"):
                port = entry.get("port") or entry.get("portNumber") or entry.get("targetPort")
                number = ports.number_of(pod, port)
            else:
                offered = mappings(dig(selected, "spec", "ports"))
                named = (one for one in offered if one.get("name") == entry["port"])
                number = ports.target_of(pod, next(named, {}))
            path = str(entry.get("path") or DEFAULT_PATH)
            if isinstance(params := entry.get("params"), dict) and params:
                path += f"?{urlencode(params, doseq=True)}"
            yield _endpoint(number, path, str(entry.get("scheme")))


def _selects(monitor: Object, obj: Object) -> bool:
    namespaces = dig(monitor, "spec", "namespaceSelector", "matchNames")
    if not isinstance(namespaces, list) or not namespaces:
        namespaces = [objects.namespace(monitor)]
    is_anywhere = dig(monitor, "spec", "namespaceSelector", "any")
    if not is_anywhere and objects.namespace(obj) not in namespaces:
        return False
    try:
        selector = selectors.from_object(dig(monitor, "spec", "selector"))
    except (AttributeError, KeyError, TypeError):
        # A CRD without a schema lets any value through.
        return False
    return selectors.matches(selector, objects.labels(obj))


def _endpoint(port: int, path: str, scheme: str, origin: Origin = Origin.ANNOUNCED) -> Endpoint:
    encoded = quote((path.strip() or DEFAULT_PATH).removeprefix("/"), safe="/?&=%:,+")
    # A path that climbs would leave the pod's proxy for another part of the API.
    is_climbing = ".." in encoded.lower().replace("%2e", ".").partition("?")[0]
    scheme = "https" if scheme.lower() == "https" else "http"
    return Endpoint(0 if is_climbing else port, f"/{encoded}", scheme, origin)
