"""The result of a verification, as the report and the live view show it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, NamedTuple, Protocol

from rollsure.core.causes import Code
from rollsure.core.objects import Object, Ref
from rollsure.verification.readings import Interval

Unit = Literal["share", "seconds", "per-request", "per-second", "bytes", "number"]
ComparedWith = Literal["old-pods", "before"]


class Result(StrEnum):
    WORSE = "worse"
    NO_WORSE = "no-worse"
    NO_DATA = "no-data"

    @classmethod
    def of_all(cls, results: Iterable["Result"]) -> "Result":
        found = set(results)
        return next((result for result in cls if result in found), cls.NO_DATA)


class Side(NamedTuple):
    """The figure of the new pods, or of the old ones."""

    value: float
    samples: float
    """How many requests, lines or answers the figure rests on."""
    pods: int

    def to_json(self) -> Object:
        return {"value": self.value, "samples": round(self.samples), "pods": self.pods}


class Point(NamedTuple):
    """Both sides' figures in one interval."""

    at: float
    new: float | None
    old: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class SignalResult:
    name: str
    """One of errors, client-errors, latency, error-logs and memory, or the name of a query."""
    source: str
    unit: Unit
    result: Result
    new: Side | None = None
    old: Side | None = None
    timeline: tuple[Point, ...] = ()

    def to_json(self) -> Object:
        return {
            "name": self.name,
            "source": self.source,
            "unit": self.unit,
            "result": self.result.value,
            "new": self.new.to_json() if self.new else None,
            "old": self.old.to_json() if self.old else None,
            "timeline": [{**p._asdict(), "at": round(p.at, 1)} for p in self.timeline],
        }


@dataclass(frozen=True, slots=True, kw_only=True)
class StepResult:
    name: Literal["canary", "rollout"]
    pods: int
    """How many new pods the step has."""
    began: float
    seconds: float
    result: Result
    compared_with: ComparedWith = "old-pods"
    """The old pods at the same moment, or their figures from before the first write."""
    signals: tuple[SignalResult, ...] = ()

    def to_json(self) -> Object:
        return {
            "name": self.name,
            "pods": self.pods,
            "began": round(self.began, 1),
            "seconds": round(self.seconds, 1),
            "result": self.result.value,
            "compared_with": self.compared_with,
            "signals": [signal.to_json() for signal in self.signals],
        }


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkloadVerification:
    ref: Ref
    steps: tuple[StepResult, ...] = ()
    note: str = ""
    """Why it had no canary, or why there is no data."""

    @property
    def result(self) -> Result:
        return Result.of_all(step.result for step in self.steps)

    @property
    def deciding_step(self) -> StepResult | None:
        """The step that gave the result. If several did, it is the one with the most samples."""
        alike = [step for step in self.steps if step.result is self.result]
        return max(reversed(alike), key=_samples, default=None)

    def to_json(self) -> Object:
        step = self.deciding_step
        return {
            "kind": self.ref.kind,
            "namespace": self.ref.namespace,
            "name": self.ref.name,
            "result": self.result.value,
            "compared_with": step.compared_with if step else None,
            "note": self.note or None,
            "signals": [signal.to_json() for signal in step.signals] if step else [],
            "steps": [step.to_json() for step in self.steps],
        }


def _samples(step: StepResult) -> float:
    return sum(signal.new.samples for signal in step.signals if signal.new)


@dataclass(frozen=True, slots=True)
class Regression:
    """The way in which the new pods are worse. It becomes the run's cause."""

    code: Code
    summary: str
    evidence: tuple[str, ...]
    fix: str


class Judge(Protocol):
    """Judges the intervals of one step. It is a value: `add` returns the next one."""

    def add(self, interval: Interval) -> "Judge": ...

    @property
    def signals(self) -> Sequence[SignalResult]:
        """Each signal's figures, and its result if the step were to end now."""

    @property
    def regression(self) -> Regression | None:
        """Is set once the new pods are shown to be worse."""

    @property
    def is_decided(self) -> bool:
        """Whether the step may end early, since the new pods are shown to be worse or no worse.

        It is False while there is no data.
        """

    @property
    def warnings(self) -> Sequence[str]:
        """What the user should hear at the end of the step, although it fails nothing."""
