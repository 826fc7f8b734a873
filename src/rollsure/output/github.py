"""GitHub Actions annotations, which GitHub shows on a manifest's line."""

import re
from collections.abc import Callable, Sequence

from rollsure.checks.finding import Finding, Severity
from rollsure.core import words
from rollsure.core.causes import Cause
from rollsure.operations.report import Report
from rollsure.output import run_summary
from rollsure.output.text import plain

Locate = Callable[[str], str]
"""A file's path in the repository; empty if it is not there."""

# GitHub shows ten of each level for a step, and cuts a message at 4,096 characters.
_MOST, _LONGEST = 10, 4000
_LEVELS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.NOTE: "notice"}
_PLACE = re.compile(r"(.+?):([0-9]{1,9})[: ]")


def of_report(report: Report, locate: Locate) -> list[str]:
    others = [cause for _, cause in run_summary.other_causes(report)]
    causes = [report.cause, report.rollback_cause, *others] if report.cause else []
    targets = dict(report.causes)
    errors = [
        _of_cause(cause, locate, _where(report, targets.get(cause, ())))
        for cause in dict.fromkeys([*causes, *targets])
        if cause
    ][:_MOST]
    grave = [found for found in report.findings if found.severity is not Severity.NOTE]
    # The verdict is the gate's: a finding that did not stop it is no error.
    warnings = [_of_finding(found, "warning", locate) for found in grave[:_MOST]]
    said = tuple(f"{found.rule}: " for found in grave)
    rest = [text for text in report.warnings if not text.startswith(said)][:_MOST]
    general = [_command("warning", "rollsure", [text]) for text in rest]
    return [*errors, *[*general, *warnings][:_MOST]]


def of_findings(findings: Sequence[Finding], locate: Locate) -> list[str]:
    lines = []
    for severity, level in _LEVELS.items():
        alike = [found for found in findings if found.severity is severity]
        lines += [_of_finding(found, level, locate) for found in alike[:_MOST]]
    return lines


def _where(report: Report, targets: Sequence[str]) -> str:
    if targets:
        return f"Targets: {words.listing(targets, most=_MOST)}"
    return f"Where: {report.location}" if report.location.server else ""


def _of_cause(cause: Cause, locate: Locate, where: str) -> str:
    file, line = cause.file, cause.line
    if not file and (place := _PLACE.match(cause.summary)):
        file, line = place[1], int(place[2])
    # The fix goes first, so that long evidence cannot push it out.
    lines = [run_summary.headline(cause), *([f"Fix: {cause.fix}"] if cause.fix else [])]
    lines += [where] if where else []
    lines += [*(f"Changed: {text}" for text in cause.changed), *cause.evidence]
    return _command("error", cause.code, lines, locate(file), line)


def _of_finding(found: Finding, level: str, locate: Locate) -> str:
    lines = [f"{found.object}: {found.message}", f"Fix: {found.fix}"]
    return _command(level, found.rule, lines, locate(found.file), found.line)


def _command(level: str, title: str, texts: list[str], file: str = "", line: int = 0) -> str:
    properties = {"file": file, "line": line if file else 0, "title": title}
    listed = ",".join(
        f"{key}={_property(str(value))}" for key, value in properties.items() if value
    )
    message = "\n".join(plain(part) for text in texts for part in text.split("\n"))
    return f"::{level} {listed}::{_data(words.shorten(message, _LONGEST))}"


def _data(text: str) -> str:
    return text.replace("%", "%25").replace("\n", "%0A")


def _property(text: str) -> str:
    return _data(plain(text)).replace(":", "%3A").replace(",", "%2C")
