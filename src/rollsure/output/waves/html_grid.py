"""The HTML report of a run in waves: a grid of the targets, the causes, and each one's report."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

from rollsure.core import words
from rollsure.operations import events
from rollsure.operations.report import Report, TargetReport
from rollsure.output import html_report, run_summary
from rollsure.output.html_report import Timeline
from rollsure.output.markup import Markup, tag
from rollsure.output.text import Names
from rollsure.output.waves import summary
from rollsure.output.waves.log import WaveLog
from rollsure.output.waves.standing import detail, label, tally

# The run as a whole lists these, and they are mostly the same for every target.
_SHOWN_ONCE = ("Checks", "Warnings")


class WaveTimeline:
    """The log of the run, and the timeline of each target."""

    def __init__(self, command: str) -> None:
        self.targets: defaultdict[str, Timeline] = defaultdict(Timeline)
        self.lines: list[str] = []
        self._log = WaveLog(command)

    def __call__(self, event: events.Event) -> None:
        self.lines += self._log(event)
        if isinstance(event, events.TargetEvent):
            self.targets[event.target](event.event)


def render(report: Report, command: str, timeline: WaveTimeline) -> str:
    facts = [run_summary.took(report), words.count(len(report.targets), "target")]
    anchors = {target.name: f"target-{n}" for n, target in enumerate(report.targets, 1)}
    log = "\n".join([*timeline.lines, *summary.render(report, command)])
    sections = {
        "Targets": _grid(report, command, anchors),
        "Causes": _causes(report),
        "Warnings": (tag("p", text) for text in report.warnings),
        "Each target": (
            _own_report(target, command, timeline.targets[target.name], anchors[target.name])
            for target in report.targets
        ),
        "Checks": html_report.findings(report, Names()),
        "Log": iter([tag("details", tag("summary", "The log of the whole run"), tag("pre", log))]),
    }
    facts.append(tally(map(label, report.targets)))
    return html_report.page(report, command, summary.verdict(report), facts, sections)


def _style(target: TargetReport) -> str:
    return f"is-{label(target).replace(' ', '-')}"


def _grid(report: Report, command: str, anchors: dict[str, str]) -> Iterator[Markup]:
    for number, members in groupby(report.targets, lambda target: target.wave):
        wave = list(members)
        yield tag("h4", f"Wave {number}", tag("span", tally(map(label, wave))))
        cells = (
            tag(
                "a",
                tag("b", target.name),
                tag("span", label(target)),
                *([tag("small", target.cause.code)] if target.cause else []),
                href=f"#{anchors[target.name]}",
                title=f"{target.report.location}\n{detail(target, command)}",
                class_=_style(target),
            )
            for target in wave
        )
        yield tag("div", *cells, class_="targets")


def _causes(report: Report) -> Iterator[Markup]:
    for heading, cause in summary.distinct_causes(report):
        _, *rest = html_report.cause_details(cause)
        yield from (tag("h3", heading), *rest)


def _own_report(target: TargetReport, command: str, timeline: Timeline, anchor: str) -> Markup:
    """A browser opens a closed `details` only for a link to something inside it."""
    state = tag("b", label(target), class_=_style(target))
    inner = [tag("p", str(target.report.location), id=anchor, class_="remark")]
    parts = {} if target.is_skipped else html_report.parts(target.report, command, timeline)
    for heading, found in parts.items():
        if heading not in _SHOWN_ONCE and (markup := list(found)):
            inner += [tag("h4", heading), *markup]
    heading_line = tag("summary", f"{target.name}: ", state, f" {detail(target, command)}")
    return tag("details", heading_line, *inner, class_="target")
