"""Keeps the counters of one scrape, and tells whether it follows from an earlier one."""

import math
import re
from collections.abc import Collection, Generator, Iterator
from dataclasses import dataclass, field
from itertools import islice

from rollsure.verification.metrics import families
from rollsure.verification.metrics.families import Choice, Family
from rollsure.verification.metrics.page import Page, TooLargeError
from rollsure.verification.metrics.series import Series, SeriesCache

MOST_SERIES = 10_000
_STEP = 20
_MOST_STARTS = 50
_REQUESTS_TO_SETTLE = 20
_START = "process_start_time_seconds"
_MEMORY = re.compile(
    r"process_(?:resident_memory|memory_usage|memory_rss|(?:memory_)?working_set)(?:_bytes)?$"
)


@dataclass(slots=True)
class Scrape:
    """What is kept of one page."""

    choice: Choice = field(default_factory=Choice)
    families: dict[str, Family] = field(default_factory=dict)
    """All that could have been chosen, by name."""
    counters: dict[str, dict[Series, float]] = field(default_factory=dict)
    """By the sample's name."""
    starts: dict[str, float] = field(default_factory=dict)
    """When the process and each series began. These differ from one process to another."""
    memory: float | None = None


class Scraper:
    """Makes scrapes of the pages of one workload's pods, and keeps their choices alike."""

    def __init__(self) -> None:
        self.cache = SeriesCache()
        self._other_work: set[str] = set()
        self._prefers_rpc: bool | None = None

    def fill(self, scrape: Scrape, page: Page, last: Scrape | None = None) -> Iterator[None]:
        """Fills in the scrape in short steps, between which the caller can do other work."""
        for family in families.recognise(page, self.cache.labels, last.families if last else {}):
            if family:
                scrape.families[family.name] = family
            yield
        scrape.choice = yield from self._choose(page, scrape.families.values())
        scrape.memory = _memory(page)
        scrape.starts = _starts(page, scrape.choice)
        wanted = sample_names(scrape.choice)
        if sum(len(page.samples.get(name, ())) for name in wanted) > MOST_SERIES:
            raise TooLargeError(f"it has more than {MOST_SERIES:,} series of requests")
        for name, family in wanted.items():
            scrape.counters[name] = yield from self._counters(page, name, family)

    def _choose(self, page: Page, found: Collection[Family]) -> Generator[None, None, Choice]:
        # A pod that has served nothing yet must not settle for a family that the others pass over.
        self._other_work |= families.less_certain(found)
        usable = [one for one in found if one.name not in self._other_work]
        http = families.choose([one for one in usable if not one.is_rpc])
        rpc = families.choose([one for one in usable if one.is_rpc])
        if not http.requests or not rpc.requests:
            return families.choose(usable)
        if self._prefers_rpc is not None:
            return rpc if self._prefers_rpc else http
        # A gRPC server often has HTTP as well, only for its health checks and its metrics.
        totals = []
        for family in (http.requests, rpc.requests):
            counters = yield from self._counters(page, family.count_name, family)
            totals.append(sum(n for one, n in counters.items() if one.is_traffic and n > 0))
        if sum(totals) >= _REQUESTS_TO_SETTLE:
            self._prefers_rpc = totals[1] > totals[0]
        return rpc if totals[1] > totals[0] else http

    def _counters(
        self, page: Page, name: str, family: Family
    ) -> Generator[None, None, dict[Series, float]]:
        counters = {}
        parsed = self.cache.parsed
        for text, value in islice(page.samples.get(name, {}).items(), MOST_SERIES):
            counters[self.cache.series(family, text)] = value
            if self.cache.parsed >= parsed + _STEP:
                yield
                parsed = self.cache.parsed
        return counters


def sample_names(choice: Choice) -> dict[str, Family]:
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
        for text, value in islice(page.samples.get(name, {}).items(), _MOST_STARTS)
        if math.isfinite(value)
    }


def follows(before: Scrape, after: Scrape) -> bool:
    """Whether the two can be subtracted: no series fell, and none is gone."""
    if any(one and one.name not in after.families for one in before.choice):
        return False
    return not has_reset(before, after) and all(
        counters.keys() <= after.counters[name].keys()
        for name, counters in before.counters.items()
        if name in after.counters
    )


def has_reset(before: Scrape, after: Scrape) -> bool:
    """Whether the process restarted or another one answered. An idle series may simply expire."""
    if any(after.starts.get(key, start) != start for key, start in before.starts.items()):
        return True
    return any(
        after.counters[name].get(one, value) < value < math.inf
        for name, counters in before.counters.items()
        # A sum may fall a little through rounding, where it is added up from several processes.
        if name in after.counters and not name.endswith("_sum")
        for one, value in counters.items()
    )


def has_counted(scrape: Scrape) -> bool:
    return any(value > 0 for counters in scrape.counters.values() for value in counters.values())
