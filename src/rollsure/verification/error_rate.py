"""Compares the share of requests that fail, overall and by route."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import sqrt
from typing import NamedTuple

from rollsure.core.causes import Code
from rollsure.verification import evidence
from rollsure.verification.measure import MOST_COUNTS, Finding, Measure, Readings, result_of, summed
from rollsure.verification.readings import Reading, Reply, StatusClass
from rollsure.verification.result import Regression, SignalResult
from rollsure.verification.sequential import SequentialTest
from rollsure.verification.tolerance import ByPod, Tally, Tolerance, total

_SERVER_ERRORS = Tolerance("share", ratio=1.5, margin=0.002)
_CLIENT_ERRORS = Tolerance("share", ratio=1.5, margin=0.02)
_SERVER_ERRORS_OF_A_ROUTE = Tolerance("share", ratio=1.5, margin=0.02)
_CLIENT_ERRORS_OF_A_ROUTE = Tolerance("share", ratio=1.5, margin=0.05)

# To pass early, a rise of 2 points must be ruled out. Where the old pods fail too, it is enough to
# rule out that 5% of their successes are lost.
_SMALLEST_RISE, _LARGEST_RISE = 0.02, 0.05
_STANDARD_ERRORS = 2.5
_MOST_OF_THE_RISE = 0.75
_LEAST_SUCCESSES_KEPT = 0.85

_FIX = "Find the cause of these replies in the new version, then deploy again."


class _Counts(NamedTuple):
    requests: float = 0.0
    client_errors: float = 0.0
    server_errors: float = 0.0


class _Pod(NamedTuple):
    all: _Counts
    routes: Mapping[str, _Counts]

    @classmethod
    def of(cls, reading: Reading) -> "_Pod":
        sums: dict[str, list[float]] = {}
        for reply, count in reading.requests.items():
            counts = sums.setdefault(reply.route, [0.0, 0.0, 0.0])
            counts[0] += count
            if reply.status_class is not StatusClass.SUCCESS:
                counts[1 if reply.status_class is StatusClass.CLIENT_ERROR else 2] += count
        overall = _Counts(*map(sum, zip(*sums.values(), strict=True)))
        return cls(overall, {route: _Counts(*counts) for route, counts in sums.items()})


class _Side(NamedTuple):
    """What one side has served so far."""

    failures: Mapping[Reply, float] = {}
    routes: Mapping[str, float] = {}
    """The requests of each route."""
    successes: Tally = Tally()
    """For each second of each pod."""

    def add(self, readings: Readings, pods: Mapping[str, _Pod]) -> "_Side":
        failures = (
            (reply, count)
            for reading in readings.values()
            for reply, count in reading.requests.items()
            if count and reply.status_class is not StatusClass.SUCCESS
        )
        routes = ((r, c.requests) for p in pods.values() for r, c in p.routes.items() if c.requests)
        successes = Tally(
            sum(p.all.requests - p.all.client_errors for p in pods.values()),
            sum(reading.seconds for reading in readings.values()),
        )
        return _Side(
            summed(self.failures, failures),
            summed(self.routes, routes),
            self.successes.plus(successes),
        )


@dataclass(frozen=True, slots=True)
class ErrorRate:
    source: str
    server: Measure
    client: Measure
    new: _Side = field(default_factory=_Side)
    old: _Side = field(default_factory=_Side)

    @classmethod
    def start(cls, source: str, has_baseline: bool) -> "ErrorRate":
        return cls(
            source,
            Measure.start(_SERVER_ERRORS, _SERVER_ERRORS_OF_A_ROUTE, has_baseline),
            Measure.start(_CLIENT_ERRORS, _CLIENT_ERRORS_OF_A_ROUTE, has_baseline),
        )

    def add(self, at: float, new_readings: Readings, old_readings: Readings) -> "ErrorRate":
        new = {name: _Pod.of(reading) for name, reading in new_readings.items()}
        old = {name: _Pod.of(reading) for name, reading in old_readings.items()}
        new_side = self.new.add(new_readings, new)
        earlier = _Side() if self.server.overall.has_baseline else self.old
        old_side = earlier.add(old_readings, old) if new else self.old

        def counts(pods: Mapping[str, _Pod], route: str) -> dict[str, _Counts]:
            return {name: pod.routes.get(route, _Counts()) for name, pod in pods.items()}

        def suspects(status_class: StatusClass) -> list[str]:
            failed = [reply for reply in new_side.failures if reply.status_class is status_class]
            failed.sort(key=lambda reply: -new_side.failures[reply])
            return [reply.route for reply in failed if reply.route]

        new_all = {name: pod.all for name, pod in new.items()}
        old_all = {name: pod.all for name, pod in old.items()}
        server = self.server.add(
            at,
            *_server_errors(new_all, old_all),
            suspects(StatusClass.SERVER_ERROR),
            lambda route: _server_errors(counts(new, route), counts(old, route)),
        )
        if any(pod.client_errors for pod in new_all.values()) and _serves_all(new_side, old_side):
            known = set(old_side.routes).union(*(pod.routes for pod in old.values()))
            new_all = {name: _on_routes(pod, known) for name, pod in new.items()}
        client = self.client.add(
            at,
            *_client_errors(new_all, old_all),
            suspects(StatusClass.CLIENT_ERROR),
            lambda route: _client_errors(counts(new, route), counts(old, route)),
        )
        return ErrorRate(self.source, server, client, new_side, old_side)

    @property
    def signals(self) -> list[SignalResult]:
        if not self.new.routes and not self.old.routes:
            return []
        return [
            each.signal(name, self.source, "share", result_of(bool(each.worse), each.has_data))
            for name, each in (("errors", self.server), ("client-errors", self.client))
        ]

    @property
    def regression(self) -> Regression | None:
        for status_class, measure in self._measures:
            if finding := measure.worse:
                return self._regression(status_class, measure, finding)
        return None

    @property
    def warnings(self) -> list[str]:
        warnings = [
            evidence.unproven(self._regression(status_class, measure, found).summary, found.test)
            for status_class, measure in self._measures
            if (found := measure.looks_worse or _plain_rise(measure.overall))
        ]
        return warnings or self._not_compared()

    @property
    def is_in_doubt(self) -> bool:
        return self.server.is_in_doubt or self.client.is_in_doubt

    @property
    def is_shown_no_worse(self) -> bool:
        return self.server.has_data and _rules_out_a_rise(self.server.overall)

    @property
    def _measures(self) -> tuple[tuple[StatusClass, Measure], ...]:
        return (StatusClass.SERVER_ERROR, self.server), (StatusClass.CLIENT_ERROR, self.client)

    def _not_compared(self) -> list[str]:
        """Warns of a route that often fails, and that the old pods give no figure for."""
        for reply, count in sorted(self.new.failures.items(), key=lambda item: -item[1]):
            requests = max(self.new.routes.get(reply.route, 0.0), count)
            is_unseen_fault = not self.old.routes and reply.status_class is StatusClass.SERVER_ERROR
            least = max(10, requests * (_LARGEST_RISE if is_unseen_fault else 0.5))
            if reply.route not in self.old.routes and count >= least:
                where = f" for {evidence.label(reply.route)}" if reply.route else ""
                return [
                    f"The new pods answered {count:,.0f} of {requests:,.0f} requests{where} with "
                    f"status {evidence.label(reply.status)}. The old pods had no such requests "
                    "to compare with."
                ]
        return []

    def _regression(
        self, status_class: StatusClass, measure: Measure, found: Finding
    ) -> Regression:
        def describe(tally: Tally) -> str:
            share = evidence.percent(tally.rate)
            return f"{tally.amount:,.0f} of {tally.exposure:,.0f} {requests} failed ({share})"

        requests = "requests"
        if found.part is not None:
            requests += f" for {evidence.label(found.part)}"
        rises = self._rises(status_class, measure.overall, found.part)
        status, of_status = _largest([(reply.status, rise) for reply, rise in rises.items()])
        route, of_route = _largest([(reply.route, rise) for reply, rise in rises.items()])
        new, old = found.test.figures_when_worse
        summary = (
            f"the new pods fail {evidence.percent(new.rate)} of {requests}, against "
            f"{evidence.percent(old.rate)} {evidence.for_old_pods(found.test)}"
        )
        lines = evidence.both_sides(found.test, self.source, describe)
        if status:
            summary += f", mostly with status {status}" if of_status > 0.5 else ""
            lines.append(f"status {status} accounts for {evidence.percent(of_status)} of the rise")
        if route and found.part is None:
            summary += f" on {route}" if min(of_route, of_status) >= _MOST_OF_THE_RISE else ""
            lines.append(f"route {route} accounts for {evidence.percent(of_route)} of the rise")
        return Regression(Code.ERROR_RATE_UP, summary, tuple(lines), _FIX)

    def _rises(
        self, status_class: StatusClass, test: SequentialTest, route: str | None
    ) -> dict[Reply, float]:
        """How many more of each failure the new pods had than the old pods' rate explains."""
        failures = {
            reply: count
            for reply, count in self.new.failures.items()
            if reply.status_class is status_class and route in (None, reply.route)
        }
        if test.outliers:
            return failures
        scale = sum(self.new.routes.values()) / (sum(self.old.routes.values()) or 1)
        rises = {r: count - scale * self.old.failures.get(r, 0.0) for r, count in failures.items()}
        return {reply: rise for reply, rise in rises.items() if rise > 0} or failures


