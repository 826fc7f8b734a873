"""A test of one figure, new pods against old, that stays valid however often it is looked at.

It multiplies each interval's likelihood ratios into an e-value. For pods within the tolerance,
the chance that the e-value ever reaches 100 is at most 1% (Ville's inequality). That holds for
independent requests. Real errors come in bursts on single pods, so one interval can add only so
much, and most of the new pods must also be worse at the same time, each by its own figures.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from math import ceil, exp, log

from rollsure.verification import pod_records
from rollsure.verification.pod_records import NewPod, OldPod
from rollsure.verification.readings import INTERVAL
from rollsure.verification.tolerance import ByPod, Tally, Tolerance, total

_E_VALUE_TO_FAIL = 100.0
_E_VALUE_TO_WAIT = 3.0
_LARGEST_E_VALUE = 1e9
_MOST_EVIDENCE_OF_AN_INTERVAL = 2.5
# This part of the e-value is never put at stake, so one odd interval cannot erase the rest.
_KEPT = 0.05

_EVIDENCE_TO_WAIT = 1.5
_EVIDENCE_TO_WARN = 2.0
_EVIDENCE_OF_ONE_POD = 1.5

_SHORT_STREAK = 4
_LONG_STREAK = 8
"""Longer than a burst or an outage of 30 seconds, which touches seven intervals."""
_SCATTERED_INTERVALS = 11
SECONDS_TO_FAIL = 2 * _LONG_STREAK * INTERVAL
"""A shorter step may end before a streak is long enough, as not every interval shows a fault."""
_E_VALUE_AT_THE_END = 1000.0
_READINGS_AT_THE_END = 3
_QUORUM = 0.7
_LEAST_SHARE_OF_TRAFFIC = 0.15
_MOST_INTERVALS_UNREAD = 3
_MOST_INTERVALS_HELD = 3


@dataclass(frozen=True, slots=True)
class SequentialTest:
    tolerance: Tolerance
    has_baseline: bool = False
    """The old pods' figures are from before the first write, and are the same in every call."""
    e_values: tuple[float, ...] = ()
    """One for each of the tolerance's alternatives."""
    intervals: int = 0
    """The number of intervals in which both sides had traffic."""
    new_pods: Mapping[str, NewPod] = field(default_factory=dict)
    old_pods: Mapping[str, OldPod] = field(default_factory=dict)
    held: tuple[tuple[ByPod, ByPod], ...] = ()
    """The last intervals in which only one side had traffic. They join the next one."""
    is_cut_short: bool = False
    """The step has ended too soon for a streak, so it is judged once, by its totals."""

    @classmethod
    def start(cls, tolerance: Tolerance, has_baseline: bool) -> "SequentialTest":
        return cls(tolerance.for_other_time() if has_baseline else tolerance, has_baseline)

    def add(self, new: ByPod, old: ByPod) -> "SequentialTest":
        if not new or not old:
            return replace(self, held=()) if self.held else self
        given = (new, old)
        for held_new, held_old in self.held:
            new, old = _merged(new, held_new), old if self.has_baseline else _merged(old, held_old)
        if self.has_baseline:
            old_pods = pod_records.from_baseline(old, self.tolerance)
        else:
            old_pods = pod_records.with_old_readings(self.old_pods, old, self.tolerance)
        outliers = [name for name, pod in old_pods.items() if pod.is_outlier]
        reference = total(tally for name, tally in old.items() if name not in outliers)
        pooled = total(new.values())
        if not pooled.exposure or not reference.exposure:
            return replace(self, held=(*self.held, given)[-_MOST_INTERVALS_HELD:])
        if self.has_baseline:
            reference = self.tolerance.upper_bound(reference)
        number = self.intervals + 1
        new_pods = dict(self.new_pods)
        for name, tally in new.items():
            pod = new_pods.get(name, NewPod())
            new_pods[name] = pod.add(tally, reference, self.tolerance, number)
        e_values = self._e_values_after(pooled, reference)
        new_pods = pod_records.latest(new_pods)
        return SequentialTest(
            self.tolerance, self.has_baseline, e_values, number, new_pods, old_pods
        )

    def _e_values_after(self, new: Tally, old: Tally) -> tuple[float, ...]:
        # A fault may begin late, so each interval starts a test of its own. Their weights sum to 1.
        number = self.intervals
        weight = 0.5 if number == 0 else 4 / ((number + 7) * (number + 8))
        ratios = self.tolerance.log_likelihood_ratios(new, old)
        factors = (_KEPT + (1 - _KEPT) * exp(min(r, _MOST_EVIDENCE_OF_AN_INTERVAL)) for r in ratios)
        return tuple(
            min((e_value + weight) * factor, _LARGEST_E_VALUE)
            for e_value, factor in zip_longest(self.e_values, factors, fillvalue=0.0)
        )

    @property
    def e_value(self) -> float:
        return sum(self.e_values) / len(self.e_values) if self.e_values else 0.0

    @property
    def new(self) -> Tally:
        return total(pod.tally for pod in self.new_pods.values())

    @property
    def old(self) -> Tally:
        return total(pod.tally for pod in self.old_pods.values() if not pod.is_outlier)

    @property
    def outliers(self) -> list[str]:
        return [name for name, pod in self.old_pods.items() if pod.is_outlier]

    @property
    def worse_pods(self) -> list[str]:
        """The new pods that are worse than the old ones by their own totals."""
        old = self._reference
        return [name for name, pod in self.new_pods.items() if self._stands_out(pod.tally, old)]

    @property
    def figures_when_worse(self) -> tuple[Tally, Tally]:
        """Both sides' totals. If those hide a fault that began late, the figures since it did."""
        streaks = [pod.streak for pod in self.new_pods.values() if pod.streak.worse_intervals]
        if not streaks or self.tolerance.is_exceeded(self.new, self.old):
            return self.new, self.old
        longest = max(streaks, key=lambda streak: streak.worse_intervals)
        return total(s.new for s in streaks), self.old if self.has_baseline else longest.old

    def is_worse(self, among: int = 1) -> bool:
        """`among` is the number of like tests that share one chance of a false alarm."""
        if self.is_cut_short and self._was_worse_throughout(log(_E_VALUE_AT_THE_END * among)):
            return True
        # Most durations vary far less than the e-value assumes, so with few requests it is slow.
        is_long = self.tolerance.kind == "duration" and self.intervals >= 2 * _LONG_STREAK
        if is_long and self._was_worse_throughout(_EVIDENCE_TO_WARN + log(among)):
            return True
        # Each route is one more chance for bursts to coincide, so routes need a longer streak.
        short_streak = _SHORT_STREAK + (among > 1)
        return self.e_value >= _E_VALUE_TO_FAIL * among and self._do_pods_agree(short_streak)

    def looks_worse(self, among: int = 1) -> bool:
        """Whether the user should be warned if the step ends now."""
        return max(exp(min(self._evidence, 50)), self.e_value) > exp(_EVIDENCE_TO_WARN) * among

    @property
    def is_in_doubt(self) -> bool:
        """Whether the step should go on, to see if the new pods are worse."""
        always_fails = self.tolerance.kind == "share" and self.new.rate >= 1 and self.old.rate < 0.5
        return always_fails or self.e_value > _E_VALUE_TO_WAIT or self._evidence > _EVIDENCE_TO_WAIT

    @property
    def _evidence(self) -> float:
        """By the totals, and without the wider tolerance that a baseline gets."""
        tolerance = self.tolerance.for_same_time() if self.has_baseline else self.tolerance
        return tolerance.evidence(self.new, self._reference)

    @property
    def _reference(self) -> Tally:
        old = self.old
        return self.tolerance.upper_bound(old) if self.has_baseline and old.exposure else old

    def _stands_out(self, new: Tally, old: Tally) -> bool:
        return self.tolerance.evidence(new, old) > _EVIDENCE_OF_ONE_POD

    def _was_worse_throughout(self, least_evidence: float) -> bool:
        pods = self.new_pods.values()
        worse = sum(pod.worse_intervals for pod in pods)
        least = max(_READINGS_AT_THE_END, _QUORUM * sum(pod.intervals for pod in pods))
        evidence = self.tolerance.evidence(self.new, self._reference)
        is_still_worse = any(pod.streak.worse_intervals for pod in pods)
        return is_still_worse and worse >= least and evidence > least_evidence

    def _do_pods_agree(self, short_streak: int) -> bool:
        pods = self._pods_with_traffic()
        quorum = max(2, ceil(_QUORUM * len(pods)))
        streaks = [
            pod.streak.worse_intervals
            for pod in pods
            if self._stands_out(pod.streak.new, pod.streak.old)
        ]
        if sum(length >= _LONG_STREAK for length in streaks) > len(pods) / 2:
            return True
        # A fault may strike only some pods, such as those that lose a race when they start.
        if streaks and sum(length >= 2 * _LONG_STREAK for length in streaks) >= len(pods) / 2:
            return True
        # Against a baseline, an outage looks like a fault of every new pod. Only time tells.
        if not self.has_baseline and sum(length >= short_streak for length in streaks) >= quorum:
            return True
        # A fault that comes and goes has no streak.
        often = max(_SCATTERED_INTERVALS + 2 * self.has_baseline, self.intervals / 3)
        old = self._reference
        return quorum <= sum(
            pod.worse_intervals >= often and self._stands_out(pod.tally, old) for pod in pods
        )

    def _pods_with_traffic(self) -> list[NewPod]:
        """A pod that has gone, has just come or is nearly idle can say nothing either way."""
        pods = [
            pod
            for pod in self.new_pods.values()
            if pod.intervals >= _SHORT_STREAK
            and self.intervals - pod.last_read <= _MOST_INTERVALS_UNREAD
        ]
        busiest = max((pod.tally.exposure / pod.intervals for pod in pods), default=0.0)
        least = _LEAST_SHARE_OF_TRAFFIC * busiest
        return [pod for pod in pods if pod.tally.exposure / pod.intervals >= least]


def _merged(first: ByPod, second: ByPod) -> ByPod:
    return {
        name: first.get(name, Tally()).plus(second.get(name, Tally()))
        for name in {**first, **second}
    }
