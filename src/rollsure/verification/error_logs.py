"""Compares how many error lines the pods log, overall and by the line's pattern."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from math import sqrt
from typing import NamedTuple

from rollsure.core.causes import Code
from rollsure.verification import evidence
from rollsure.verification.measure import (
    LEAST_SAMPLES,
    Finding,
    Measure,
    Readings,
    result_of,
    summed,
)
from rollsure.verification.readings import Reading
from rollsure.verification.result import Regression, Side, SignalResult
from rollsure.verification.tolerance import ByPod, Tally, Tolerance

_PER_REQUEST = Tolerance("count", ratio=2.0, margin=0.01)
_PER_SECOND = Tolerance("count", ratio=2.0, margin=0.02)
# For several new pods, and for a single one, which has no other to show how uneven they are.
_UNSEEN_UNEVENNESS = 1.5, 2.0
_UNSEEN_UNEVENNESS_OF_ERRORS = 1.0, 2.0
_EVIDENCE_OF_A_RISE = 3.0
_MOST_UNEVENNESS = 20.0
_LINES_OF_A_FAILED_REQUEST = 3

# Lines in all, and for each second of each pod. Fewer may be an idle pod's heartbeat.
_LINES_FOR_DATA, _RATE_FOR_DATA = 100, 0.3
_LINES_TO_PASS_EARLY, _RATE_TO_PASS_EARLY = 300, 2.0
_MOST_SAMPLES = 3
_MOST_LINES_OF_A_SAMPLE = 12

_FIX = "Find the cause of these log lines in the new version, then deploy again."

Requests = Mapping[str, float]
"""How many requests each pod had, by any source."""


class _Side(NamedTuple):
    """What one side has logged so far."""

    seconds: float = 0.0
    requests: float = 0.0
    lines: float = 0.0
    errors: float = 0.0
    patterns: Mapping[str, float] = {}
    failed_requests: float = 0.0

    def add(self, readings: Readings, requests: Requests, failed: float = 0.0) -> "_Side":
        pods = readings.values()
        errors = [(key, each.lines) for pod in pods for key, each in pod.error_lines.items()]
        return _Side(
            self.seconds + sum(pod.seconds for pod in pods),
            self.requests + sum(requests.get(name, 0.0) for name in readings),
            self.lines + sum(pod.log_lines or 0.0 for pod in pods),
            self.errors + sum(lines for _, lines in errors),
            summed(self.patterns, errors),
            self.failed_requests + failed,
        )

    def per_second(self, amount: float) -> float:
        return amount / self.seconds if self.seconds else 0.0

    def has_logged(self, lines: float, rate: float) -> bool:
        return self.lines >= lines and self.per_second(self.lines) >= rate


@dataclass(frozen=True, slots=True)
class ErrorLogs:
    source: str
    per_request: Measure
    per_second: Measure
    new: _Side = field(default_factory=_Side)
    old: _Side = field(default_factory=_Side)
    samples: Mapping[str, str] = field(default_factory=dict)
    """A line of the new pods for each of their patterns."""

    @classmethod
    def start(cls, source: str, has_baseline: bool) -> "ErrorLogs":
        return cls(
            source,
            Measure.start(_PER_REQUEST, _PER_REQUEST, has_baseline),
            Measure.start(_PER_SECOND, _PER_SECOND, has_baseline),
        )

    def add(
        self,
        at: float,
        new: Readings,
        old: Readings,
        requests: tuple[Requests, Requests],
        old_failures: float,
    ) -> "ErrorLogs":
        """`old_failures` is the number of requests that the old pods failed, by any source."""
        new_side = self.new.add(new, requests[0])
        earlier = _Side() if self._has_baseline else self.old
        old_side = earlier.add(old, requests[1], old_failures) if new else self.old
        logged = {
            pattern: each.sample
            for pod in new.values()
            for pattern, each in pod.error_lines.items()
            if each.sample
        }
        samples = {p: self.samples.get(p) or logged.get(p, "") for p in new_side.patterns}
        counted = replace(self, new=new_side, old=old_side, samples=samples)
        # Some errors come with time and some with requests. Uneven traffic must raise neither.
        per_request = self.per_request
        if new_side.requests or old_side.requests:
            tolerance = counted._widened(_PER_REQUEST, counted._fewer_requests, old_side.requests)
            per_request = per_request.with_tolerance(tolerance)
            per_request = counted._added(per_request, at, new, old, requests)
        tolerance = counted._widened(_PER_SECOND, counted._more_traffic(new, old), old_side.seconds)
        per_second = self.per_second.with_tolerance(tolerance)
        seconds = {name: pod.seconds for name, pod in new.items()}, _seconds_by_traffic(old)
        per_second = counted._added(per_second, at, new, old, seconds)
        return replace(counted, per_request=per_request, per_second=per_second)

    @property
    def _has_baseline(self) -> bool:
        return self.per_second.overall.has_baseline

    def _widened(self, usual: Tolerance, unevenness: float, old_exposure: float) -> Tolerance:
        """A release is no worse for logging the failures that the old pods had without a word."""
        least = usual.for_other_time() if self._has_baseline else usual
        failures = Tally(self.old.failed_requests, old_exposure).rate
        margin = usual.margin + _LINES_OF_A_FAILED_REQUEST * failures
        return replace(usual, ratio=max(usual.ratio * unevenness, least.ratio), margin=margin)

    @property
    def _fewer_requests(self) -> float:
        """How many times more requests an old pod has than a new one."""
        return _times(*(side.per_second(side.requests) for side in (self.old, self.new)))

    def _more_traffic(self, new: Readings, old: Readings) -> float:
        """How many times more traffic a new pod may have than an old one, by their other lines.

        A chattier version logs more lines too. So they stand for traffic only as far as the pods of
        one version differ among themselves. With no other lines, only the errors show how far.
        """
        is_alone = len(new) == 1 and not self._has_baseline
        other_lines = [side.per_second(side.lines - side.errors) for side in (self.new, self.old)]
        if max(other_lines) < _RATE_FOR_DATA:
            test = self.per_second.overall
            new_spread = _spread([pod.tally for pod in test.new_pods.values()])
            old_spread = _spread([pod.tally for pod in test.old_pods.values()])
            return _UNSEEN_UNEVENNESS_OF_ERRORS[is_alone] * max(new_spread, old_spread)
        sides = [list(_traffic(pods).values()) for pods in (new, old) if pods]
        unevenness = max((max(side) / min(side) for side in sides), default=1.0)
        return min(_times(*other_lines), max(unevenness, _UNSEEN_UNEVENNESS[is_alone]))

    def _added(
        self,
        measure: Measure,
        at: float,
        new: Readings,
        old: Readings,
        exposures: tuple[Mapping[str, float], Mapping[str, float]],
    ) -> Measure:
        # A message that was only reworded is a new pattern too. So each pattern is set against
        # itself and the old pods' patterns that the new pods no longer log.
        gone = {
            name: sum(e.lines for p, e in pod.error_lines.items() if p not in self.new.patterns)
            for name, pod in old.items()
        }

        def of_pattern(pattern: str) -> tuple[ByPod, ByPod]:
            old_lines = _tallies(old, exposures[1], pattern)
            with_gone = {name: t.plus(Tally(gone[name])) for name, t in old_lines.items()}
            return _tallies(new, exposures[0], pattern), with_gone

        overall = _tallies(new, exposures[0]), _tallies(old, exposures[1])
        return measure.add(at, *overall, self._patterns_by_rise(), of_pattern)

    @property
    def signals(self) -> list[SignalResult]:
        measure = self._measure
        result = result_of(measure.worse is not None, self.has_data)
        if measure is self.per_request:
            return [measure.signal("error-logs", self.source, "per-request", result)]
        signal = measure.signal("error-logs", self.source, "per-second", result)
        new, old = _with_samples(signal.new, self.new), _with_samples(signal.old, self.old)
        return [replace(signal, new=new, old=old)]

    @property
    def regression(self) -> Regression | None:
        finding = self._measure.worse
        return self._regression(finding) if finding else None

    @property
    def warnings(self) -> list[str]:
        found = self._measure.looks_worse
        if not found and self._measure is self.per_second:
            # What was put down to more traffic may be a fault of a chattier version.
            tolerance = self._widened(_PER_SECOND, 1.0, self.old.seconds)
            found = self.per_second.with_tolerance(tolerance).looks_worse
        return [evidence.unproven(self._regression(found).summary, found.test)] if found else []

    @property
    def is_in_doubt(self) -> bool:
        """A plain rise that is within the tolerance so far may yet prove to be beyond it."""
        test = self._measure.overall
        as_before = replace(test.tolerance, ratio=test.tolerance.ratio / _PER_SECOND.ratio)
        has_risen = as_before.evidence(test.new, test.old) > _EVIDENCE_OF_A_RISE
        return has_risen or self._measure.is_in_doubt

    @property
    def has_data(self) -> bool:
        if self._measure is self.per_request:
            return self.per_request.has_data and bool(self.new.lines or self.old.lines)
        return bool(self.per_second.overall.intervals) and (
            self.new.has_logged(_LINES_FOR_DATA, _RATE_FOR_DATA)
            or min(self.new.errors, self.old.errors) >= LEAST_SAMPLES
        )

    @property
    def is_shown_no_worse(self) -> bool:
        return self.has_data and self.new.has_logged(_LINES_TO_PASS_EARLY, _RATE_TO_PASS_EARLY)

    def sample_lines(self, first: str | None = None) -> list[str]:
        """Evidence from the new pods' logs: the errors that have risen the most."""
        patterns = self._patterns_by_rise() if first is None else [first]
        samples = [sample for pattern in patterns if (sample := self.samples.get(pattern))]
        return [
            f"log: {line}"
            for sample in samples[:_MOST_SAMPLES]
            for line in _ends(sample.splitlines())
        ]

    @property
    def _measure(self) -> Measure:
        has_requests = self.per_request.overall.intervals > self.per_second.overall.intervals / 2
        return self.per_request if has_requests else self.per_second

    def _patterns_by_rise(self) -> list[str]:
        new, old = self.new, self.old

        def rise(pattern: str) -> float:
            before = old.per_second(old.patterns.get(pattern, 0.0))
            return new.per_second(new.patterns[pattern]) - before

        return sorted(new.patterns, key=rise, reverse=True)

    def _regression(self, finding: Finding) -> Regression:
        is_per_request = self._measure is self.per_request
        scale, unit = (100, "for every 100 requests") if is_per_request else (60, "a minute each")
        lines = "error lines" if finding.part is None else "error lines of one kind"

        def describe(tally: Tally) -> str:
            exposure = "requests" if is_per_request else "seconds of all pods' logs"
            return f"{tally.amount:,.0f} {lines} in {tally.exposure:,.0f} {exposure}"

        new, old = finding.test.figures_when_worse
        summary = (
            f"the new pods log {evidence.number(scale * new.rate)} {lines} {unit}, against "
            f"{evidence.number(scale * old.rate)} {evidence.for_old_pods(finding.test)}"
        )
        figures = evidence.both_sides(finding.test, self.source, describe)
        return Regression(
            Code.ERROR_LOGS_UP, summary, (*figures, *self.sample_lines(finding.part)), _FIX
        )


