import json
import os
import signal
from pathlib import Path
from xml.etree import ElementTree

import pytest

from rollsure.embedded.cluster import EmbeddedCluster
from tests.output import schema

EVERY = ("--report", "r.html", "--report", "r.json", "--junit", "r.xml", "--events", "r.log")


def written():
    """The JSON report, once the other files are seen to agree with it."""
    report = json.loads(Path("r.json").read_text())
    schema.validate(report)
    events = [json.loads(line) for line in Path("r.log").read_text().splitlines()]
    assert [event["report"] for event in events if event["event"] == "finished"] == [report]
    suites = ElementTree.parse("r.xml").getroot()
    is_green = suites.get("failures") == suites.get("errors") == "0"
    assert is_green == (report["verdict"] == "ready")
    assert (report["cause"] or {"code": "Ready"})["code"] in Path("r.html").read_text()
    return report


@pytest.fixture
def in_github(monkeypatch, repository):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(repository))
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(repository / "summary"))
    (repository / "summary").write_text("earlier")
    return repository / "summary"


@pytest.mark.parametrize(("tag", "code", "verdict"), [(1, 0, "ready"), (9, 1, "failed")])
def test_every_report_is_written_whatever_the_verdict(rollsure, manifest, tag, code, verdict):
    run = rollsure("deploy", "-f", manifest(tag), "-o", "json", *EVERY)
    assert (run.code, written()["verdict"]) == (code, verdict)
    assert json.loads(run.out) == written()


@pytest.mark.parametrize("mistake", [("-f", "gone.yaml"), ("--timeout", "soon")])
def test_bad_input_replaces_an_earlier_runs_reports(rollsure, manifest, mistake):
    rollsure("deploy", "-f", manifest(), *EVERY)
    assert rollsure("deploy", *mistake, "-f", manifest(), *EVERY).code == 2
    assert written()["cause"]["code"] == "InvalidInput"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_its_reports(rollsure, manifest, monkeypatch, number):
    apply = EmbeddedCluster.apply

    async def interrupted(*args, **options):
        os.kill(os.getpid(), number)
        return await apply(*args, **options)

    monkeypatch.setattr(EmbeddedCluster, "apply", interrupted)
    assert rollsure("deploy", "-f", manifest(8), *EVERY).code == 128 + number
    assert written()["cause"]["code"] == "Interrupted"


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (("--report", "gone/r.html"), "cannot write gone/r.html: no such file"),
        (("--junit", ".git"), "is a directory"),
        (("--events", "app.yaml/x"), "not a directory"),
        (("--report", "r.pdf"), "ends in .html"),
        (("--junit", "app.yaml"), "would overwrite the manifest"),
        (("--junit", "r", "--events", "r"), "named for two reports"),
        (("--events", "-", "-o", "json"), "takes standard output"),
    ],
)
def test_a_report_that_cannot_be_written_stops_all_else(rollsure, manifest, flags, said):
    run = rollsure("deploy", "-f", manifest(), *flags)
    assert run.code == 2
    assert said in run.err
    assert not rollsure.opened
    assert "Deployment" in Path("app.yaml").read_text()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("flag", ["--junit", "--events"])
def test_a_full_disk_does_not_change_the_verdict(rollsure, manifest, flag):
    run = rollsure("deploy", "-f", manifest(), flag, "/dev/full")
    assert run.code == 0
    assert run.err.count("warning: cannot write /dev/full: no space left") == 1


def test_asking_for_help_leaves_a_report_alone(rollsure):
    Path("r.html").write_text("earlier")
    assert "Examples:" in rollsure("deploy", "--report", "r.html", "--help").out
    assert Path("r.html").read_text() == "earlier"


def test_events_on_standard_output_have_it_to_themselves(rollsure, manifest):
    run = rollsure("deploy", "-f", manifest(9), "--events", "-")
    names = [json.loads(line)["event"] for line in run.out.splitlines()]
    assert {"phase", "written", "progress", "diagnosed"} < set(names)
    assert names[-1] == "finished"
    assert "FAILED" in run.err


def test_github_is_told_the_line_from_the_repositorys_root(
    rollsure, manifest, in_github, monkeypatch
):
    manifest(9, "k8s/app.yaml")
    monkeypatch.chdir("k8s")
    run = rollsure("deploy", "-f", "app.yaml", "-o", "json")
    line = json.loads(run.out)["cause"]["line"]
    assert f"\n::error file=k8s/app.yaml,line={line},title=ImageNotFound::" in run.err
    assert in_github.read_text().startswith("earlier\n### `rollsure deploy app`: Failed")


def test_github_is_told_of_a_manifest_that_cannot_be_read(rollsure, in_github):
    Path("bad.yaml").write_text("kind: Pod\n\tname: x\n")
    assert "\n::error file=bad.yaml,line=2," in rollsure("deploy", "-f", "bad.yaml").err
    assert "Bad input" in in_github.read_text()


def test_github_is_told_of_the_findings_of_check(rollsure, manifest, in_github):
    run = rollsure("check", "-f", manifest("latest"), "-o", "json")
    found = json.loads(run.out)["findings"][0]
    assert f"file=app.yaml,line={found['line']},title={found['rule']}::" in run.err
    assert found["rule"] in in_github.read_text()


def test_elsewhere_there_are_no_workflow_commands(rollsure, manifest):
    run = rollsure("deploy", "-f", manifest(9))
    assert "ImageNotFound" in run.out
    assert "::" not in run.out + run.err
