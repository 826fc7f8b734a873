"""One step of a verification: its judges, and when it may end."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from rollsure.verification.comparison import Comparison
from rollsure.verification.queries import Metric
from rollsure.verification.query_judge import QueryJudge
from rollsure.verification.readings import INTERVAL, Interval
from rollsure.verification.result import Judge, Regression, Result, StepResult
from rollsure.verification.sequential import SECONDS_TO_FAIL

_LEAST_TO_FAIL = 3 * INTERVAL


@dataclass(frozen=True, slots=True, kw_only=True)
class Step:
    name: Literal["canary", "rollout"]
    pods: int
    began: float
    is_against_before: bool
    comparison: Comparison
    queries: Judge | None
    ends: float | None = None
    """Its time runs from when all its pods are ready."""
    seconds: float
    """How long it may be watched after the warm-up."""
    is_out_of_time: bool = False
    is_all_counted: bool = False
    """In the last interval, all its pods were ready and past their warm-up."""

    @classmethod
    def start(
        cls,
        name: Literal["canary", "rollout"],
        pods: int,
        at: float,
        metrics: Sequence[Metric],
        before: Sequence[Interval] | None,
        seconds: float,
    ) -> "Step":
        """With `before`, the new pods are compared with those figures and not with the old pods."""
        return cls(
            name=name,
            pods=pods,
            began=at,
            seconds=seconds,
            is_against_before=before is not None,
            comparison=Comparison.start(before or ()),
            queries=QueryJudge.start(metrics, before or ()) if metrics else None,
        )

    @property
    def judges(self) -> list[Judge]:
        return [self.comparison, self.queries] if self.queries else [self.comparison]

    def add(self, interval: Interval, *, is_all_counted: bool) -> "Step":
        comparison = self.comparison.add(interval)
        # However short the step is, pods that look worse get the three readings that can fail them.
        overtime = max(0.0, _LEAST_TO_FAIL - self.seconds) if comparison.warnings else 0.0
        # The reading that is nearest to the end is the last.
        is_last = self.ends is not None and interval.at + INTERVAL / 2 >= self.ends + overtime
        is_cut_short = is_last and self.seconds < SECONDS_TO_FAIL
        return replace(
            self,
            comparison=comparison.cut_short() if is_cut_short else comparison,
            is_out_of_time=is_last,
            queries=self.queries.add(interval) if self.queries else None,
            is_all_counted=is_all_counted,
        )

    def with_end(self, at: float) -> "Step":
        return self if self.ends is not None else replace(self, ends=at)

    @property
    def regression(self) -> Regression | None:
        return next((judge.regression for judge in self.judges if judge.regression), None)

    @property
    def is_over(self) -> bool:
        if self.regression or self.is_out_of_time:
            return True
        # The user's queries decide alone for pods that have no signal of their own.
        is_silent = not any(signal.new and signal.new.samples for signal in self.comparison.signals)
        judges = [self.queries] if self.queries and is_silent else self.judges
        return self.is_all_counted and all(judge.is_decided for judge in judges)

    def result(self, at: float) -> StepResult:
        signals = tuple(signal for judge in self.judges for signal in judge.signals)
        found = Result.of_all(signal.result for signal in signals)
        return StepResult(
            name=self.name,
            pods=self.pods,
            began=self.began,
            seconds=at - self.began,
            result=Result.WORSE if self.regression else found,
            compared_with="before" if self.is_against_before else "old-pods",
            signals=signals,
        )
