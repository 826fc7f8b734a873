"""Chooses the summary for a report: that of one run, or that of a run in waves."""

from rollsure.operations.report import Report
from rollsure.output import run_summary
from rollsure.output.waves import summary as wave_summary


def render(report: Report, command: str) -> list[str]:
    return (wave_summary.render if report.targets else run_summary.render)(report, command)


def verdict(report: Report) -> str:
    return wave_summary.verdict(report) if report.targets else run_summary.verdict(report)
