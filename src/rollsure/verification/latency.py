"""Compares how long requests take: the mean, overall and by route, and the share of slow ones."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from heapq import nlargest

from rollsure.core.causes import Code
from rollsure.verification import evidence
from rollsure.verification.measure import MOST_PARTS, Finding, Measure, Readings, result_of
from rollsure.verification.readings import Durations
from rollsure.verification.result import Regression, SignalResult
from rollsure.verification.sequential import SequentialTest
from rollsure.verification.tolerance import ByPod, Tally, Tolerance, total

_MEAN = Tolerance("duration", ratio=1.5, margin=0.007)
_MEAN_OF_A_ROUTE = Tolerance("duration", ratio=2.0, margin=0.02)
_SLOW_REQUESTS = Tolerance("share", ratio=1.5, margin=0.02)
# Pods that start together are slow together, often for longer than --warm-up allows.
_INTERVALS_OF_A_COLD_START = 5
_EVIDENCE_OF_WARMING_UP = 3.0
_INTERVALS_AFTER_WARMING_UP = 4
_USUAL_QUANTILE = 0.95
_MEAN_WITH_A_SLOW_TAIL = 1.1
_LEAST_REQUESTS_FOR_A_QUANTILE = 20

_FIX = "Find what makes the new version slower, then deploy again."
_FIX_WARM_UP = " If it is only slow while it warms up, raise --warm-up."
_ALL_ROUTES = ""

ByRoute = Mapping[str, Durations]
_Pods = Mapping[str, ByRoute]


@dataclass(frozen=True, slots=True)
class Latency:
    source: str
    mean: Measure
    tail: SequentialTest
    old_routes: ByRoute = field(default_factory=dict)
    """The old pods' busiest routes so far."""
    is_cold: bool = True
    """The new pods have been slow in every interval since the last of them joined."""
    was_restarted: bool = False

    @classmethod
    def start(cls, source: str, has_baseline: bool) -> "Latency":
        mean = Measure.start(_MEAN, _MEAN_OF_A_ROUTE, has_baseline)
        return cls(source, mean, SequentialTest.start(_SLOW_REQUESTS, has_baseline))

    def add(self, at: float, new_readings: Readings, old_readings: Readings) -> "Latency":
        new: _Pods = {name: reading.durations for name, reading in new_readings.items()}
        old: _Pods = {name: reading.durations for name, reading in old_readings.items()}
        if not any(new.values()) and not any(old.values()):
            return self
        new_now, old_now = by_route(new.values()), by_route(old.values())
        so_far = old_now if self.tail.has_baseline else by_route([self.old_routes, old_now])
        usual = self.old_routes
        shared = sum(each.count for route, each in new_now.items() if route in so_far)
        if shared < sum(each.count for each in new_now.values()) / 2:
            # The sides name their routes differently, or hardly any route comes twice.
            new, old = _without_routes(new), _without_routes(old)
            new_now, old_now = by_route(new.values()), by_route(old.values())
            usual = {_ALL_ROUTES: merged(usual.values())}
        tallies = _at_the_same_mix(new, old, new_now, old_now)
        pooled, reference = (total(side.values()) for side in tallies)
        is_compared = pooled.exposure and reference.exposure
        if self.is_cold and is_compared and not _MEAN.is_exceeded(pooled, reference):
            return self._warmed_up(pooled).add(at, new_readings, old_readings)
        # In a later step, the added pods start cold beside the warm ones.
        known = self.mean.overall.new_pods
        has_joined = bool(known) and not known.keys() >= new.keys()
        is_cold = self.is_cold or (has_joined and _MEAN.is_exceeded(pooled, reference))
        mean = self.mean.add(
            at,
            *tallies,
            _slower_routes(new_now, old_now),
            lambda route: (_of_route(new_readings, route), _of_route(old_readings, route)),
        )
        tail = self.tail.add(*_slow_requests(new, old, new_now, usual, mean.overall.tolerance))
        busiest = nlargest(2 * MOST_PARTS, so_far, key=lambda route: so_far[route].count)
        old_routes = {route: so_far[route] for route in busiest}
        return replace(self, mean=mean, tail=tail, old_routes=old_routes, is_cold=is_cold)

    def _warmed_up(self, now: Tally) -> "Latency":
        """Slowness from the start that has plainly ended was warm-up, so the tests start afresh."""
        if _MEAN.evidence(self.mean.overall.new, now) <= _EVIDENCE_OF_WARMING_UP:
            return replace(self, is_cold=False)
        fresh = Latency.start(self.source, self.tail.has_baseline)
        mean = replace(fresh.mean, timeline=self.mean.timeline)
        return replace(self, mean=mean, tail=fresh.tail, is_cold=False, was_restarted=True)

    @property
    def signals(self) -> list[SignalResult]:
        if not self.mean.timeline:
            return []
        result = result_of(self.regression is not None, self.mean.has_data)
        return [self.mean.signal("latency", self.source, "seconds", result)]

    @property
    def regression(self) -> Regression | None:
        may_warm_up = self.is_cold and self.mean.overall.intervals <= _INTERVALS_OF_A_COLD_START
        if may_warm_up and not self.tail.is_cut_short:
            return None
        if finding := self.mean.worse:
            return self._slower(finding)
        return self._slow_tail() if self.tail.is_worse() and self._is_mean_higher else None

    @property
    def warnings(self) -> list[str]:
        if finding := self.mean.looks_worse:
            return [evidence.unproven(self._slower(finding).summary, finding.test)]
        if self.tail.looks_worse() and self._is_mean_higher:
            return [evidence.unproven(self._slow_tail().summary, self.tail)]
        return []

    @property
    def is_in_doubt(self) -> bool:
        mean = self.mean.overall
        return (
            self.mean.is_in_doubt
            or (self.was_restarted and mean.intervals < _INTERVALS_AFTER_WARMING_UP)
            or (self.mean.has_data and mean.tolerance.is_exceeded(mean.new, mean.old))
            or (self.tail.is_in_doubt and self._is_mean_higher)
        )

    @property
    def _is_mean_higher(self) -> bool:
        return self.mean.overall.new.rate > _MEAN_WITH_A_SLOW_TAIL * self.mean.overall.old.rate

    def _slower(self, finding: Finding) -> Regression:
        new, old = finding.test.figures_when_worse
        where = "" if finding.part is None else f" for {evidence.label(finding.part)}"
        summary = (
            f"the new pods take {evidence.duration(new.rate)} on average{where}, against "
            f"{evidence.duration(old.rate)} {evidence.for_old_pods(finding.test)}"
        )
        lines = evidence.both_sides(finding.test, self.source, _describe_mean)
        if finding.part is None:
            lines += self._route_with_most_of_the_rise()
        return Regression(Code.LATENCY_UP, summary, tuple(lines), _FIX + _FIX_WARM_UP)

    def _route_with_most_of_the_rise(self) -> list[str]:
        def rise(route: str) -> float:
            test = self.mean.parts[route]
            return test.new.amount - test.new.exposure * test.old.rate

        route = max(self.mean.parts, key=rise, default=None)
        if route is None or rise(route) <= 0:
            return []
        test = self.mean.parts[route]
        return [
            f"route {evidence.label(route)} adds the most time: it takes "
            f"{evidence.duration(test.new.rate)}, against {evidence.duration(test.old.rate)}"
        ]

    def _slow_tail(self) -> Regression:
        mean = self.mean.overall
        new, old = self.tail.figures_when_worse
        summary = (
            f"the new pods are unusually slow for {evidence.percent(new.rate)} of requests, "
            f"against {evidence.percent(old.rate)} {evidence.for_old_pods(mean)}, and take "
            f"{evidence.duration(mean.new.rate)} on average, against "
            f"{evidence.duration(mean.old.rate)}"
        )
        lines = (
            *evidence.both_sides(mean, self.source, _describe_mean),
            f"{new.amount:,.0f} of the new pods' {new.exposure:,.0f} requests took much longer "
            "than the old pods' 95th percentile for their route",
        )
        return Regression(Code.LATENCY_UP, summary, lines, _FIX + _FIX_WARM_UP)


