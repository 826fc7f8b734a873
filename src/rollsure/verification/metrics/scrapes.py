"""Keeps the counters of one scrape, and subtracts two scrapes to give a reading."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field

from rollsure.verification.metrics import families, routes
from rollsure.verification.metrics.families import Choice, Family
from rollsure.verification.metrics.page import Page, TooLargeError
from rollsure.verification.metrics.series import Series, SeriesCache
from rollsure.verification.readings import Durations, Reading, Reply

MOST_SERIES = 10_000
_STEP = 50
_START = "process_start_time_seconds"
_MEMORY = re.compile(
    r"process_(?:resident_memory|memory_usage|memory_rss|(?:memory_)?working_set)(?:_bytes)?$"
)


@dataclass(slots=True)
class Scrape:
    """What is kept of one page."""

    choice: Choice = field(default_factory=Choice)
    family_names: frozenset[str] = frozenset()
    """All the families that could have been chosen."""
    counters: dict[str, dict[Series, float]] = field(default_factory=dict)
    """By the sample's name."""
    starts: dict[str, float] = field(default_factory=dict)
    """When the process and each series began. These differ from one process to another."""
    memory: float | None = None


class Scraper:
    """Makes scrapes of the pages of one workload's pods."""

    def __init__(self) -> None:
        self._cache = SeriesCache()
        self._other_work: set[str] = set()

    def fill(self, scrape: Scrape, page: Page) -> Iterator[None]:
        """Fills in the scrape in short steps, between which the caller can do other work."""
        found = []
        for family in families.recognise(page, self._cache.labels):
            found += [family] if family else []
            yield
        # A pod that has served nothing yet must not settle for a family that the others pass over.
        self._other_work |= families.less_certain(found)
        scrape.choice = families.choose([one for one in found if one.name not in self._other_work])
        scrape.family_names = frozenset(family.name for family in found)
        scrape.memory = _memory(page)
        scrape.starts = _starts(page, scrape.choice)
        wanted = _sample_names(scrape.choice)
        if sum(len(page.samples.get(name, ())) for name in wanted) > MOST_SERIES:
            raise TooLargeError(f"it has more than {MOST_SERIES:,} series of requests")
        for name, family in wanted.items():
            counters = scrape.counters[name] = {}
            for index, (text, value) in enumerate(page.samples.get(name, {}).items()):
                counters[self._cache.series(family, text)] = value
                if index % _STEP == 0:
                    yield


def _sample_names(choice: Choice) -> dict[str, Family]:
    names = {choice.requests.count_name: choice.requests} if choice.requests else {}
    if timed := choice.durations:
        names |= {f"{timed.name}_{part}": timed for part in ("count", "sum", "bucket")}
    return names


def _memory(page: Page) -> float | None:
    for name, series in page.samples.items():
        if _MEMORY.search(name[-60:]) and 0 < (total := sum(series.values())) < math.inf:
            return total
    return None


def _starts(page: Page, choice: Choice) -> dict[str, float]:
    created = [f"{one.name.removesuffix('_total')}_created" for one in choice if one]
    return {
        name + text: value
        for name in (_START, *created)
        for text, value in list(page.samples.get(name, {}).items())[:_STEP]
        if math.isfinite(value)
    }


def follows(before: Scrape, after: Scrape) -> bool:
    """Whether the same counters can have given both. A restart or another process breaks that."""
    if any(after.starts.get(key, start) != start for key, start in before.starts.items()):
        return False
    if any(one and one.name not in after.family_names for one in before.choice):
        return False
    for name, counters in before.counters.items():
        # A sum may fall a little through rounding, where it is added up from several processes.
        if name in after.counters and not name.endswith("_sum"):
            later = after.counters[name]
            if any(later.get(one, 0) < value < math.inf for one, value in counters.items()):
                return False
    return True


def has_counted(scrape: Scrape) -> bool:
    return any(value > 0 for counters in scrape.counters.values() for value in counters.values())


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
    kept = _sample_names(before.choice)
    for sample, family in _sample_names(after.choice).items():
        if family.name in before.family_names and sample not in kept:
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
