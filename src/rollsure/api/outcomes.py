"""A rollout verb's outcome as a Report, so that the API has one kind of result to learn."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from rollsure.cluster.protocol import Cluster
from rollsure.core.errors import Exit, RollsureError
from rollsure.core.objects import Ref
from rollsure.operations import events
from rollsure.operations.context import Context
from rollsure.operations.report import FailedError, ObjectReport, Report
from rollsure.operations.rollout import edit
from rollsure.operations.rollout.result import Done, VerbResult
from rollsure.operations.rollout.status_lines import Line
from rollsure.operations.rollout.targets import Targets
from rollsure.readiness.status import State


async def require(cluster: Cluster, targets: Targets) -> None:
    """kubectl goes on past a missing object, and passes an empty match. A program wants neither."""
    await edit.read(Context(cluster), targets)


async def reported(
    cluster: Cluster,
    verb: Callable[..., Awaitable[VerbResult[Any]]],
    targets: Targets,
    emit: events.Emit,
    *,
    is_dry: bool,
) -> Report:
    await require(cluster, targets)
    context, warnings = Context(cluster, None, emit), []

    def pass_on(event: events.Event) -> None:
        if isinstance(event, events.Notice) and event.is_warning:
            warnings.append(event.text)
        if not isinstance(event, events.Finished):
            emit(event)

    outcome = await verb(cluster, targets, emit=pass_on)
    report = outcome.report or _ungated(outcome, context.elapsed, tuple(warnings))
    report = replace(_with_errors(report, outcome.errors), is_dry_run=is_dry)
    context.emit(events.Finished(context.elapsed, report))
    return report


def _ungated(outcome: VerbResult[Any], seconds: float, warnings: tuple[str, ...]) -> Report:
    failures = [error for error in outcome.errors if isinstance(error, FailedError)]
    objects = (
        *map(_object, outcome.results),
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


def _object(result: Line | Done) -> ObjectReport:
    if isinstance(result, Done):
        return ObjectReport(Ref.of(result.object), State.UNKNOWN, "not awaited", result.action)
    state = State.READY if result.is_done else State.PROGRESSING
    return ObjectReport(result.ref, state, result.text)


def _with_errors(report: Report, errors: list[RollsureError]) -> Report:
    """The gate's failure leads, or else the first error. The others become warnings."""
    if errors and not report.exit_code:
        first, errors = Report.of_error(errors[0]), errors[1:]
        code = int(first.exit_code)
        report = replace(report, verdict=first.verdict, exit_code=code, cause=first.cause)
    return replace(report, warnings=(*report.warnings, *(error.summary for error in errors)))
