"""Runs action.yml's steps as GitHub's runner documents it."""

import re
import subprocess
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
STEPS = {step["id"]: step for step in ACTION["runs"]["steps"]}


def run_action(inputs, workspace, environment, *, python=None):
    """The exit code, the outputs and the log. With `python`, nothing is installed."""
    assert inputs.keys() <= ACTION["inputs"].keys()
    known = {
        f"inputs.{name}": inputs.get(name, said.get("default", ""))
        for name, said in ACTION["inputs"].items()
    }
    known["steps.install.outputs.python"] = python

    def expand(text):
        return re.sub(r"\$\{\{ (\S+) }}", lambda found: known.get(found[1], ""), text)

    temporary = workspace / "runner"
    temporary.mkdir(exist_ok=True)
    script, outputs, code, log = temporary / "step.sh", temporary / "outputs", 0, ""
    for name, step in STEPS.items():
        is_due = known.get("steps.gate.outputs.reports") if "if" in step else not code
        if not is_due or (name == "install" and python):
            continue
        script.write_text(step["run"])
        outputs.write_text("")
        given = {
            "GITHUB_ACTIONS": "true",
            "GITHUB_ACTION_PATH": str(ROOT),
            "GITHUB_OUTPUT": str(outputs),
            "GITHUB_STEP_SUMMARY": str(temporary / "summary"),
            "GITHUB_WORKSPACE": str(workspace),
            "RUNNER_TEMP": str(temporary),
        }
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", script],
            cwd=workspace / expand(step.get("working-directory", ".")),
            env=environment | given | {key: expand(text) for key, text in step["env"].items()},
            capture_output=True,
            text=True,
        )
        code, log = code or done.returncode, log + done.stdout + done.stderr
        pairs = (line.split("=", 1) for line in outputs.read_text().splitlines())
        known |= {f"steps.{name}.outputs.{key}": value for key, value in pairs}
    return code, {name: expand(said["value"]) for name, said in ACTION["outputs"].items()}, log
