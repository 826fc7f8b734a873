"""The JUnit XML report. It has one test case for the whole run, and one for each object."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from rollsure.core.causes import Cause
from rollsure.core.errors import Exit
from rollsure.operations.report import Report
from rollsure.operations.results import ObjectReport
from rollsure.output import run_summary
from rollsure.output.text import Names, plain
from rollsure.readiness.status import State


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
    for item in report.objects:
        name.home = item.ref.namespace
        place = plain(f"rollsure.{item.ref.namespace or 'cluster'}")
        case = SubElement(suite, "testcase", classname=place, name=plain(name(item.ref)), time="0")
        _judge(case, item, report)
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


def _blame(case: Element, tag: str, cause: Cause, lines: Iterable[str]) -> None:
    message = plain(f"{cause.code}: {run_summary.headline(cause)}")
    SubElement(case, tag, message=message, type=plain(cause.code)).text = _text(lines)
    if cause.file:
        case.set("file", plain(cause.file))
        case.set("line", str(cause.line))


def _text(lines: Iterable[str]) -> str:
    # Jenkins and GitLab would publish the file that such a tag names.
    return "\n".join(map(plain, lines)).replace("[[ATTACHMENT|", "[[ATTACHMENT\\|")
