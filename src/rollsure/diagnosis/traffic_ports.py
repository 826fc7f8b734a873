"""Finds the port of a Service that a probe names, and the container behind it."""

from rollsure.core import objects, workloads
from rollsure.core.objects import Object, dig

_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"


def tcp_ports(service: Object) -> list[Object]:
    ports = objects.mappings(dig(service, "spec", "ports"))
    return [one for one in ports if one.get("port") and (one.get("protocol") or "TCP") == "TCP"]


def service_port(service: Object, wanted: str) -> Object | None:
    """Returns the port of that name or number. If none is given, it is the only one, or http."""
    ports = tcp_ports(service)
    if not wanted and len(ports) == 1:
        return ports[0]
    wanted = wanted or "http"
    return next((port for port in ports if wanted in (port.get("name"), str(port["port"]))), None)


def describe(port: Object) -> str:
    return f"{port['port']} ({port['name']})" if port.get("name") else str(port["port"])


def scheme(port: Object) -> str:
    """Goes by the port's appProtocol, then by its name, and then by its number."""
    name = str(port.get("name") or "").partition("-")[0]
    said = port.get("appProtocol") or (name if name in ("http", "https") else "")
    is_tls = str(said).lower() == "https" if said else port["port"] == 443
    return "https" if is_tls else "http"


def serving_container(pod: Object, number: int | None) -> str:
    """Names the container that declares the port, or else the one that `kubectl logs` shows."""
    containers = workloads.pod_spec(pod)["containers"]
    default = objects.annotations(pod).get(_DEFAULT_CONTAINER)

    def rank(container: Object) -> tuple[bool, bool]:
        declared = [item.get("containerPort") for item in container.get("ports") or ()]
        return number in declared, container["name"] == default

    return str(max(containers, key=rank)["name"])
