"""A verification in each form of output."""

import math
import re
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from rollsure.diagnosis.traffic import ProbeReport, Sample
from rollsure.operations import events
from rollsure.operations.report import Report
from rollsure.output import comparison, html_report, json_events, junit, markdown, run_summary
from rollsure.output.live_comparison import plots
from rollsure.output.log import Log
from tests.output.samples import AWKWARD, progress, ref, signal, step, verified, verified_run
from tests.output.test_live import drawn

REPORT, AWKWARD_REPORT = verified_run()[-1].report, verified_run(AWKWARD, AWKWARD)[-1].report
RISING = signal("errors", [0, 0.1, None, 0.3], [0, 0, 0.05, 0])


def passed(*workloads, **others):
    return Report(verdict="ready", exit_code=0, verification=workloads, **others)


def page(report):
    return html_report.render(report, "deploy", html_report.Timeline())


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (0.2, "share", "20%"),
        (0.00004, "share", "0.004%"),
        (0.0231, "seconds", "23.1 ms"),
        (1.5, "seconds", "1.5 s"),
        (0.00123, "per-request", "0.0012/req"),
        (12345.6, "per-second", "12346/s"),
        (2**26, "bytes", "64 MiB"),
        (-3e20, "number", "-3e+20"),
    ],
)
def test_a_figure_is_shown_in_its_unit(value, unit, text):
    assert comparison.figure(value, unit) == text


def test_the_log_has_a_line_now_and_then_and_both_sides_at_the_end():
    log, workload = Log(), verified(step(RISING, seconds=60))
    lines = [line for at in range(0, 60, 5) for line in log(events.Compared(at, workload, 120))]
    assert len(lines) == 3
    assert lines[1].endswith(
        "Deployment/api: canary of 2 pods: errors 13.3% new, 1.25% old; at most 1m40s left"
    )
    heading, _, row = log(events.Compared(60, workload, is_final=True))
    assert heading.endswith("Deployment/api: canary of 2 pods: no worse after 1m")
    assert row.split()[1:] == ["errors", "13.3%", "of", "600", "1.25%", "of", "1600", "no", "worse"]


def test_a_rollout_with_no_data_leaves_the_canarys_result():
    (line,) = Log()(events.Compared(9, verified(step(RISING), step(name="rollout")), is_final=True))
    assert line.endswith("rollout of 2 pods: no data after 20s; the earlier result stands")


def test_the_log_of_many_workloads_stays_short_and_keeps_the_worse_one():
    log, worse = Log(), verified(step(replace(RISING, result=RISING.result.WORSE)))
    fine = [verified(step(RISING), which=ref(f"app-{number}")) for number in range(200)]
    run = [events.Compared(5, one, is_final=end) for end in (False, True) for one in (*fine, worse)]
    lines = [line for event in run for line in log(event)]
    assert len(lines) < 80
    assert "Deployment/api: canary of 2 pods: worse" in lines[-3]


def test_the_live_view_has_the_step_the_countdown_and_both_plots():
    watched = events.Compared(60, verified(step(RISING)), due=120, warming=1)
    *_, heading, header, row = (line.plain for line in drawn([watched], (79, 20)))
    assert heading == "Deployment/api  step 1: canary of 2 pods  ━━━━━───── at most 1m left"
    assert header.split() == ["new", "1", "warming", "up", "old", "4", "pods"]
    assert re.fullmatch(r" +errors +13.3% ▁▁▁▃▃▃   ▇▇▇ +1.25% ▁▁▁▁▁▁▂▂▂▁▁▁", row)


def test_a_long_timeline_is_plotted_whole():
    late = signal("errors", [0] * 90 + [1] * 10, [0] * 100)
    assert plots(late, range(5, 505, 5), 10) == ("▁" * 9 + "▇", "▁" * 10)


def test_the_rows_line_up_in_time_and_leave_out_the_warm_up():
    errors = signal("errors", [None, 1, 1], [0, 0, 0])
    logs = signal("error-logs", [1], [0], source="logs", began=10)
    *_, first, second = drawn([events.Compared(15, verified(step(errors, logs)))])
    assert first.plain.split()[2:] == ["▇" * 6, "0%", "▁" * 6]
    assert second.plain.index("▇") == first.plain.index("▇") + 3


def test_a_probe_is_named_by_its_path_unless_another_has_it_too():
    sources = ("service/a/cart", "service/a/x", "http://b:80/x", "logs", "metrics")
    rows = comparison.signal_rows(step(*(replace(RISING, source=one) for one in sources)))
    assert [row[0] for row in rows] == [
        "errors",
        "errors (http://b:80/x)",
        "errors (logs)",
        "errors (probe /cart)",
        "errors (service/a/x)",
    ]


