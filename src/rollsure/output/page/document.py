"""The page itself. It holds no script, and its policy lets it fetch nothing."""

from collections.abc import Iterable, Iterator, Sequence
from importlib import resources

from rollsure.core import words
from rollsure.core.causes import Cause
from rollsure.core.objects import Ref
from rollsure.core.version import __version__
from rollsure.operations.report import Report
from rollsure.output import closing, outcome
from rollsure.output.names import Names
from rollsure.output.page import charts
from rollsure.output.page.markup import Markup, tag
from rollsure.output.page.timeline import Timeline

_HEAD = Markup(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)
_CHARTS, _CAUSES = 20, 10


def render(report: Report, command: str, timeline: Timeline) -> str:
    title, verdict = outcome.title(report, command), outcome.verdict(report)
    name = Names.among([*(item.ref for item in report.objects), *timeline.steps])
    style = resources.files(__package__).joinpath("style.css").read_text(encoding="utf-8")
    facts = [f"deploy {report.number}"] if report.number else []
    facts += [outcome.took(report), words.count(len(report.objects), "object")]
    body = tag(
        "main",
        tag(
            "header",
            tag("h1", verdict),
            tag("p", " · ".join([title, *facts])),
            class_=report.verdict,
        ),
        *_section("Cause", _causes(report, name)),
        *_section("Timeline", [*_pods(report, timeline, name), *_requests(report, timeline)]),
        *_section("Changes undone or kept", _aftermath(report, name)),
        *_section("Warnings", (tag("p", text) for text in report.warnings)),
        *_section("Objects", _objects(report, name)),
        *_section("Checks", _findings(report, name)),
        *_section(
            "Log", [tag("pre", "\n".join([*timeline.lines, *closing.render(report, command)]))]
        ),
        tag("footer", f"rollsure {__version__}"),
    )
    head = tag("head", _HEAD, tag("title", f"{verdict}: {title}"), tag("style", Markup(style)))
    return f"<!doctype html>\n{tag('html', head, tag('body', body), lang='en')}\n"


def _section(heading: str, parts: Iterable[Markup]) -> list[Markup]:
    parts = list(parts)
    anchor = heading.split()[0].lower()
    return [tag("section", tag("h2", heading), *parts, id=anchor)] if parts else []


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> list[Markup]:
    body = [tag("tr", *(tag("td", cell) for cell in row)) for row in rows]
    head = tag("thead", tag("tr", *(tag("th", heading) for heading in headings)))
    return [tag("div", tag("table", head, tag("tbody", *body)), class_="wide")] if body else []


def _causes(report: Report, name: Names) -> Iterator[Markup]:
    if report.cause is None:
        return
    yield from _cause(report.cause)
    if report.rollback_cause and report.rollback_cause != report.cause:
        yield from _cause(report.rollback_cause, "Not rolled back: ")
    for item, cause in outcome.other_causes(report)[:_CAUSES]:
        yield tag("details", tag("summary", f"Also {name(item.ref)}: {cause.code}"), *_cause(cause))


def _cause(cause: Cause, lead: str = "") -> Iterator[Markup]:
    yield tag("h3", lead, cause.code)
    yield tag("p", closing.headline(cause))
    rows = {
        "Evidence": cause.evidence and tag("pre", "\n".join(cause.evidence)),
        "Changed": cause.changed and tag("pre", "\n".join(cause.changed)),
        "Clock": cause.clock,
        "Manifest": cause.file and tag("code", _place(cause.file, cause.line)),
        "Fix": cause.fix,
    }
    pairs = [(tag("dt", label), tag("dd", value)) for label, value in rows.items() if value]
    yield tag("dl", *(part for pair in pairs for part in pair))


def _pods(report: Report, timeline: Timeline, name: Names) -> Iterator[Markup]:
    troubled = {item.ref for item in report.objects if item.cause}

    def interest(ref: Ref) -> tuple[bool, bool]:
        return ref not in troubled, len(timeline.steps[ref]) < 2

    refs = sorted(timeline.steps, key=interest)
    if refs:
        yield _legend(old="old pods", new="new pods", available="available", desired="desired")
    for ref in refs[:_CHARTS]:
        steps = timeline.steps[ref]
        marks = [mark for mark in timeline.marks if mark.ref in (None, ref)]
        least = min((counts for _, counts in steps), key=lambda counts: counts.available)
        note = tag("span", f" fewest available: {least.available} of {least.desired}")
        chart = charts.pods(name(ref), steps, marks, report.seconds)
        yield tag("figure", tag("figcaption", name(ref), note), chart)
    if refs[_CHARTS:]:
        yield tag("p", f"{len(refs) - _CHARTS} more workloads are listed under Objects.")


def _requests(report: Report, timeline: Timeline) -> Iterator[Markup]:
    probe = report.probe
    if probe is None or not probe.timeline:
        return
    marks = [mark for mark in timeline.marks if mark.ref is None]
    latency = ", ".join(f"{name} {value:g} ms" for name, value in probe.latency_ms.items())
    yield _legend(answered="answered, each second", lost="failed")
    caption = tag("figcaption", probe.summary, tag("span", f" {latency}"))
    yield tag("figure", caption, charts.requests(probe.timeline, marks, report.seconds))
    if probe.bursts:
        yield tag("pre", "\n".join(map(str, probe.bursts)))
    if probe.advice:
        yield tag("p", probe.advice)


def _legend(**meanings: str) -> Markup:
    keys = (tag("span", tag("i", class_=kind), text) for kind, text in meanings.items())
    return tag("p", *keys, class_="legend")


def _aftermath(report: Report, name: Names) -> list[Markup]:
    tense = "would be " if report.is_dry_run else ""
    rows = [(name(ref), f"{tense}restored") for ref in report.restored]
    rows += [(name(ref), f"{tense}recreated") for ref in report.recreated]
    rows += [(name(ref), f"{tense}deleted") for ref in report.removed]
    rows += [(name(item.ref), f"kept: {item.reason}") for item in report.kept]
    return _table(("Object", "Outcome"), rows)


def _objects(report: Report, name: Names) -> list[Markup]:
    rows = (
        (
            name(item.ref),
            item.action,
            tag("b", item.state, class_=item.state),
            item.cause.code if item.cause else item.message,
        )
        for item in outcome.by_urgency(report)
    )
    return _table(("Object", "Change", "State at the verdict", "Detail"), rows)


def _findings(report: Report, name: Names) -> list[Markup]:
    rows = (
        (
            f"{found.severity} {found.rule}",
            f"{name(found.object)} {_place(found.file, found.line)}",
            f"{found.message} Fix: {found.fix}",
        )
        for found in report.findings
    )
    table = _table(("Check", "Object", "Finding"), rows)
    summary = tag("summary", words.count(len(report.findings), "finding"))
    return [tag("details", summary, *table)] if table else []


def _place(file: str, line: int) -> str:
    return f"{file}:{line}" if file and line else file
