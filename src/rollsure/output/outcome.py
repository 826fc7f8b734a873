"""What every kind of report says of a run."""

from rollsure.core import durations
from rollsure.core.causes import Cause
from rollsure.core.errors import Exit
from rollsure.operations.report import Report
from rollsure.operations.results import ObjectReport
from rollsure.readiness.status import State


def title(report: Report, command: str) -> str:
    return f"rollsure {command} {report.release}".strip()


def verdict(report: Report) -> str:
    if report.cause is None:
        return "Dry run" if report.is_dry_run else "Ready"
    if report.exit_code == Exit.BAD_INPUT:
        return "Bad input"
    if report.verdict != "failed":
        return "No verdict"
    if report.rollback == "failed" or report.rollback_cause:
        return "Failed and left broken"
    return "Failed and rolled back" if report.rollback == "done" else "Failed"


def took(report: Report) -> str:
    return durations.to_text(round(report.seconds, 1))


def by_urgency(report: Report) -> list[ObjectReport]:
    def urgency(item: ObjectReport) -> tuple[bool, ...]:
        is_unchanged = item.action in ("", "unchanged")
        return (
            item.state is not State.FAILED,
            not item.cause,
            item.state is State.READY,
            is_unchanged,
        )

    return sorted(report.objects, key=urgency)


def other_causes(report: Report) -> list[tuple[ObjectReport, Cause]]:
    """Those of the objects in trouble, the root cause aside."""
    causes = [(item, item.cause) for item in report.objects if item.cause]
    return [(item, cause) for item, cause in causes if cause != report.cause]
