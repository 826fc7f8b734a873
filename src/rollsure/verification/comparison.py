"""Judges one step by all that the pods' metrics, their logs and the probes say."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from rollsure.core.causes import Code
from rollsure.verification.baseline import baseline_of, is_enough_baseline
from rollsure.verification.error_logs import ErrorLogs, Requests
from rollsure.verification.error_rate import ErrorRate
from rollsure.verification.latency import Latency
from rollsure.verification.measure import Readings
from rollsure.verification.memory import Memory
from rollsure.verification.readings import BySource, Interval, Reading, StatusClass
from rollsure.verification.result import Regression, Result, SignalResult

__all__ = ["Comparison", "is_enough_baseline"]

_INTERVALS_TO_PASS = 5
_SMALLEST_FIGURE, _LARGEST_FIGURE = 1e-12, 1e15


class _Source(NamedTuple):
    errors: ErrorRate
    latency: Latency
    memory: Memory
    logs: ErrorLogs | None = None

    @classmethod
    def start(cls, name: str, has_baseline: bool) -> "_Source":
        errors, latency = ErrorRate.start(name, has_baseline), Latency.start(name, has_baseline)
        return cls(errors, latency, Memory(name, has_baseline))

    def cut_short(self) -> "_Source":
        errors, latency, memory, logs = self
        errors = replace(errors, server=errors.server.cut_short(), client=errors.client.cut_short())
        tail = replace(latency.tail, is_cut_short=True)
        if logs:
            per_request, per_second = logs.per_request.cut_short(), logs.per_second.cut_short()
            logs = replace(logs, per_request=per_request, per_second=per_second)
        return _Source(
            errors, replace(latency, mean=latency.mean.cut_short(), tail=tail), memory, logs
        )


@dataclass(frozen=True, slots=True)
class Comparison:
    """Compares new pods with old ones, within each source. It implements `Judge`."""

    baseline: BySource | None = None
    sources: Mapping[str, _Source] = field(default_factory=dict)
    regression: Regression | None = None

    @classmethod
    def start(cls, before: Sequence[Interval] = ()) -> "Comparison":
        """With `before`, new pods are compared with the old pods' figures in those intervals."""
        return cls(baseline_of([_plausible(each) for each in before]) if before else None)

    def add(self, interval: Interval) -> "Comparison":
        if self.regression:
            return self
        interval = _plausible(interval)
        has_baseline = self.baseline is not None
        all_old = interval.old if self.baseline is None else self.baseline
        sources = dict(self.sources)
        for name in {**interval.new, **all_old}:
            new, old = interval.new.get(name, {}), all_old.get(name, {})
            errors, latency, memory, logs = sources.get(name) or _Source.start(name, has_baseline)
            if _has_requests(new) or _has_requests(old):
                errors = errors.add(interval.at, new, old)
            if any(each.log_lines is not None for each in (*new.values(), *old.values())):
                logs = logs or ErrorLogs.start(name, has_baseline)
                requests = self._requests(interval.new, all_old, name)
                logs = logs.add(interval.at, new, old, requests, _failures(all_old, name))
            latency = latency.add(interval.at, new, old)
            sources[name] = _Source(errors, latency, memory.add(interval.at, new, old), logs)
        added = Comparison(self.baseline, sources)
        return replace(added, regression=added._find_regression())

    def cut_short(self) -> "Comparison":
        """Ends a step that was too short for the usual rule. A plain fault still fails it."""
        ended = Comparison(self.baseline, {n: s.cut_short() for n, s in self.sources.items()})
        return self if self.regression else replace(ended, regression=ended._find_regression())

    @property
    def signals(self) -> Sequence[SignalResult]:
        signals = [signal for part in self._parts for signal in part.signals]
        has_data = any(signal.result is not Result.NO_DATA for signal in signals)
        return signals + [
            s for each in self.sources.values() for s in each.memory.signals(has_data)
        ]

    @property
    def is_decided(self) -> bool:
        if self.regression:
            return True
        return self._is_shown_no_worse and not any(part.is_in_doubt for part in self._parts)

    @property
    def warnings(self) -> Sequence[str]:
        of_memory = [text for each in self.sources.values() for text in each.memory.warnings]
        if self.regression:
            return of_memory
        return [*dict.fromkeys(text for part in self._parts for text in part.warnings), *of_memory]

    @property
    def _logs(self) -> list[ErrorLogs]:
        return [source.logs for source in self.sources.values() if source.logs]

    @property
    def _parts(self) -> list[ErrorRate | Latency | ErrorLogs]:
        """In the order in which they name the cause, if several find the new pods worse."""
        sources = self.sources.values()
        return [*(s.errors for s in sources), *(s.latency for s in sources), *self._logs]

    @property
    def _is_shown_no_worse(self) -> bool:
        """Requests are the better proof, so logs decide only where no source counts requests."""
        if rates := [s.errors for s in self.sources.values() if s.errors.server.has_data]:
            return all(
                rate.server.overall.intervals >= _INTERVALS_TO_PASS and rate.is_shown_no_worse
                for rate in rates
            )
        return any(
            logs.per_second.overall.intervals >= _INTERVALS_TO_PASS and logs.is_shown_no_worse
            for logs in self._logs
        )

    def _find_regression(self) -> Regression | None:
        found = next((found for part in self._parts if (found := part.regression)), None)
        if found is None or found.code is not Code.ERROR_RATE_UP:
            return found
        samples = [line for logs in self._logs for line in logs.sample_lines()]
        return replace(found, evidence=(*found.evidence, *samples))

    def _requests(self, new: BySource, old: BySource, log: str) -> tuple[Requests, Requests]:
        """Each pod's requests in its log's time, by the source that sees most on both sides."""

        def counts(name: str) -> tuple[Requests, Requests]:
            return _request_counts(new, name, log), _request_counts(old, name, log)

        def seen(name: str) -> tuple[float, float]:
            # In an interval without requests, the source that has had them is still the right one.
            now = min(sum(side.values()) for side in counts(name))
            source = self.sources.get(name)
            return now, source.errors.server.overall.new.exposure if source else 0.0

        return counts(max({**new, **old}, key=seen))


