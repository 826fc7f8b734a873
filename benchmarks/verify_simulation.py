"""Simulated pods under traffic, read every 5 seconds and judged by the real `--verify` rules."""

import math
import random
from bisect import bisect_right
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import NamedTuple

from rollsure.verification.comparison import Comparison, is_enough_baseline
from rollsure.verification.readings import (
    INTERVAL,
    Durations,
    ErrorLines,
    Interval,
    Reading,
    Reply,
    StatusClass,
)
from rollsure.verification.warm_up import WarmUp

_SECONDS_TO_START = 5.0
_LONGEST_STEP = 120.0
_LONGEST_BASELINE = 30.0
_EDGES = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
_SPREAD = [math.exp(NormalDist(0, 0.4).inv_cdf((i + 0.5) / 256)) for i in range(256)]
_ROUTES = {"/cart": 0.5, "/search": 0.39, "/checkout": 0.1, "/refund": 0.01}


@dataclass(frozen=True, kw_only=True)
class Version:
    errors: float = 0.001
    broken: str = ""
    """A route that always fails."""
    status: int = 500
    """The status of the broken route."""
    bursts: float = 0.0
    """The share of the time in which a pod fails every request."""
    burst_seconds: int = 1
    seconds: float = 0.02
    stalls: float = 0.0
    """The share of requests that take a second more."""
    warm_up: float = 0.0
    """For this long after its first request, a pod is ten times slower and fails 20%."""
    slow_start: float = 0.0
    """The same, but it fails no more than later."""
    routes: Mapping[str, float] = field(default_factory=lambda: _ROUTES)
    info_lines: int = 1
    """For each request."""


@dataclass(frozen=True, kw_only=True)
class Situation:
    old: Version = Version()
    new: Version = Version()
    rate: float = 40.0
    """The requests a second to all pods together."""
    sources: tuple[str, ...] = ("metrics", "logs")
    has_buckets: bool = True
    outage: float = 0.0
    """For this many seconds, half of all requests fail on every pod."""
    unevenness: float = 1.0
    """The busiest pod has up to this many times the traffic of the idlest."""
    sick_old_pod: bool = False
    """One old pod fails half of its requests and is five times slower."""
    latest_first_request: float = 0.0


class Outcome(NamedTuple):
    comparison: Comparison
    seconds: float
    """From the creation of the step's pods to its result."""


def poisson(rng: random.Random, mean: float) -> int:
    if mean > 30:
        return max(0, round(rng.gauss(mean, math.sqrt(mean))))
    count, chance = 0, math.exp(-mean)
    left = rng.random() - chance
    while left > 0 and chance:
        count += 1
        chance *= mean / count
        left -= chance
    return count


class _Pod:
    def __init__(self, run: "Run", version: Version, *, is_new: bool, is_sick: bool = False):
        rng, situation = run.rng, run.situation
        self.name = f"{'new' if is_new else 'old'}-{rng.getrandbits(24):06x}"
        self.version, self.is_sick = version, is_sick
        self.ready = run.now + _SECONDS_TO_START + rng.uniform(-1, 1) if is_new else -math.inf
        self.first_request = self.ready + rng.uniform(0, situation.latest_first_request)
        self.weight = situation.unevenness ** rng.random()
        self.slowness = rng.lognormvariate(0, 0.05)
        in_burst = rng.random() < version.bursts
        self.burst_left = rng.randrange(version.burst_seconds) if in_burst else 0
        self.is_followed = not is_new

    def share_in_bursts(self, rng: random.Random) -> float:
        version, failed = self.version, 0
        for _ in range(int(INTERVAL) if version.bursts else 0):
            if not self.burst_left and rng.random() < version.bursts / version.burst_seconds:
                self.burst_left = version.burst_seconds
            failed += self.burst_left > 0
            self.burst_left = max(self.burst_left - 1, 0)
        return failed / INTERVAL