def merged(durations: Iterable[Durations]) -> Durations:
    """Keeps only the buckets that all of them have."""
    found = [each for each in durations if each.count]
    if len(found) == 1:
        return found[0]
    buckets = dict(found[0].buckets) if found else {}
    for each in found[1:]:
        more = each.buckets
        buckets = {edge: count + more[edge] for edge, count in buckets.items() if edge in more}
    return Durations(sum(e.count for e in found), sum(e.seconds for e in found), buckets)


def by_route(pods: Iterable[ByRoute]) -> dict[str, Durations]:
    found: dict[str, list[Durations]] = {}
    for routes in pods:
        for route, durations in routes.items():
            if durations.count:
                found.setdefault(route, []).append(durations)
    return {route: merged(each) for route, each in found.items()}


def _describe_mean(tally: Tally) -> str:
    return f"{evidence.duration(tally.rate)} on average over {tally.exposure:,.0f} requests"


def _without_routes(pods: _Pods) -> _Pods:
    return {name: {_ALL_ROUTES: merged(routes.values())} for name, routes in pods.items()}


def _of_route(readings: Readings, route: str) -> ByPod:
    found = {name: reading.durations.get(route) for name, reading in readings.items()}
    return {name: Tally(e.seconds, e.count) if e else Tally() for name, e in found.items()}