@pytest.mark.parametrize("size", [(1, 1), (20, 5), (50, 8), (79, 16), (200, 60)])
@pytest.mark.parametrize("is_ascii", [False, True])
def test_the_live_view_fits_any_window(size, is_ascii):
    many = [verified(step(RISING), which=ref(f"app-{number}")) for number in range(30)]
    run = [progress(1, one.ref) for one in many]
    run += [events.Compared(5, one, 120) for one in many]
    run.append(verified_run("[bold]\x1b[2J" * 9)[-2])
    lines = drawn(run, size, is_ascii=is_ascii)
    assert 0 < len(lines) <= size[1]
    assert all(line.cell_len <= size[0] and line.plain.isprintable() for line in lines)
    text = "\n".join(line.plain for line in lines)
    assert text.isascii() or not is_ascii
    if size[0] >= 79:
        assert all(part in text for part in ("worse", "[bold]", "more being compared"))


def test_a_rollback_takes_the_plots_off_the_live_view():
    assert drawn([verified_run()[-2], events.Phase(46, "rollback", "")]) == []


def test_the_summary_gives_each_result_and_its_reason():
    earlier = verified(step(RISING, compared_with="before"), note="It had no canary.")
    probes = tuple(
        ProbeReport.of(f"service/{name}/", [Sample(1, 0.1, "")], [], []) for name in "ab"
    )
    lines = run_summary.render(passed(earlier, REPORT.verification[0], probes=probes), "deploy")
    assert [line[12:] for line in lines[1:6]] == [
        "Deployment/web: no data",
        "  no pod served a request",
        "Deployment/api: no worse in errors",
        "  It had no canary.",
        "  It was compared with the old pods' figures from before the first write.",
    ]
    assert re.findall(r"service/(\w)/", "\n".join(lines)) == ["a", "b"]


def test_the_page_plots_each_signal_through_its_steps():
    figures = re.findall("<figure>.*?</figure>", page(passed(*REPORT.verification)))
    errors, _, query = map(ElementTree.fromstring, figures)
    assert "".join(errors.find("figcaption").itertext()).startswith("errors: worse")
    assert {"canary of 1 pod", "canary of 2 pods"} <= {text.text for text in errors.iter("text")}
    # The interval with no figure breaks the second step's line in two.
    assert len(errors.findall(".//g[@class='new-side']/path")) == 3
    assert not query.findall(".//g[@class='old-side']/path")


@pytest.mark.parametrize(
    "values", [[0, 0], [-5, -1], [1e-30, 0], [1.7e308, -1.7e308], [math.inf, 1], [None, None]]
)
def test_any_answer_to_a_query_can_be_plotted(values):
    one = signal("queue", values, [None, 0], unit="number")
    assert [len(plot) for plot in plots(one, [5, 10], 2)] == [2, 2]
    svg = re.search("<svg viewBox.*?</svg>", page(passed(verified(step(one, seconds=0)))))[0]
    heights = [float(found) for found in re.findall(r' c?y="([^"]*)"', svg)]
    assert all(0 <= height <= 170 for height in heights)


def test_junit_has_a_case_for_each_verification():
    (suite,) = ElementTree.fromstring(junit.render(AWKWARD_REPORT, "deploy").encode())
    unseen, worse = (case for case in suite if case.get("name").endswith(" verification"))
    assert [part.tag for part in unseen] == ["skipped", "system-out"]
    assert worse.find("failure").get("message") == "worse in errors, at the canary of 2 pods"
    assert "<script>" in worse.find("failure").text


def test_a_querys_name_stays_text_in_markdown_and_html():
    text = markdown.of_report(AWKWARD_REPORT, "deploy")
    assert "| `errors` | 20% of 600 | 0.25% of 1600 | **worse** |" in text
    assert "| `latency` | 22.5 ms | 22.5 ms | undecided |" in text
    tokens = MarkdownIt("commonmark").enable("table").parse(text)
    leaves = [leaf for token in tokens for leaf in token.children or [token]]
    assert {leaf.type for leaf in leaves if "script" in leaf.content} == {"fence", "code_inline"}
    assert sum(token.type == "td_open" for token in tokens) == 12 + 15
    assert "<script" not in page(AWKWARD_REPORT)


def test_an_event_has_only_the_newest_point_of_the_last_step():
    line = json_events.to_json(verified_run()[-2])
    assert (line["object"]["name"], line["number"], line["step"]["result"]) == ("api", 2, "worse")
    assert line["step"]["signals"][1]["timeline"] == [{"at": 45, "new": 0.3, "old": 0}]
