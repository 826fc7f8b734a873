"""The GitHub action's inputs for waves, and its output for each target."""

import json
import sys
from pathlib import Path

import pytest

from tests.api.runner import run_action
from tests.cluster.survival import app


@pytest.mark.extended
def test_the_action_takes_waves_and_gives_each_targets_result(
    fleet, rollsure, lab, proxy, tmp_path, staging, eu_1, eu_2, us
):
    rollsure.write(app(replicas=0), name="k8s/app.yaml")
    fleet.give(us, app(9))
    fleet.connect(eu_2, proxy.kubeconfig())
    inputs = {
        "files": "k8s",
        "waves": "staging\neu-1, eu-2\nus\n",
        "wave-soak": "1s",
        "max-parallel": "1",
        "max-failures": "0",
        "rollback-waves": "true",
        "skip-unreachable": "true",
        "args": "--soak 0s",
    }
    environment = lab.environment() | {"KUBECONFIG": str(fleet.kubeconfig)}
    with proxy.refusing():
        code, outputs, log = run_action(inputs, tmp_path, environment, python=sys.executable)

    overall = [outputs[name] for name in ("verdict", "cause", "rollback")]
    assert (code, overall) == (1, ["failed", "ImageNotFound", "done"]), log
    assert json.loads(outputs["targets"]) == {
        "staging": {"wave": 1, "verdict": "ready", "rollback": "done", "cause": ""},
        "eu-1": {"wave": 2, "verdict": "ready", "rollback": "done", "cause": ""},
        "eu-2": {"wave": 2, "verdict": "skipped", "rollback": "none", "cause": "Unreachable"},
        "us": {"wave": 3, "verdict": "failed", "rollback": "done", "cause": "ImageNotFound"},
    }
    assert set(fleet.tags().values()) == {None}
    assert "wave 1 must stay ready for 1s" in log
    assert log.count("::error") == 1, log
    for page in (tmp_path / "runner/summary", Path(outputs["reports"], "report.html")):
        assert all(target.name in page.read_text() for target in fleet.targets)