def _slower_routes(new: ByRoute, old: ByRoute) -> list[str]:
    added = {
        route: each.seconds - each.count * _MEAN.allowed(old[route].seconds / old[route].count)
        for route, each in new.items()
        if route in old and route != _ALL_ROUTES
    }
    return [route for route in nlargest(MOST_PARTS, added, added.__getitem__) if added[route] > 0]


def _at_the_same_mix(
    new: _Pods, old: _Pods, new_now: ByRoute, old_now: ByRoute
) -> tuple[ByPod, ByPod]:
    """Each pod's time, as if it had the mix of routes that the new pods had together."""
    means = {route: each.seconds / each.count for route, each in old_now.items()}
    mix = {route: each.count for route, each in new_now.items() if route in means}
    if not new_now or not old_now:
        mix = {route: each.count for route, each in {**new_now, **old_now}.items()}
        means = dict.fromkeys(mix, 1.0)
    mean_of_mix = sum(count * means[r] for r, count in mix.items()) / (sum(mix.values()) or 1)

    def tally(routes: ByRoute) -> Tally:
        count = seconds = expected = 0.0
        for route, each in routes.items():
            if route in mix:
                count += each.count
                seconds += each.seconds
                expected += each.count * means[route]
        return Tally(seconds * count * mean_of_mix / expected if expected else seconds, count)

    return {n: tally(r) for n, r in new.items()}, {n: tally(r) for n, r in old.items()}


def _slow_requests(
    new: _Pods, old: _Pods, new_now: ByRoute, usual: ByRoute, tolerance: Tolerance
) -> tuple[ByPod, ByPod]:
    """The requests that took longer than is usual for their route.

    The new pods' edge is higher by the tolerance. So a small shift across a bucket's edge does not
    count, and the two sides may have different buckets.
    """
    new_edges, old_edges = {}, {}
    for route, durations in usual.items():
        if route not in new_now or durations.count < _LEAST_REQUESTS_FOR_A_QUANTILE:
            continue
        enough = _USUAL_QUANTILE * durations.count
        edges = [edge for edge, count in durations.buckets.items() if count >= enough]
        if not edges:
            continue
        allowed = tolerance.allowed(min(edges))
        if higher := [edge for edge in new_now[route].buckets if edge >= allowed]:
            new_edges[route], old_edges[route] = min(higher), min(edges)
    return (_above(new, new_edges), _above(old, old_edges)) if new_edges else ({}, {})


def _above(pods: _Pods, edges: Mapping[str, float]) -> ByPod:
    def tally(routes: ByRoute) -> Tally:
        slow = count = 0.0
        for route, edge in edges.items():
            if (each := routes.get(route)) and edge in each.buckets:
                slow += max(each.count - each.buckets[edge], 0.0)
                count += each.count
        return Tally(slow, count)

    return {name: tally(routes) for name, routes in pods.items()}
