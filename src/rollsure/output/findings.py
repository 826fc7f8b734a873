"""The findings of the checks, as text. Repeats are grouped, so a large release fits a page."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from rollsure.checks.finding import Finding, Severity
from rollsure.checks.run import RULES
from rollsure.core import words
from rollsure.core.manifest import format_place
from rollsure.output.text import plain

_WIDTH = 100
# How many findings of one rule are spelled out, and how many more are named.
_IN_FULL = {Severity.ERROR: 20, Severity.WARNING: 2, Severity.NOTE: 1}
_NAMED = 30


def render(findings: Sequence[Finding]) -> list[str]:
    """One block for each rule, with the most serious first, and then the totals."""
    lines: list[str] = []
    for group in _grouped(findings):
        lines += [*_block(group), ""]
    totals = Counter(finding.severity for finding in findings)
    counts = [words.count(totals[severity], severity) for severity in Severity if totals[severity]]
    return [*lines, ", ".join(counts) + "." if counts else "No findings."]


def summarise(findings: Sequence[Finding]) -> list[str]:
    """One line for each rule. Errors and warnings are given in full, as the deploy may hit them."""
    summaries = {rule.name: rule.summary for rule in RULES}
    by_rule: dict[str, list[Finding]] = defaultdict(list)
    for group in _grouped(findings):
        by_rule[group[0].rule] += group
    lines = []
    for first, *rest in by_rule.values():
        place = f" ({format_place(first.file, first.line)})" if first.file else ""
        more = words.and_more(len({finding.object for finding in rest} - {first.object}))
        text = summaries[first.rule] if first.severity == Severity.NOTE else first.message
        lines.append(plain(f"{first.severity} {first.rule}: {first.object}{place}{more}: {text}"))
    return lines


def _grouped(findings: Sequence[Finding]) -> list[list[Finding]]:
    groups = defaultdict(list)
    for finding in findings:
        groups[list(Severity).index(finding.severity), finding.rule].append(finding)
    return [groups[key] for key in sorted(groups)]


def _block(group: list[Finding]) -> Iterator[str]:
    first = group[0]
    yield f"{first.severity} {first.rule}" + (f" ({len(group)} times)" if group[1:] else "")
    most = _IN_FULL[first.severity]
    # Each error needs its own fix, while one example serves for a repeated warning.
    shown = most if first.severity == Severity.ERROR or len(group) <= most else 1
    for finding, following in zip(group[:shown], [*group[1:shown], None], strict=False):
        place = format_place(finding.file, finding.line)
        yield plain("  " + " ".join(filter(None, (place, str(finding.object)))))
        yield from _wrapped(finding.message, "    ")
        if following is None or following.fix != finding.fix:
            yield from _wrapped(f"Fix: {finding.fix}", "    ")
    yield from _likewise(group[shown:])


def _likewise(rest: list[Finding]) -> Iterator[str]:
    by_file = defaultdict(list)
    for finding in rest[:_NAMED]:
        line = f":{finding.line}" if finding.line else ""
        by_file[finding.file].append(f"{finding.object.name}{line}")
    for file, names in by_file.items():
        where = f" in {file}" if file else ""
        yield from _wrapped(f"also{where}: {', '.join(names)}", "  ")
    if rest[_NAMED:]:
        yield f"  and {len(rest) - _NAMED} more, which -o json lists"


def _wrapped(text: str, indent: str) -> list[str]:
    lines = textwrap.wrap(
        plain(text),
        _WIDTH,
        initial_indent=indent,
        subsequent_indent="    ",
        break_long_words=False,
        break_on_hyphens=False,
    )
    # A break can move a CI runner's command to the start of a line, where it is obeyed.
    return [plain(line) for line in lines]
