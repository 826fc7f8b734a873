import html
import json
import re
import subprocess

from rollsure.core.errors import InputError
from rollsure.operations.report import Report
from rollsure.output import html_report
from rollsure.output.html_report import Timeline
from tests import programs
from tests.output.samples import AWKWARD, failed_run, progress, ref, verified_run

# The page allows no script of its own, so it is measured from a frame around it.
MEASURE = """<body><script>
function measure(frame) {
  const page = frame.contentDocument, all = (query) => [...page.querySelectorAll(query)];
  const drawn = (query) => all(query).filter((e) => e.getBoundingClientRect().height > 0).length;
  document.body.textContent = JSON.stringify({
    title: page.title, foreign: all("script, img, a, link").length,
    cause: page.querySelector("#cause").innerText,
    colour: getComputedStyle(page.querySelector("h1")).color,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    shapes: ["rect.old", "rect.new", "path.available", "rect.lost"].map(drawn),
    points: [".plots .new-side circle", ".plots .old-side rect"].map(drawn),
  });
}
</script><iframe width=380 height=800 onload="measure(this)" srcdoc="%s"></iframe>"""
QUIETLY = (
    "--headless --no-sandbox --disable-gpu --disable-quic --no-first-run --disable-sync "
    "--disable-background-networking --disable-component-update"
)


def followed(run):
    timeline = Timeline()
    for event in run:
        timeline(event)
    return timeline


def test_in_a_browser_the_page_draws_its_timeline_and_shows_evidence_as_text(tmp_path):
    run = verified_run(AWKWARD, AWKWARD)
    page = html_report.render(run[-1].report, "deploy", followed(run))
    (tmp_path / "frame.html").write_text(MEASURE % html.escape(page), encoding="utf-8-sig")
    command = [programs.require("chromium"), *QUIETLY.split(), f"--user-data-dir={tmp_path}/data"]
    command += ["--host-resolver-rules=MAP * ~NOTFOUND", "--dump-dom", f"{tmp_path}/frame.html"]
    dumped = subprocess.run(command, capture_output=True, text=True, timeout=240, check=True).stdout
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", dumped, re.S)[1]))
    assert seen["title"] == "Failed and rolled back: rollsure deploy shop"
    assert '<script>document.title="ran"</script><img src=x>' in seen["cause"]
    assert "k8s/api.yaml:7" in seen["cause"]
    assert (seen["foreign"], seen["overflow"]) == (0, 0)
    assert seen["colour"] == "rgb(207, 34, 46)"
    assert seen["shapes"] == [4, 3, 1, 1]
    assert seen["points"] == [15, 12]


def test_through_a_rollback_the_new_pods_are_still_the_failed_versions():
    steps = followed(failed_run()).steps[ref()]
    assert [(counts.old, counts.updated) for _, counts in steps] == [(3, 1), (2, 1), (3, 1), (3, 0)]


def test_of_two_hundred_workloads_the_troubled_one_is_charted_first():
    run = [*(progress(0, ref(f"app-{number}")) for number in range(199)), *failed_run()]
    page = html_report.render(run[-1].report, "deploy", followed(run))
    assert re.search('aria-label="(.*?)"', page)[1] == "Pods of Deployment/api in shop over time"
    assert "180 more workloads" in page


def test_a_run_that_never_began_has_a_page():
    page = html_report.render(Report.of_error(InputError("a.yaml:3: bad")), "deploy", Timeline())
    assert "<h1>Bad input</h1>" in page
    assert "<svg" not in page
