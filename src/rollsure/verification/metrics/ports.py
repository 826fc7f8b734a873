"""Lists a pod's TCP ports, and tells which of them must not be sent HTTP."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rollsure.core.objects import Object, dig, mappings

_NOT_HTTP_NUMBERS = frozenset(
    (
        *(21, 22, 23, 25, 53, 110, 143, 389, 445, 465, 514, 587, 636, 993, 995, 1099, 1433, 1521),
        *(1883, 2049, 2181, 2379, 2380, 2888, 3306, 3888, 4222, 4369, 5005, 5432, 5433, 5671),
        *(5672, 6222, 6379, 6380, 6432, 6650, 7199, 7687, 7946, 8883, 9042, 9092, 9160, 9300),
        *(11211, 16379, 25672, 26257, 26379, 27017, 27018, 27019, 33060, 61613, 61616),
    )
)
_NOT_HTTP_NAME = re.compile(
    r"sql|postgres|maria|mongo|redis|valkey|memcache|cassandra|oracle|kafka|zookeeper|rabbit|amqp"
    r"|mqtt|stomp|smtp|imap|ldap|gossip|memberlist|thrift|fastcgi|database|bouncer|replication"
    r"|(?<![a-z])(?:db|pg|cql|bolt|nats|etcd|zk|ssh|s?ftp|dns|jmx|rmi|jdwp|debug|raft|peer|epmd"
    r"|broker|cache|sentinel|syslog|statsd|fpm|fcgi|uwsgi|ajp)(?![a-z])"
)
_HTTP_NAME = re.compile(r"http|metric|prom|exporter")


class Port(NamedTuple):
    number: int
    name: str = ""
    """All that names it: the container's port, the Service's port and its protocol."""

    @property
    def is_other_protocol(self) -> bool:
        """Whether it belongs to a database or the like, where HTTP may do harm."""
        is_named = _NOT_HTTP_NAME.search(self.name) and not _HTTP_NAME.search(self.name)
        return bool(is_named) or self.number in _NOT_HTTP_NUMBERS

    @property
    def is_grpc(self) -> bool:
        is_named = "grpc" in self.name and not _HTTP_NAME.search(self.name)
        return is_named or self.number == 50051

    @property
    def scheme(self) -> str:
        return "https" if "https" in self.name or self.number in (443, 8443) else "http"


def containers(pod: Object) -> list[Object]:
    """Returns the containers that keep running, sidecars included."""
    inits = mappings(dig(pod, "spec", "initContainers"))
    sidecars = [one for one in inits if one.get("restartPolicy") == "Always"]
    return [*mappings(dig(pod, "spec", "containers")), *sidecars]


def http_probes(container: Object) -> Iterator[Object]:
    """Yields the probes that go on for as long as the container runs."""
    for kind in ("readinessProbe", "livenessProbe"):
        if dig(container, kind, "httpGet"):
            yield container[kind]


def number_of(pod: Object, port: object) -> int:
    """Returns the number of a port that is given by name or by number, or 0 if there is none."""
    text = str(port).strip()
    if re.fullmatch(r"[0-9]{1,5}", text):
        return int(text) if int(text) < 1 << 16 else 0
    declared = (one for container in containers(pod) for one in _tcp(container))
    return next((int(one["containerPort"]) for one in declared if one.get("name") == text), 0)


def target_of(pod: Object, service_port: Object) -> int:
    return number_of(pod, service_port.get("targetPort") or service_port.get("port"))


def ports_of(pod: Object, services: Iterable[Object]) -> dict[int, Port]:
    """Returns the ports that the pod declares, that its probes use, or that its Services target."""
    named: list[tuple[int, str]] = []
    for container in containers(pod):
        named += [(one["containerPort"], one.get("name") or "") for one in _tcp(container)]
        for probe in http_probes(container):
            scheme = "https" if probe["httpGet"].get("scheme") == "HTTPS" else "http"
            named.append((number_of(pod, probe["httpGet"].get("port")), scheme))
    for service in services:
        for one in _tcp(service.get("spec") or {}):
            named.append(
                (target_of(pod, one), f"{one.get('name', '')} {one.get('appProtocol', '')}")
            )
    return {
        number: Port(number, " ".join(name for other, name in named if other == number).lower())
        for number, _ in named
        if number
    }


def _tcp(owner: Object) -> list[Object]:
    return [one for one in mappings(owner.get("ports")) if one.get("protocol", "TCP") == "TCP"]
