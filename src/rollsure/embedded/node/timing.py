"""When probes pass, when they kill, and how long stopping takes. Pure."""

import math
import re

from rollsure.core import workloads
from rollsure.core.objects import Object, dig

CREATION_SECONDS = 1.0
EXIT_SECONDS = 1.0
RETRY_SECONDS = 12.0  # the kubelet's next pass over a pod whose last one failed
_FIRST_BACK_OFF, _LONGEST_BACK_OFF = 10, 300
_SLEEP = re.compile(r"\bsleep\s+([0-9]{1,9}(?:\.[0-9]+)?)")


def back_off_seconds(failures: int) -> int:
    return int(min(_LONGEST_BACK_OFF, _FIRST_BACK_OFF * 2 ** min(failures - 1, 10)))


def retry_seconds(waited: float) -> float:
    """How soon a pod that has been blocked so long is tried again."""
    return min(RETRY_SECONDS, max(CREATION_SECONDS, waited))


def first_probe(probe: Object, after: float = 0.0) -> float:
    """Probes keep to multiples of their period, and skip those inside the initial delay."""
    period: int = probe["periodSeconds"]
    return max(1, math.ceil(max(after, probe.get("initialDelaySeconds", 0)) / period)) * period


def fatal_probe(container: Object, starts_in: float) -> tuple[str, float] | None:
    """The probe that kills a container so slow to start, and when."""
    name = "startup" if "startupProbe" in container else "liveness"
    if not starts_in or not (probe := container.get(f"{name}Probe")):
        return None
    when = first_probe(probe) + (probe["failureThreshold"] - 1) * probe["periodSeconds"]
    return (name, when) if when < starts_in else None


def seconds_to_start(container: Object, starts_in: float) -> float:
    probe = container.get("startupProbe")
    return first_probe(probe, starts_in) if probe else 0.0


def seconds_to_ready(container: Object, starts_in: float) -> float:
    since = max(starts_in, seconds_to_start(container, starts_in))
    if not (probe := container.get("readinessProbe")):
        return since
    # A startup probe's success has readiness tried at once.
    is_prompted = "startupProbe" in container and since >= probe.get("initialDelaySeconds", 0)
    first = since if is_prompted else first_probe(probe, since)
    return float(first + (probe["successThreshold"] - 1) * probe["periodSeconds"])


def seconds_to_create(spec: Object, until_ready: float) -> float:
    """The part of a measured start that probes do not explain. No probe can kill for it."""
    if not until_ready:
        return CREATION_SECONDS
    probing = max(seconds_to_ready(container, 0.0) for container in spec["containers"])
    initializing = EXIT_SECONDS * len(spec.get("initContainers", ()))
    return max(CREATION_SECONDS, until_ready - probing - initializing)


def seconds_to_stop(spec: Object) -> float:
    """The longest preStop sleep, and a moment to exit."""
    longest = 0.0
    for container in workloads.containers(spec):
        if hook := "lifecycle" in container and container["lifecycle"].get("preStop"):
            found = _SLEEP.search(" ".join(dig(hook, "exec", "command", default=())))
            seconds = float(found[1]) if found else dig(hook, "sleep", "seconds", default=0)
            longest = max(longest, seconds)
    return longest + EXIT_SECONDS
