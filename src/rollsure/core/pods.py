"""Pod status: readiness, container states and probes."""

from dataclasses import dataclass

from rollsure.core import objects
from rollsure.core.objects import Object, dig, parse_time

PROBE_HANDLERS = ("exec", "httpGet", "tcpSocket", "grpc")


@dataclass(frozen=True, slots=True)
class ContainerStatus:
    """One container's spec beside its status."""

    pod: Object
    spec: Object
    status: Object
    is_init: bool

    @property
    def name(self) -> str:
        return str(self.spec.get("name"))

    @property
    def restarts(self) -> int:
        return int(self.status.get("restartCount") or 0)

    @property
    def waiting(self) -> Object:
        found: Object = dig(self.status, "state", "waiting", default={})
        return found

    @property
    def is_running(self) -> bool:
        return dig(self.status, "state", "running") is not None

    @property
    def started(self) -> float:
        """When the running container started; 0 where none runs."""
        return parse_time(dig(self.status, "state", "running", "startedAt"))

    @property
    def last_exit(self) -> Object:
        now = dig(self.status, "state", "terminated")
        found: Object = now or dig(self.status, "lastState", "terminated", default={})
        return found

    @property
    def last_ended(self) -> float:
        return parse_time(self.last_exit.get("finishedAt"))

    @property
    def last_run(self) -> float:
        """How long the last finished run lasted. One that never began starts at the epoch."""
        started = parse_time(self.last_exit.get("startedAt"))
        return max(0.0, self.last_ended - started) if started > 0 else 0.0

    @property
    def is_meant_to_exit(self) -> bool:
        if self.is_init:
            return self.spec.get("restartPolicy") != "Always"
        return bool(dig(self.pod, "spec", "restartPolicy", default="Always") != "Always")

    def __str__(self) -> str:
        return f"{'init container' if self.is_init else 'container'} {self.name}"


def containers(pod: Object) -> list[ContainerStatus]:
    found = []
    for field, is_init in (("initContainer", True), ("container", False)):
        statuses = {
            item["name"]: item for item in dig(pod, "status", f"{field}Statuses", default=())
        }
        for spec in dig(pod, "spec", f"{field}s", default=()):
            found.append(ContainerStatus(pod, spec, statuses.get(spec.get("name"), {}), is_init))
    return found


def is_ready(pod: Object) -> bool:
    return objects.is_true(pod, "Ready")


def is_serving(pod: Object) -> bool:
    """Whether a Service sends it requests."""
    return is_ready(pod) and not objects.is_terminating(pod)


def target_port(pod: Object, service_port: Object) -> int | None:
    """Returns where a Service's port leads, or None for a name that this pod does not declare."""
    target = service_port.get("targetPort") or service_port["port"]
    if isinstance(target, int):
        return target
    for key in ("containers", "initContainers"):
        for container in objects.mappings(dig(pod, "spec", key)):
            for declared in objects.mappings(container.get("ports")):
                if declared.get("name") == target:
                    return int(declared["containerPort"])
    return None


def is_finished(pod: Object) -> bool:
    return dig(pod, "status", "phase") in ("Succeeded", "Failed")


def readiness_changed(pod: Object) -> float:
    changed = objects.condition(pod, "Ready").get("lastTransitionTime")
    return parse_time(changed) or objects.created(pod)


def has_run(pod: Object) -> bool:
    """Whether any of its containers has ever started."""
    return any(
        item.is_running or parse_time(item.last_exit.get("startedAt")) > 0
        for item in containers(pod)
    )


def tolerates(spec: Object, taint: Object) -> bool:
    return any(
        one.get("effect") in (None, taint.get("effect"))
        and one.get("key") in (None, taint.get("key"))
        and (one.get("operator") == "Exists" or one.get("value", "") == taint.get("value", ""))
        for one in spec.get("tolerations", ())
    )


def probe_allowance(probe: Object) -> float:
    """Seconds from a container's start until this probe can have failed for good."""
    period, failures = probe.get("periodSeconds") or 10, probe.get("failureThreshold") or 3
    return float((probe.get("initialDelaySeconds") or 0) + period * failures)
