import json
from dataclasses import replace
from typing import get_args
from xml.etree import ElementTree

from markdown_it import MarkdownIt

from rollsure.core.errors import InputError, UnreachableError
from rollsure.operations import events
from rollsure.operations.report import Report
from rollsure.operations.results import ObjectReport
from rollsure.output import github, json_events, junit, markdown
from tests.output import schema
from tests.output.samples import AWKWARD, failed_run, ref, verified_run

REPORT, AWKWARD_REPORT = failed_run()[-1].report, failed_run(AWKWARD, AWKWARD)[-1].report


def test_a_cause_is_an_error_on_its_line_and_a_finding_a_warning():
    error, general, finding = github.of_report(REPORT, lambda file: f"a,b/{file}")
    assert error.startswith(
        "::error file=a%2Cb/k8s/api.yaml,line=7,title=CrashLoop::Deployment/api"
    )
    assert "%0AFix: the database refused" in error
    assert general == "::warning title=rollsure::the database refused"
    assert finding.startswith("::warning file=a%2Cb/k8s/api.yaml,line=9,title=no-prestop::")


def test_text_from_the_cluster_cannot_add_a_workflow_command():
    lines = github.of_report(AWKWARD_REPORT, lambda file: AWKWARD)
    assert [line.split()[0] for line in lines] == ["::error", "::warning", "::warning"]
    assert all(line.isprintable() and "##[" not in line and "%0A::" not in line for line in lines)
    assert "%250A" in lines[0]
    assert lines[0].split("::")[1].endswith(",line=7,title=CrashLoop")


def test_in_markdown_text_from_the_cluster_is_only_ever_code():
    tokens = MarkdownIt("commonmark").enable("table").parse(markdown.of_report(AWKWARD_REPORT, "x"))
    leaves = [leaf for token in tokens for leaf in token.children or [token]]
    holders = {leaf.type for leaf in leaves if "script" in leaf.content or "link" in leaf.content}
    assert holders == {"fence", "code_inline"}
    assert sum(token.type == "td_open" for token in tokens) == 12
    assert sum(token.type == "heading_open" for token in tokens) == 1


def test_the_summary_of_a_huge_release_fits_and_keeps_the_failure():
    many = tuple(ObjectReport(ref(f"app-{n}"), message="x" * 5000) for n in range(5000))
    text = markdown.of_report(replace(REPORT, objects=many + REPORT.objects), "deploy")
    assert len(text.encode()) < 2**20
    assert "| `Deployment/api in shop` | configured | failed |" in text


def test_junit_has_a_case_for_the_run_and_for_each_object():
    (suite,) = ElementTree.fromstring(junit.render(REPORT, "deploy"))
    cases = {(c.get("classname"), c.get("name")): [part.tag for part in c] for c in suite}
    assert cases == {
        ("rollsure", "rollsure deploy shop"): ["failure", "system-out"],
        ("rollsure.shop", "Deployment/web"): [],
        ("rollsure.shop", "Deployment/api"): ["failure"],
        ("rollsure.other", "Deployment/web"): ["skipped"],
    }
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == list("4201")


def test_a_run_with_no_verdict_is_never_green_in_junit():
    for error in InputError("bad"), UnreachableError("down"):
        (suite,) = ElementTree.fromstring(junit.render(Report.of_error(error), "deploy"))
        assert suite.get("errors") == "1"


def test_text_from_the_cluster_leaves_junit_well_formed():
    root = ElementTree.fromstring(junit.render(AWKWARD_REPORT, "deploy").encode())
    text = root.find(".//failure").text
    assert '<script>document.title="ran"</script>' in text
    assert "[[ATTACHMENT|" not in text
    assert root.find(".//script") is None


def test_every_event_has_a_json_form_and_the_last_holds_a_valid_report():
    run = verified_run(AWKWARD)
    assert {type(event) for event in run} == set(get_args(events.Event)) - {
        events.TargetChanged,
        events.TargetEvent,
    }
    lines = json.loads(json.dumps([json_events.to_json(event) for event in run]))
    assert lines[4]["pods"] == {"desired": 3, "updated": 1, "old": 3, "available": 3}
    assert lines[2]["text"] == AWKWARD
    schema.validate(lines[-1]["report"])
