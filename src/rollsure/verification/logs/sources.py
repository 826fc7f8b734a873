"""Which containers of a pod are read, and which of their requests are no traffic of users."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from rollsure.core import objects, pods
from rollsure.core.objects import Object, dig
from rollsure.core.pods import ContainerStatus
from rollsure.verification.logs import patterns

MOST_CONTAINERS = 3

_MESH_PROXIES = (
    "istio-proxy",
    "linkerd-proxy",
    "envoy-sidecar",
    "consul-dataplane",
    "kuma-sidecar",
)
_AGENT = re.compile(
    r"kube-probe/|rollsure/\d|Prometheus/\d|vm_promscrape|ELB-HealthChecker/|GoogleHC/|Envoy/HC"
)
_SCRAPES = r"metrics|prometheus|_?health(?:z|check|-check)?|(?:ready|live)z|readiness|liveness"
_CHECK_PATH = re.compile(
    rf"(?:/(?:actuator|q|-|_|_status|stats|debug|admin|internal|management))?/(?:{_SCRAPES})"
    r"(?:/(?:live|ready|liveness|readiness|prometheus))?/?"
)
_PROBE_WORD = re.compile(r"health|ready|readi|live|ping|status|started|startup|/up$")


def containers(pod: Object) -> list[ContainerStatus]:
    """Returns the running containers that are read. The first is the main one."""
    default = objects.annotations(pod).get("kubectl.kubernetes.io/default-container")

    def rank(item: ContainerStatus) -> tuple[bool, ...]:
        has_ports = bool(item.spec.get("ports"))
        return item.name != default, item.name in _MESH_PROXIES, item.is_init, not has_ports

    running = [item for item in pods.containers(pod) if item.is_running]
    return sorted(running, key=rank)[:MOST_CONTAINERS]


def is_from_checker(line: str) -> bool:
    """Whether the line has the User-Agent of the kubelet, a scraper, a balancer or rollsure."""
    return _AGENT.search(line) is not None


@dataclass(frozen=True, slots=True)
class CheckedPaths:
    """The paths of a pod that probes and scrapes ask for."""

    only_checked: frozenset[str]
    shared: Mapping[str, float]
    """The probes a second at each path that users may ask for too, such as /."""

    @classmethod
    def of(cls, pod: Object) -> "CheckedPaths":
        rates: dict[str, float] = {}
        for container in pods.containers(pod):
            for name in ("readinessProbe", "livenessProbe"):
                if (get := dig(container.spec, name, "httpGet")) is not None:
                    path = "/" + patterns.path_of(get.get("path") or "").removeprefix("/")
                    period = container.spec[name].get("periodSeconds") or 10
                    rates[path] = rates.get(path, 0.0) + 1 / period
        only_checked = {path for path in rates if _PROBE_WORD.search(path)}
        if (scraped := objects.annotations(pod).get("prometheus.io/path", "/")) != "/":
            only_checked.add(scraped)
        return cls(frozenset(only_checked), rates)

    def is_only_checked(self, path: str) -> bool:
        return path in self.only_checked or _CHECK_PATH.fullmatch(path) is not None

    def probes_in(self, seconds: float) -> Counter[str]:
        """Returns the most probes that each shared path can have had in that time."""
        return Counter(
            {path: math.ceil(rate * seconds + 0.1) for path, rate in self.shared.items()}
        )