def _server_errors(new: Mapping[str, _Counts], old: Mapping[str, _Counts]) -> tuple[ByPod, ByPod]:
    return (
        {name: Tally(pod.server_errors, pod.requests) for name, pod in new.items()},
        {name: Tally(pod.server_errors, pod.requests) for name, pod in old.items()},
    )


def _client_errors(new: Mapping[str, _Counts], old: Mapping[str, _Counts]) -> tuple[ByPod, ByPod]:
    """A release that answers 400 where the old one answered 500 is no worse."""
    new_tallies = {name: Tally(pod.client_errors, pod.requests) for name, pod in new.items()}
    old_tallies = {name: Tally(pod.client_errors, pod.requests) for name, pod in old.items()}
    rise = total(new_tallies.values()).rate - total(old_tallies.values()).rate
    if rise <= 0 or not old:
        return new_tallies, old_tallies
    new_server, old_server = (total(side.values()).rate for side in _server_errors(new, old))
    mended = min(rise, max(old_server - new_server, 0.0))
    return new_tallies, {
        name: Tally(min(tally.amount + mended * tally.exposure, tally.exposure), tally.exposure)
        for name, tally in old_tallies.items()
    }


def _serves_all(new: _Side, old: _Side) -> bool:
    """Whether the new pods still serve all that the old ones do.

    Many frameworks count a lost route, or a lost login, under a route such as NOT_FOUND. So a 4xx
    on a route that the old pods never had is harmless only if no other requests have gone missing.
    """
    if len(old.routes) >= MOST_COUNTS:
        return False  # too many to know which the old pods never had
    busy = 0.01 * sum(old.routes.values())
    return new.successes.rate >= _LEAST_SUCCESSES_KEPT * old.successes.rate and all(
        route in new.routes for route, requests in old.routes.items() if requests >= busy
    )


