import json
from xml.etree import ElementTree

from tests.builders import sh, workload
from tests.output import schema

LOGS = r"printf '::error::forged\n\033[2J<script>x</script> ##[error]y\n'; exit 3"


def test_a_real_crash_reaches_every_report_with_its_log_as_text(rollsure, tmp_path):
    (tmp_path / "rollsure.toml").write_text('[patience]\nCrashLoop = "4s"\n')
    rollsure.write(workload(spec={"replicas": 1}, command=sh(LOGS)), name="app.yaml")
    github = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(tmp_path / "summary")}
    reports = ("--report", "r.html", "--junit", "r.xml", "--events", "r.jsonl")
    run = rollsure("deploy", "-f", "app.yaml", "-o", "json", *reports, env=github)

    assert (run.returncode, run.report["cause"]["code"]) == (1, "CrashLoop")
    schema.validate(run.report)
    commands = [line for line in run.stderr.splitlines() if line.lstrip().startswith("::")]
    assert commands[0].startswith("::error file=app.yaml,line=")
    assert "forged" in commands[0]
    assert all("title=" in line for line in commands)
    assert not any(bad in run.stdout + run.stderr for bad in ("\x1b", "##["))
    assert "forged" in (tmp_path / "summary").read_text()
    assert "<script>x</script>" in ElementTree.parse(tmp_path / "r.xml").find(".//failure").text
    page = (tmp_path / "r.html").read_text()
    assert "&lt;script&gt;x" in page
    assert "Pods of Deployment/app over time" in page
    last = (tmp_path / "r.jsonl").read_text().splitlines()[-1]
    assert json.loads(last)["report"] == run.report
