"""The output of `plan`, `why` and `releases` for many targets: a row for each, and the details."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from rollsure.core import words
from rollsure.core.errors import Exit
from rollsure.operations.report import Report, TargetReport
from rollsure.output.text import columns, plain
from rollsure.output.waves import summary


def of_plans(report: Report, *, is_ascii: bool) -> list[str]:
    """Targets with the same diff and the same obstacles get one plan."""
    from rollsure.operations.plan.result import Plan
    from rollsure.output import plan

    def likeness(one: Plan) -> object:
        edits = [(edit.ref.kind, edit.ref.name, edit.action, edit.lines) for edit in one.edits]
        return repr([edits, [(cause.code, cause.object) for cause in one.blocks], one.hooks])

    def brief(one: Plan) -> str:
        changed = sum(edit.action not in ("unchanged", "dropped") for edit in one.edits)
        counted = f"{changed} of {words.count(len(one.edits), 'object')} to change"
        return f"{counted}; blocked by {one.cause.code}" if one.cause else counted

    groups: dict[object, list[TargetReport]] = {}
    for target in (target for target in report.targets if target.result):
        groups.setdefault(likeness(target.result), []).append(target)
    lines = []
    for first, *others in groups.values():
        lines += _section(first, others, plan.render(first.result, is_ascii=is_ascii))
    return [*lines, *_table(report, brief)]


def of_surveys(report: Report) -> list[str]:
    """A fault that many targets have is shown in full for the first of them."""
    from rollsure.operations.why.result import Survey
    from rollsure.output import why

    def brief(survey: Survey) -> str:
        if cause := survey.report.cause:
            return f"{cause.code} {cause.object}"
        health = [entry.health.value for entry in survey.entries if entry.is_head]
        counted = (f"{health.count(one)} {one}" for one in dict.fromkeys(health))
        return ", ".join(counted) or "no workloads were found"

    groups: dict[object, list[TargetReport]] = {}
    for target in (t for t in report.targets if t.result and t.verdict != "ready"):
        troubles = (e for e in target.result.entries if e.is_head and e.cause)
        likeness = repr([(str(entry.ref), entry.health, entry.cause.code) for entry in troubles])
        groups.setdefault(likeness, []).append(target)
    lines = []
    for first, *others in groups.values():
        lines += _section(first, others, why.render(first.result))
    return [*lines, *_table(report, brief)]


def of_releases(report: Report) -> list[str]:
    from rollsure.output import releases

    lines = []
    for target in (target for target in report.targets if target.result):
        lines += _section(target, [], releases.render(target.result))
    unread = replace(report, targets=tuple(t for t in report.targets if not t.result))
    return [*lines, *_table(unread, str)] if unread.targets else lines[:-1]


def _section(first: TargetReport, others: list[TargetReport], lines: list[str]) -> list[str]:
    alike = (
        f", and the same on {words.listing((t.name for t in others), most=10)}" if others else ""
    )
    return [plain(f"=== {first.name} (wave {first.wave}){alike}"), *lines, ""]


def _table(report: Report, brief: Callable[[Any], str]) -> Iterator[str]:
    rows = [("WAVE", "TARGET", "SERVER", "NAMESPACE", "RESULT")]
    for target in report.targets:
        where, cause = target.report.location, target.cause
        said = brief(target.result) if target.result else cause.code if cause else ""
        said = f"skipped: {target.note}" if target.is_skipped else said
        rows.append((str(target.wave), target.name, where.server, where.namespace or "-", said))
    yield from columns(rows)
    # The other causes are in the sections above.
    unread = {target.name for target in report.targets if not target.result}
    causes = tuple(shared for shared in report.causes if unread.intersection(shared.targets))
    is_own = report.cause not in dict(report.causes) and report.exit_code != Exit.READY
    errors = replace(report, cause=report.cause if is_own else None, causes=causes)
    yield from map(plain, summary.causes(errors))
