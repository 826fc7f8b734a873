"""The Markdown report, for a step summary or a comment on a pull request."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from rollsure.checks.finding import Finding
from rollsure.core import words
from rollsure.operations.report import Report
from rollsure.output import comparison, findings, run_summary, summary
from rollsure.output.text import Names, plain
from rollsure.output.waves import summary as wave_summary
from rollsure.output.waves.standing import detail
from rollsure.verification.result import Result

# GitHub refuses a summary over 1 MiB.
_ROWS, _TARGETS, _LINES, _CELL, _LINE = 50, 200, 200, 300, 1000


def of_report(report: Report, command: str) -> str:
    title = _code(run_summary.title(report, command))
    lines = [f"### {title}: {summary.verdict(report)}", ""]
    if report.targets:
        lines += _fenced(wave_summary.render(report, command, has_table=False))
        lines += _targets(report, command)
    else:
        lines += _fenced(run_summary.render(report, command))
    if report.warnings:
        lines += ["Warnings:", "", *_fenced(report.warnings[:_ROWS])]
    lines += _comparisons(report)
    if report.objects:
        name = Names.among(item.ref for item in report.objects)
        lines += ["| Object | Change | State | Detail |", "|---|---|---|---|"]
        for item in run_summary.by_urgency(report)[:_ROWS]:
            detail = f"{item.cause.code}: {item.cause.summary}" if item.cause else item.message
            cells = (_cell(name(item.ref)), item.action, item.state.value, _cell(detail))
            lines.append(f"| {' | '.join(cells)} |")
        if (more := len(report.objects) - _ROWS) > 0:
            lines.append(f"| and {more} more | | | |")
    return "\n".join([*lines, "", ""])


def _targets(report: Report, command: str) -> list[str]:
    """If there are too many, the targets that are not ready get the rows."""
    shown = sorted(report.targets, key=lambda target: target.verdict == "ready")[:_TARGETS]
    lines = ["| Wave | Target | Where | Verdict | Detail |", "|--:|---|---|---|---|"]
    for target in sorted(shown, key=lambda target: target.wave):
        where = str(replace(target.report.location, time=0.0))
        verdict = f"**{target.verdict}**" if target.exit_code else target.verdict
        cells = (_cell(target.name), _cell(where), verdict, _cell(detail(target, command)))
        lines.append(f"| {target.wave} | {' | '.join(cells)} |")
    if more := len(report.targets) - len(shown):
        lines.append(f"| | and {more} more | | | |")
    return [*lines, ""]


def _comparisons(report: Report) -> list[str]:
    """A table of the figures from the step that gave each workload's result."""
    name, rows = Names.among(one.ref for one in report.verification), []
    for workload in comparison.by_urgency(report.verification):
        step = workload.deciding_step
        for signal, new, old, result in comparison.signal_rows(step) if step else ():
            is_earlier = step and step.compared_with == "before"
            cells = (
                _cell(name(workload.ref)),
                _cell(signal),
                new,
                f"{old} (before)" if is_earlier else old,
            )
            shown = f"**{result}**" if result == comparison.RESULTS[Result.WORSE] else result
            rows.append(f"| {' | '.join(cells)} | {shown} |")
    if (more := len(rows) - _ROWS) > 0:
        rows[_ROWS:] = [f"| and {more} more | | | | |"]
    head = ["| Workload | Signal | New | Old | Result |", "|---|---|--:|--:|---|"]
    return [*head, *rows, ""] if rows else []


def of_findings(found: Sequence[Finding]) -> str:
    return "\n".join(["### `rollsure check`", "", *_fenced(findings.render(found)), ""])


# Only code keeps text whole: elsewhere GitHub makes links of addresses, @names and #numbers.
def _fenced(texts: Iterable[str]) -> list[str]:
    lines = [words.shorten(plain(text), _LINE) for text in texts]
    if len(lines) > _LINES:
        lines[_LINES // 2 : -_LINES // 2] = ["..."]
    fence = _ticks("\n".join(lines), least=3)
    return [f"{fence}text", *lines, fence, ""]


def _code(text: str) -> str:
    text = words.shorten(plain(text), _CELL).strip()
    ticks = _ticks(text, least=1)
    pad = " " if "`" in text else ""
    return f"{ticks}{pad}{text}{pad}{ticks}" if text else ""


def _cell(text: str) -> str:
    # Parsers differ on a pipe after a backslash, so a space parts them.
    return _code(text).replace("\\|", "\\ |").replace("|", "\\|")


def _ticks(text: str, *, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
