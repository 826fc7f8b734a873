import json
from dataclasses import replace
from functools import cache
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from rollsure import WaveTarget, events
from rollsure.embedded import clock
from rollsure.output import github, json_events, junit, markdown, summary
from rollsure.output.waves import html_grid, live
from rollsure.output.waves import summary as waves_summary
from rollsure.output.waves.log import WaveLog
from tests.builders import workload
from tests.output.samples import AWKWARD
from tests.waves.support import Fleet, app, with_fleet


@cache
def run_of(tenants):
    """The events of a run in which staging passes and is undone, and every tenant on us fails."""

    async def main():
        fleet = Fleet()
        wave = [WaveTarget(f"t{n}", context="us", namespace=f"t{n}") for n in range(tenants)]
        options = {"create_namespace": True, "rollback_waves": True, "max_parallel": 50}
        waves = ["staging", wave, "eu"]
        await fleet.deploy([workload(tag=4)], waves=waves, wave_soak=60, exits=1, **options)
        return list(fleet.heard)

    return clock.run(main())


def awkward_report():
    report = run_of(1)[-1].report
    odd = replace(report.location, context=AWKWARD, server=AWKWARD)
    targets = tuple(
        replace(t, name=AWKWARD + t.name, note=AWKWARD, report=replace(t.report, location=odd))
        for t in report.targets
    )
    causes = tuple(one._replace(targets=(AWKWARD,)) for one in report.causes)
    return replace(report, targets=targets, causes=causes, location=odd)


def frame_at(happenings, is_last, size=(100, 20), **options):
    log = WaveLog("deploy")
    for event in happenings:
        log(event)
        if is_last(event):
            return [line.plain for line in live.frame(log.board, event.at, size, **options)]
    raise AssertionError("that moment never came")


def is_at(name, stage):
    return lambda e: (
        isinstance(e, events.TargetChanged) and (e.target.name, e.stage) == (name, stage)
    )


def test_the_summary_has_a_row_for_each_target_and_each_cause_once():
    lines = summary.render(run_of(48)[-1].report, "deploy")
    assert lines[0].endswith("ImageNotFound. Of 50 targets: 48 failed, 1 rolled back, 1 skipped.")
    rows = {line.split()[1]: " ".join(line.split()) for line in lines[4:54]}
    assert (
        rows["t7"] == "2 t7 us https://us.test t7 failed ImageNotFound Deployment/app; rolled back"
    )
    assert rows["eu"].endswith("skipped the run stopped at t0, t1, t2 and 45 more")
    assert sum("was not found in its registry" in line for line in lines) == 1
    assert any(line.startswith("ImageNotFound on 48 targets: t0, t1") for line in lines)


def test_the_log_of_many_targets_is_about_a_line_longer_for_each():
    def logged(tenants):
        log = WaveLog("deploy")
        return [line for event in run_of(tenants) for line in log(event)]

    few, many = logged(3), logged(48)
    assert len(many) - len(few) <= 45 + 15
    assert any("t47: failed: ImageNotFound" in line for line in many)
    assert sum("no-prestop" in line or "warning" in line for line in many) <= 3


def test_the_live_view_has_a_row_for_each_target():
    heading, *rows = frame_at(run_of(1), is_at("staging", "soaking"))
    assert heading.startswith("Wave 1 must stay ready for 1m")
    assert [" ".join(row.split()) for row in rows] == [
        "• 1 staging soaking ██████████ 1m left",
        "· 2 t0 waiting",
        "· 3 eu waiting",
    ]


@pytest.mark.parametrize("size", [(100, 20), (30, 5), (1, 1)])
def test_a_live_view_that_is_too_small_keeps_the_targets_in_trouble(size):
    lines = frame_at(run_of(48), is_at("t0", "done"), size, is_ascii=True)
    assert len(lines) <= size[1]
    assert all(line.isascii() and len(line) <= size[0] for line in lines)
    if size[1] > 1:
        assert lines[1].split()[:4] == ["x", "2", "t0", "failed"]
        assert lines[-1].startswith(f"  and {52 - size[1]} more")


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags = []
        self.feed(text)

    def handle_starttag(self, name, attributes):
        self.tags.append((name, dict(attributes)))


def page_of(happenings, report):
    timeline = html_grid.WaveTimeline("deploy")
    for event in happenings:
        timeline(event)
    return Page(html_grid.render(report, "deploy", timeline))


def test_each_cell_of_the_grid_leads_to_its_targets_own_report():
    tags = page_of(run_of(48), run_of(48)[-1].report).tags
    cells = [found for name, found in tags if name == "a"]
    assert [cell["class"] for cell in cells] == [
        "is-rolled-back",
        *["is-failed"] * 48,
        "is-skipped",
    ]
    ids = [found["id"] for _, found in tags if "id" in found]
    assert len(set(ids)) == len(ids)
    assert {cell["href"][1:] for cell in cells} <= set(ids)


def test_junit_has_a_suite_for_each_target():
    root = ElementTree.fromstring(junit.render(run_of(1)[-1].report, "deploy"))
    counts = {suite.get("name"): (suite.get("failures"), suite.get("skipped")) for suite in root}
    assert counts == {
        "rollsure deploy app": ("1", "0"),
        "rollsure deploy app on staging": ("0", "0"),
        "rollsure deploy app on t0": ("2", "0"),
        "rollsure deploy app on eu": ("0", "1"),
    }
    assert root.get("failures") == "3"
    assert root[2].find("properties/property[@name='server']").get("value") == "https://us.test"


def test_github_gets_one_annotation_for_one_fault_and_a_row_for_each_target():
    report = run_of(48)[-1].report
    [error] = (line for line in github.of_report(report, str) if line.startswith("::error"))
    assert "Targets: t0, t1" in error
    assert markdown.of_report(report, "deploy").count("| **failed** |") == 48


def test_the_events_name_their_target_and_only_the_last_is_finished():
    lines = json.loads(json.dumps([json_events.to_json(event) for event in run_of(1)]))
    assert [line["event"] for line in lines].index("finished") == len(lines) - 1
    done = [line["result"] for line in lines if line.get("stage") == "done"]
    assert (done[-1]["name"], done[-1]["rollback"]) == ("staging", "done")
    inner = {(line["target"], line["of_target"]["event"]) for line in lines if "of_target" in line}
    assert ("t0", "diagnosed") in inner


def test_a_targets_name_stays_text_in_every_form():
    report = awkward_report()
    for line in (*summary.render(report, "deploy"), *github.of_report(report, str)):
        assert line.isprintable()
        assert "##[" not in line
    assert ElementTree.fromstring(junit.render(report, "deploy").encode()).find(".//script") is None
    assert {"script", "img"}.isdisjoint(name for name, _ in page_of([], report).tags)
    assert "\n# heading" not in markdown.of_report(report, "deploy")


@pytest.mark.parametrize("had_it", [False, True])
@with_fleet
async def test_a_rollback_is_promised_only_if_the_run_has_changed_a_target(fleet, had_it):
    await fleet.deploy(app(1))
    await fleet.deploy(app(4 if had_it else 2), waves=["staging", "eu"])
    text = "\n".join(waves_summary.render(await fleet.deploy(app(4), exits=1), "deploy"))
    assert "This version stays on staging, eu." in text
    assert f"`rollsure rollback app{' --dry-run' if had_it else ''}`" in text
