"""How long ready pods must stay ready before they are believed."""

from collections.abc import Sequence

from rollsure.cluster.snapshot import Snapshot, event_time
from rollsure.core import pods
from rollsure.core.objects import Object

# A container that crashed must outlast its last run by half, within reason.
_OUTLAST, _LONGEST = 1.5, 90.0


def ready_since(new_pods: Sequence[Object]) -> float:
    """When the last of them became ready or restarted. Timestamps drop their fraction: round up."""
    moments = [pods.readiness_changed(pod) for pod in new_pods]
    moments += [item.started for pod in new_pods for item in pods.containers(pod)]
    return max(moments, default=0.0) + 1


def restarts(new_pods: Sequence[Object]) -> int:
    return sum(item.restarts for pod in new_pods for item in pods.containers(pod))


def in_doubt_until(new_pods: Sequence[Object], snapshot: Snapshot) -> float:
    """When an earlier crash, or a failing or untried liveness probe, has stopped mattering."""
    until = 0.0
    for pod in new_pods:
        for item in pods.containers(pod):
            if item.is_running and item.last_exit and item.last_run < _LONGEST:
                until = max(until, item.started + min(_OUTLAST * item.last_run + 2, _LONGEST))
            if item.is_running and (probe := item.spec.get("livenessProbe")):
                until = max(until, _first_tried(item, probe), _decided(item, probe, snapshot))
    return until


def _first_tried(container: pods.Container, liveness: Object) -> float:
    """A wrong path shows only after the probe's delay, which often outlasts the soak."""
    passed = (container.spec.get(name) or {} for name in ("readinessProbe", "startupProbe"))
    if any(all(p.get(key) == liveness.get(key) for key in pods.PROBE_HANDLERS) for p in passed):
        return 0.0
    delay = liveness.get("initialDelaySeconds") or 0
    takes = (liveness.get("periodSeconds") or 10) + (liveness.get("timeoutSeconds") or 1) + 2
    if delay + takes > _LONGEST:
        return 0.0
    # A startup probe holds it off until the pod is nearly ready.
    held = pods.readiness_changed(container.pod) if "startupProbe" in container.spec else 0.0
    return float(max(container.started + delay, held) + takes)


def _decided(container: pods.Container, probe: Object, snapshot: Snapshot) -> float:
    failures = [
        event_time(event)
        for event in snapshot.events(container.pod, "Unhealthy")
        if "Liveness probe" in event.get("message", "") and event_time(event) >= container.started
    ]
    if not failures:
        return 0.0
    # Bounded from the container's start, so that a flickering probe cannot hold it for ever.
    next_probe = max(failures) + (probe.get("periodSeconds") or 10) + 3
    return float(min(next_probe, container.started + pods.probe_allowance(probe) + _LONGEST))
