"""Subtracts two scrapes of a pod to give a reading."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from rollsure.verification.metrics import routes
from rollsure.verification.metrics.scrapes import Scrape, sample_names
from rollsure.verification.metrics.series import Series
from rollsure.verification.readings import Durations, Reading, Reply


@dataclass(frozen=True, slots=True, kw_only=True)
class OwnTraffic:
    """The requests to a pod that do not come from its users."""

    scraped_paths: Collection[str] = ()
    probe_periods: Mapping[str, Collection[float]] = field(default_factory=dict)
    """The seconds between the kubelet's requests, for each probe of each path."""

    def explains(self, route: str, count: float, seconds: float) -> bool:
        """A probe may ask for a page that users ask for too, such as /. Then that page counts."""
        if not route:
            return False
        path = routes.path_of(route)
        probes = sum(seconds // period + 2 for period in self.probe_periods.get(path, ()))
        return path in self.scraped_paths or count <= probes


def reading_between(
    before: Scrape, after: Scrape, seconds: float, own: OwnTraffic, name: Callable[[str], str]
) -> Reading | None:
    """Subtracts two scrapes of which the second follows the first. `name` names a route.

    It returns None if a newly chosen family was there before, since its counters were not kept.
    """
    chosen = [family for family in after.choice if family]
    kept = sample_names(before.choice)
    for sample, family in sample_names(after.choice).items():
        if family.name in before.families and sample not in kept:
            return None

    def rises(sample: str) -> dict[Series, float]:
        earlier = before.counters.get(sample, {})
        counters = after.counters[sample].items()
        return {one: value - earlier.get(one, 0) for one, value in counters if one.is_traffic}

    counts = {family: _of_users(rises(family.count_name), own, seconds) for family in chosen}
    requests: defaultdict[Reply, float] = defaultdict(float)
    if after.choice.requests:
        for one, count in counts[after.choice.requests].items():
            if one.status:
                requests[Reply(one.status.text, name(one.route), one.status.status_class)] += count
    durations = {}
    if timed := after.choice.durations:
        sums, buckets = rises(f"{timed.name}_sum"), rises(f"{timed.name}_bucket")
        durations = _durations(counts[timed], sums, buckets, timed.unit, name)
    return Reading(
        seconds=seconds, requests=dict(requests), durations=durations, memory=after.memory
    )


def _of_users(
    rises: Mapping[Series, float], own: OwnTraffic, seconds: float
) -> dict[Series, float]:
    risen = {one: rise for one, rise in rises.items() if 0 < rise < math.inf}
    by_route: defaultdict[str, float] = defaultdict(float)
    for one, rise in risen.items():
        by_route[one.route] += rise
    explained = {route for route, count in by_route.items() if own.explains(route, count, seconds)}
    return {one: rise for one, rise in risen.items() if one.route not in explained}


def _durations(
    counts: Mapping[Series, float],
    sums: Mapping[Series, float],
    buckets: Mapping[Series, float],
    unit: float,
    name: Callable[[str], str],
) -> dict[str, Durations]:
    count: defaultdict[str, float] = defaultdict(float)
    total: defaultdict[str, float] = defaultdict(float)
    names = {one.route: name(one.route) for one in counts if one.is_timed}
    for one, rise in counts.items():
        if one.is_timed:
            count[names[one.route]] += rise
            total[names[one.route]] += sums.get(one, math.nan)
    below: defaultdict[str, defaultdict[float, float]] = defaultdict(lambda: defaultdict(float))
    series_with: defaultdict[str, Counter[float]] = defaultdict(Counter)
    for one, rise in buckets.items():
        if one.is_timed and one.route in names and math.isfinite(one.edge + rise):
            below[names[one.route]][one.edge] += rise
            series_with[names[one.route]][one.edge] += 1
    found = {}
    for route, number in count.items():
        if 0 <= total[route] < math.inf:
            # An edge that only some of the route's series have would count too few requests.
            most = max(series_with[route].values(), default=0)
            edges = {
                float(f"{edge * unit:.9g}"): min(rise, number)
                for edge, rise in sorted(below[route].items())
                if series_with[route][edge] == most
            }
            found[route] = Durations(number, total[route] * unit, edges)
    return found
