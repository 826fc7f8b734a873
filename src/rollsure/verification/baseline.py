"""The old pods' figures from before the first write, for a workload that can have no canary."""

from collections.abc import Sequence

from rollsure.verification.latency import by_route
from rollsure.verification.readings import BySource, ErrorLines, Interval, Reading, Reply

_ENOUGH_INTERVALS = 3
_ENOUGH_SAMPLES = 600


def is_enough_baseline(intervals: Sequence[Interval]) -> bool:
    """Whether the old pods have been read for long enough, and have had enough traffic."""
    if sum(any(interval.old.values()) for interval in intervals) < _ENOUGH_INTERVALS:
        return False
    sources = [list(pods.values()) for pods in baseline_of(intervals).values()]
    requests = max(sum(pod.request_count for pod in pods) for pods in sources)
    lines = max(sum(pod.log_lines or 0 for pod in pods) for pods in sources)
    return (requests or lines) >= _ENOUGH_SAMPLES


def baseline_of(intervals: Sequence[Interval]) -> BySource:
    """One reading for each old pod and source, which covers all the intervals."""
    found: dict[str, dict[str, list[Reading]]] = {}
    for interval in intervals:
        for source, pods in interval.old.items():
            for name, reading in pods.items():
                found.setdefault(source, {}).setdefault(name, []).append(reading)
    return {
        source: {name: _merged(readings) for name, readings in pods.items()}
        for source, pods in found.items()
    }


def _merged(readings: Sequence[Reading]) -> Reading:
    requests: dict[Reply, float] = {}
    errors: dict[str, float] = {}
    for reading in readings:
        for reply, count in reading.requests.items():
            requests[reply] = requests.get(reply, 0.0) + count
        for pattern, each in reading.error_lines.items():
            errors[pattern] = errors.get(pattern, 0.0) + each.lines
    lines = [reading.log_lines for reading in readings if reading.log_lines is not None]
    memory = [reading.memory for reading in readings if reading.memory is not None]
    return Reading(
        seconds=sum(reading.seconds for reading in readings),
        requests=requests,
        durations=by_route(reading.durations for reading in readings),
        log_lines=sum(lines) if lines else None,
        error_lines={pattern: ErrorLines(count, "") for pattern, count in errors.items()},
        memory=memory[-1] if memory else None,
    )