def _tallies(pods: Readings, exposures: Mapping[str, float], pattern: str | None = None) -> ByPod:
    """A pod whose requests could not be read is left out."""

    def lines(name: str) -> float:
        errors = pods[name].error_lines
        if pattern is None:
            return sum(each.lines for each in errors.values())
        return errors[pattern].lines if pattern in errors else 0.0

    return {name: Tally(lines(name), exposures[name]) for name in pods if name in exposures}


def _traffic(pods: Readings) -> dict[str, float]:
    """Each pod's lines a second that are no errors. It is never zero."""

    def others(pod: Reading) -> float:
        return max((pod.log_lines or 0.0) - sum(e.lines for e in pod.error_lines.values()), 0.0)

    return {name: (others(pod) + 1) / pod.seconds for name, pod in pods.items()}


def _seconds_by_traffic(pods: Readings) -> dict[str, float]:
    """Shares out the pods' time by their traffic, so that a busy pod is no outlier."""
    traffic = _traffic(pods)
    seconds, of_all = sum(pod.seconds for pod in pods.values()), sum(traffic.values())
    return {name: seconds * each / of_all for name, each in traffic.items()}


def _times(more: float, less: float) -> float:
    return min(max(more / less, 1.0), _MOST_UNEVENNESS) if less > 0 else 1.0


def _spread(pods: list[Tally]) -> float:
    """How many times the highest rate is above the lowest, beyond what chance explains."""
    read = [pod for pod in pods if pod.exposure]
    highest = max(((pod.amount - sqrt(pod.amount)) / pod.exposure for pod in read), default=0.0)
    lowest = min(((pod.amount + sqrt(pod.amount) + 1) / pod.exposure for pod in read), default=0.0)
    return _times(highest, lowest)


def _with_samples(side: Side | None, logged: _Side) -> Side | None:
    return side._replace(samples=logged.lines) if side else None


def _ends(lines: list[str]) -> Iterable[str]:
    """A stack trace names its error in its first line or in its last, so both ends stay."""
    half = _MOST_LINES_OF_A_SAMPLE // 2
    return lines if len(lines) <= 2 * half else [*lines[:half], "...", *lines[-half:]]