class Run:
    """One release. Its methods are the steps that a deploy can take."""

    def __init__(self, situation: Situation, seed: object, old_pods: int = 3):
        self.situation, self.rng, self.now = situation, random.Random(str(seed)), 0.0
        self.old = [
            _Pod(self, situation.old, is_new=False, is_sick=situation.sick_old_pod and index == 0)
            for index in range(old_pods)
        ]
        self.new: list[_Pod] = []
        self.warm_up = WarmUp()
        self.outage_from = math.inf

    def canary(self, pods: int) -> Outcome:
        self._add_pods(pods - len(self.new))
        return self._watch(Comparison.start())

    def without_canary(self) -> Outcome:
        """Reads the old pods, replaces them all, and compares with what was read."""
        before: list[Interval] = []
        while self.now < _LONGEST_BASELINE and not is_enough_baseline(before):
            before.append(self._read())
        self._add_pods(len(self.old))
        self.old = []
        return self._watch(Comparison.start(before))

    def rollout(self) -> Outcome:
        """Removes the canary, then replaces one old pod every 20 seconds."""
        self.new, began = [], self.now
        comparison = Comparison.start()
        self._plan_outage()
        while self.old and not comparison.regression:
            self._add_pods(1)
            for _ in range(4):
                comparison = comparison.add(self._read())
            self.old.pop()
        return Outcome(comparison, self.now - began)

    def _add_pods(self, count: int) -> None:
        self.new += [_Pod(self, self.situation.new, is_new=True) for _ in range(count)]

    def _plan_outage(self) -> None:
        """An outage begins within 40 seconds. One that outlasts the step has begun already."""
        is_endless = self.situation.outage > _LONGEST_STEP
        self.outage_from = self.now + (0 if is_endless else self.rng.uniform(0, 40))

    def _watch(self, comparison: Comparison) -> Outcome:
        began, watched = self.now, 0.0
        self._plan_outage()
        # The readings do not begin just when the pods are created.
        self.now += self.rng.uniform(0, INTERVAL)
        while watched < _LONGEST_STEP and not comparison.is_decided:
            interval = self._read()
            comparison = comparison.add(interval)
            watched += INTERVAL if interval.new or watched else 0
        return Outcome(comparison, self.now - began)

    def _read(self) -> Interval:
        since, self.now = self.now, self.now + INTERVAL
        ready = [pod for pod in self.new if pod.ready <= self.now]
        pods = self.old + ready
        rate = self.situation.rate / (sum(pod.weight for pod in pods) or 1)
        # A busy machine slows every pod at once.
        load = self.rng.lognormvariate(0, 0.3)
        read = {pod: self._serve(pod, rate * pod.weight, load) for pod in pods if pod.is_followed}
        seen = {pod.name: (pod.ready, list(read.get(pod, {}).values())) for pod in ready}
        self.warm_up = self.warm_up.after(self.now, seen)
        for pod in ready:
            pod.is_followed = True
        counted = [pod for pod in ready if pod in read and self.warm_up.counts(pod.name, since)]

        def side(pods: list[_Pod]) -> dict[str, dict[str, Reading]]:
            sources = self.situation.sources if pods else ()
            return {source: {pod.name: read[pod][source] for pod in pods} for source in sources}

        return Interval(self.now, side(counted), side(self.old))

    def _share_of_interval(self, start: float, seconds: float, end: float) -> float:
        return max(min(start + seconds, end) - max(start, end - INTERVAL), 0) / INTERVAL

    def _serve(self, pod: _Pod, rate: float, load: float) -> dict[str, Reading]:
        rng, version, situation = self.rng, pod.version, self.situation
        # The pods are not read at quite the same moment.
        end = self.now + rng.uniform(-0.25, 0.25)
        active = min(max((self.now - pod.first_request) / INTERVAL, 0), 1)
        cold = self._share_of_interval(pod.first_request, version.warm_up, self.now) / (active or 1)
        outage = self._share_of_interval(self.outage_from, situation.outage, end)
        slow = self._share_of_interval(pod.first_request, version.slow_start, self.now)
        faults = (version.errors, pod.share_in_bursts(rng), outage / 2, cold / 5, pod.is_sick / 2)
        succeeds = math.prod(1 - share for share in faults)
        slowness = pod.slowness * (1 + 9 * max(cold, slow)) * (5 if pod.is_sick else 1)
        median = version.seconds * load * slowness
        requests, durations, errors = {}, {}, 0
        for route, share in version.routes.items():
            expected = rate * INTERVAL * active * share
            is_broken = route == version.broken
            good = 0 if is_broken else poisson(rng, expected * succeeds)
            bad = poisson(rng, expected if is_broken else expected * (1 - succeeds))
            if bad and is_broken and version.status < 500:
                requests[Reply(str(version.status), route, StatusClass.CLIENT_ERROR)] = bad
            elif bad:
                requests[Reply("500", route, StatusClass.SERVER_ERROR)] = bad
                errors += bad
            if good:
                requests[Reply("200", route, StatusClass.SUCCESS)] = good
                durations[route] = self._durations(good, median, version.stalls)
        lines = errors + version.info_lines * (sum(requests.values()) - errors)
        logged = {"lookup failed": ErrorLines(errors, "ERROR lookup failed")} if errors else {}
        readings = {
            "metrics": Reading(seconds=INTERVAL, requests=requests, durations=durations),
            "logs": Reading(seconds=INTERVAL, log_lines=lines, error_lines=logged),
        }
        return {source: readings[source] for source in situation.sources}

    def _durations(self, count: int, median: float, stalls: float) -> Durations:
        spread = self.rng.choices(_SPREAD, k=count)
        if stalls:
            spread = [each + (self.rng.random() < stalls) / median for each in spread]
        spread.sort()
        edges = _EDGES if self.situation.has_buckets else ()
        buckets = {edge: bisect_right(spread, edge / median) for edge in edges}
        return Durations(count, median * sum(spread), buckets)


def two_canary_pods(situation: Situation, seed: object) -> Outcome:
    return Run(situation, seed).canary(2)


def one_canary_pod(situation: Situation, seed: object) -> Outcome:
    return Run(situation, seed, old_pods=2).canary(1)


def no_canary(situation: Situation, seed: object) -> Outcome:
    return Run(situation, seed).without_canary()


def three_steps_and_rollout(situation: Situation, seed: object) -> Outcome:
    run = Run(situation, seed, old_pods=4)
    for pods in (1, 2, 4):
        comparison = run.canary(pods).comparison
        if comparison.regression:
            return Outcome(comparison, run.now)
    return Outcome(run.rollout().comparison, run.now)


Plan = Callable[[Situation, object], Outcome]