def _plausible(interval: Interval) -> Interval:
    """A pod may publish any number. A reading with an impossible one is left out."""

    def side(sources: BySource) -> BySource:
        return {
            source: {name: reading for name, reading in pods.items() if _is_plausible(reading)}
            for source, pods in sources.items()
        }

    return Interval(interval.at, side(interval.new), side(interval.old))


def _is_plausible(reading: Reading) -> bool:
    figures = [reading.seconds, reading.memory or 0.0, *reading.requests.values()]
    for each in reading.durations.values():
        figures += each.count, each.seconds, sum(each.buckets.values())
    return reading.seconds > 0 and all(
        figure == 0 or _SMALLEST_FIGURE < figure < _LARGEST_FIGURE for figure in figures
    )


def _has_requests(readings: Readings) -> bool:
    return any(reading.requests for reading in readings.values())


def _failures(side: BySource, log: str) -> float:
    """The server errors in the log's time, by the source that sees most."""
    logged = side.get(log, {})

    def seen_in(readings: Readings) -> float:
        return sum(
            count * logged[name].seconds / reading.seconds
            for name, reading in readings.items()
            for reply, count in reading.requests.items()
            if name in logged and reply.status_class is StatusClass.SERVER_ERROR
        )

    return max(map(seen_in, side.values()), default=0.0)


def _request_counts(side: BySource, source: str, log: str) -> Requests:
    """In a flood, or after a failed read, a log covers another time than the other sources."""
    logged = side.get(log, {})
    return {
        name: reading.request_count * logged[name].seconds / reading.seconds
        for name, reading in side.get(source, {}).items()
        if name in logged
    }