def _on_routes(pod: _Pod, routes: set[str]) -> _Counts:
    others = sum(c.client_errors for route, c in pod.routes.items() if route not in routes)
    return _Counts(pod.all.requests - others, pod.all.client_errors - others, pod.all.server_errors)


def _uncertainty(*tallies: Tally) -> float:
    # Without the added failures, a side that has none would seem to be known exactly.
    shares = [((tally.amount + 2) / (tally.exposure + 4), tally.exposure) for tally in tallies]
    return _STANDARD_ERRORS * sqrt(sum(share * (1 - share) / count for share, count in shares))


def _rules_out_a_rise(test: SequentialTest) -> bool:
    new, old = test.new, test.old
    # The old pods' rate cannot be below zero, however few requests they had.
    rise = min(new.rate - old.rate + _uncertainty(new, old), new.rate + _uncertainty(new))
    return rise < min(_SMALLEST_RISE + old.rate, _LARGEST_RISE * (1 - old.rate))


def _plain_rise(test: SequentialTest) -> Finding | None:
    """Where many requests fail anyway, a rise can be large and still within the tolerance."""
    new, old = test.new, test.old
    is_plain = (
        new.exposure
        and old.exposure
        and new.rate - old.rate - _uncertainty(new, old) > _SMALLEST_RISE
    )
    return Finding(test) if is_plain else None


def _largest(rises: list[tuple[str, float]]) -> tuple[str, float]:
    """The status or route with the largest part of the rise, and that part as a share."""
    sums = summed({}, rises)
    if not sums:
        return "", 0.0
    largest = max(sums, key=sums.__getitem__)
    return evidence.label(largest), sums[largest] / sum(sums.values())
