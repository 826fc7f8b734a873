"""The result of a rollout verb: kubectl's results and errors, which can also become a Report."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Generic, Literal, TypeVar

from rollsure.core.errors import Exit, RollsureError
from rollsure.core.objects import Object, Ref

if TYPE_CHECKING:
    from rollsure.operations.report import Report
    from rollsure.operations.rollout.status_lines import Line

T = TypeVar("T")

DryRun = Literal["none", "client", "server"]
PatchVerb = Literal["pause", "resume", "restart"]


@dataclass(frozen=True, slots=True)
class Done:
    """What a verb or an edit did to one object."""

    object: Object
    action: str
    """kubectl's words for it, such as "paused", "rolled back" or "image updated"."""
    revision: Object | None = None
    """The revision that an undo goes back to."""


OnDone = Callable[[Done], None]
"""This is called at each write, which may be long before the verb returns."""


@dataclass(slots=True)
class VerbResult(Generic[T]):
    """One object's error does not stop the others, so there may be both results and errors."""

    namespace: str
    """The namespace in which the objects were looked for."""
    results: list[T] = field(default_factory=list)
    errors: list[RollsureError] = field(default_factory=list)
    report: Report | None = None
    """The gate's report, if the verb was asked to wait."""

    @property
    def ok(self) -> bool:
        return not self.errors and not (self.report and self.report.exit_code)


Reportable = VerbResult["Line"] | VerbResult[Done]


def to_report(result: Reportable, seconds: float, warnings: tuple[str, ...]) -> Report:
    """The cause is the gate's failure, or else the first error. Other errors become warnings."""
    from rollsure.operations.report import Report

    report, errors = result.report or _ungated_report(result, seconds, warnings), result.errors
    if errors and not report.exit_code:
        first, errors = Report.of_error(errors[0]), errors[1:]
        code = int(first.exit_code)
        report = replace(report, verdict=first.verdict, exit_code=code, cause=first.cause)
    return replace(report, warnings=(*report.warnings, *(error.summary for error in errors)))


def _ungated_report(result: Reportable, seconds: float, warnings: tuple[str, ...]) -> Report:
    # `status` on the command line makes no report, and must start quickly.
    from rollsure.operations.report import Report
    from rollsure.operations.results import FailedError, ObjectReport
    from rollsure.readiness.status import State

    def of_object(one: Line | Done) -> ObjectReport:
        if isinstance(one, Done):
            return ObjectReport(Ref.of(one.object), State.UNKNOWN, "not awaited", one.action)
        return ObjectReport(one.ref, State.READY if one.is_done else State.PROGRESSING, one.text)

    failures = [error for error in result.errors if isinstance(error, FailedError)]
    objects = (
        *map(of_object, result.results),
        *(ObjectReport(e.ref, State.FAILED, e.summary, cause=e.cause) for e in failures if e.ref),
    )
    is_ready = bool(objects) and all(item.state is State.READY for item in objects)
    return Report(
        verdict="ready" if is_ready else "unknown",
        exit_code=int(Exit.READY),
        seconds=seconds,
        objects=objects,
        warnings=warnings,
    )


def ignore(_: object) -> None:
    """This is the default callback, for a caller that wants only what is returned."""
