"""The JUnit XML report. It has a test case for the run, each object and each verification."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from rollsure.core.causes import Cause
from rollsure.core.errors import Exit
from rollsure.core.objects import Ref
from rollsure.operations.report import Report
from rollsure.operations.results import ObjectReport
from rollsure.output import comparison, run_summary
from rollsure.output.text import Names, plain
from rollsure.readiness.status import State
from rollsure.verification.result import Result, WorkloadVerification


def render(report: Report, command: str) -> str:
    title, seconds = plain(run_summary.title(report, command)), f"{report.seconds:.3f}"
    suite = Element("testsuite", name=title)
    whole = SubElement(suite, "testcase", classname="rollsure", name=title, time=seconds)
    block = run_summary.render(report, command)
    if report.cause:
        is_verdict = report.verdict == "failed" and report.exit_code != Exit.BAD_INPUT
        _blame(whole, "failure" if is_verdict else "error", report.cause, block)
    warnings = [f"warning: {text}" for text in report.warnings]
    SubElement(whole, "system-out").text = _text([*warnings, *([] if report.cause else block)])
    # The class holds the namespace, so that a case keeps its name from run to run.
    name = Names()

    def case_of(ref: Ref, ending: str = "", time: str = "0") -> Element:
        name.home = ref.namespace
        place = plain(f"rollsure.{ref.namespace or 'cluster'}")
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
    suite.attrib |= {"tests": str(len(suite)), "time": seconds}
    root = Element("testsuites", {k: v for k, v in suite.attrib.items() if k != "skipped"})
    root.append(suite)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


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
