"""The JUnit XML report. It has a test case for the run, each object and each verification."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from rollsure.core.causes import Cause
from rollsure.core.errors import Exit
from rollsure.core.objects import Ref
from rollsure.operations.report import Report, TargetReport
from rollsure.operations.results import ObjectReport
from rollsure.output import comparison, run_summary, summary
from rollsure.output.text import Names, plain
from rollsure.output.waves.standing import standing
from rollsure.readiness.status import State
from rollsure.verification.result import Result, WorkloadVerification

_TOTALS = ("failures", "errors", "tests")


def render(report: Report, command: str) -> str:
    """In waves, the run as a whole has a suite, and so has each target."""
    title = plain(run_summary.title(report, command))
    suites = [_suite(report, title, "rollsure", summary.render(report, command))]
    suites += (_of_target(target, title, command) for target in report.targets)
    totals = {key: str(sum(int(one.attrib[key]) for one in suites)) for key in _TOTALS}
    root = Element("testsuites", {"name": title, **totals, "time": f"{report.seconds:.3f}"})
    root.extend(suites)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _of_target(target: TargetReport, title: str, command: str) -> Element:
    name, report = plain(target.name), target.report
    text = standing(target, command)
    block = [text] if target.is_skipped else [text, *run_summary.render(report, command)]
    skipped = text if target.is_skipped else ""
    return _suite(report, f"{title} on {name}", f"rollsure.{name}", block, skipped)


def _suite(report: Report, title: str, prefix: str, block: list[str], skipped: str = "") -> Element:
    seconds, where = f"{report.seconds:.3f}", report.location.to_json()
    suite = Element("testsuite", name=title)
    if where["time"]:
        suite.set("timestamp", where["time"].removesuffix("Z"))
    if known := {key: value for key, value in where.items() if value}:
        properties = SubElement(suite, "properties")
        for key, value in known.items():
            SubElement(properties, "property", name=key, value=plain(value))
    whole = SubElement(suite, "testcase", classname=prefix, name=title, time=seconds)
    if skipped:
        SubElement(whole, "skipped", message=plain(skipped))
    elif report.cause:
        is_verdict = report.verdict == "failed" and report.exit_code != Exit.BAD_INPUT
        _blame(whole, "failure" if is_verdict else "error", report.cause, block)
    warnings = [f"warning: {text}" for text in report.warnings]
    SubElement(whole, "system-out").text = _text([*warnings, *([] if report.cause else block)])
    # The class holds the namespace, so that a case keeps its name from run to run.
    name = Names()

    def case_of(ref: Ref, ending: str = "", time: str = "0") -> Element:
        name.home = ref.namespace
        place = plain(f"{prefix}.{ref.namespace or 'cluster'}")
        return SubElement(
            suite, "testcase", classname=place, name=plain(name(ref) + ending), time=time
        )

    for item in report.objects:
        _judge(case_of(item.ref), item, report)
    for workload in report.verification:
        watched = sum(step.seconds for step in workload.steps)
        _compare(case_of(workload.ref, " verification", f"{watched:.3f}"), workload)
    for tag, total in (("failure", "failures"), ("error", "errors"), ("skipped", "skipped")):
        suite.set(total, str(len(suite.findall(f"testcase/{tag}"))))
    suite.attrib |= {"tests": str(len(suite.findall("testcase"))), "time": seconds}
    return suite


def _judge(case: Element, item: ObjectReport, report: Report) -> None:
    if item.cause and report.verdict == "failed":
        lines = [run_summary.headline(item.cause), *run_summary.describe(item.cause)]
        _blame(case, "failure", item.cause, lines)
    elif item.state is State.FAILED and report.cause:
        SubElement(case, "failure", message=plain(item.message), type=item.state.value)
    elif item.state is not State.READY:
        SubElement(case, "skipped", message=plain(f"{item.state}: {item.message}".rstrip(": ")))


def _compare(case: Element, workload: WorkloadVerification) -> None:
    lines = list(comparison.remarks(workload))
    for step in workload.steps:
        lines += [comparison.step_outcome(step), *comparison.signal_table(step)]
    message = plain(comparison.outcome(workload))
    if workload.result is Result.WORSE:
        SubElement(case, "failure", message=message, type=workload.result.value).text = _text(lines)
        return
    if workload.result is Result.NO_DATA:
        SubElement(case, "skipped", message=message)
    SubElement(case, "system-out").text = _text(lines)


def _blame(case: Element, tag: str, cause: Cause, lines: Iterable[str]) -> None:
    message = plain(f"{cause.code}: {run_summary.headline(cause)}")
    SubElement(case, tag, message=message, type=plain(cause.code)).text = _text(lines)
    if cause.file:
        case.set("file", plain(cause.file))
        case.set("line", str(cause.line))


def _text(lines: Iterable[str]) -> str:
    # Jenkins and GitLab would publish the file that such a tag names.
    return "\n".join(map(plain, lines)).replace("[[ATTACHMENT|", "[[ATTACHMENT\\|")
