"""How long ready pods must stay ready before they are believed."""

from collections.abc import Iterable, Sequence

from rollsure.cluster.snapshot import Snapshot, event_time
from rollsure.core import pods
from rollsure.core.objects import Object

# A container that crashed must outlast its last run by half, within reason.
_OUTLAST, _LONGEST = 1.5, 90.0
# A healthy kubelet reports within a second, and clocks differ a little.
_USUAL_LAG = 2.0


def ready_since(new_pods: Sequence[Object]) -> float:
    """When the last of them became ready or restarted. Timestamps drop their fraction: round up."""
    moments = [pods.readiness_changed(pod) for pod in new_pods]
    moments += [item.started for pod in new_pods for item in pods.containers(pod)]
    return max(moments, default=0.0) + 1


def lag(moments: Iterable[float], came: float) -> float:
    """How late news of those moments came; 0 where no later than usual."""
    seconds = max((came - moment for moment in moments), default=0.0)
    return min(seconds, _LONGEST) if seconds > _USUAL_LAG else 0.0


def restarts(new_pods: Sequence[Object]) -> int:
    return sum(item.restarts for pod in new_pods for item in pods.containers(pod))


def in_doubt_until(new_pods: Sequence[Object], snapshot: Snapshot) -> float:
    """When an earlier crash, or a liveness probe that is failing now, has stopped mattering."""
    until = 0.0
    for pod in new_pods:
        for item in pods.containers(pod):
            if item.is_running and item.last_exit and item.last_run < _LONGEST:
                until = max(until, item.started + min(_OUTLAST * item.last_run + 2, _LONGEST))
            if item.is_running and (probe := item.spec.get("livenessProbe")):
                until = max(until, _liveness_decided(item, probe, snapshot))
    return until


def first_liveness_try(container: Object) -> float:
    """Seconds from its start that the soak must cover; 0 where the probe would prove nothing new.

    A wrong path shows only after the probe's delay, which often outlasts the soak.
    """
    liveness = container.get("livenessProbe")
    passed = (container.get(name) or {} for name in ("readinessProbe", "startupProbe"))
    if not liveness or any(
        all(probe.get(key) == liveness.get(key) for key in pods.PROBE_HANDLERS) for probe in passed
    ):
        return 0.0
    takes = (liveness.get("periodSeconds") or 10) + (liveness.get("timeoutSeconds") or 1) + 2
    seconds = float((liveness.get("initialDelaySeconds") or 0) + takes)
    return seconds if seconds <= _LONGEST else 0.0


def untried_until(new_pods: Sequence[Object]) -> float:
    """When each liveness probe will have been tried."""
    until = 0.0
    for item in (item for pod in new_pods for item in pods.containers(pod) if item.is_running):
        if seconds := first_liveness_try(item.spec):
            until = max(until, item.started + seconds)
            # A startup probe holds it off until the pod is nearly ready.
            if "startupProbe" in item.spec:
                delay = item.spec["livenessProbe"].get("initialDelaySeconds") or 0
                until = max(until, pods.readiness_changed(item.pod) + seconds - delay)
    return until


def _liveness_decided(container: pods.Container, probe: Object, snapshot: Snapshot) -> float:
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
