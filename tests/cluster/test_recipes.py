"""The recipes in examples/, and the GitHub action, on the real cluster."""

import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from tests.api.runner import ROOT, run_action
from tests.builders import workload

EXAMPLES = ROOT / "examples"
GOOD, MISSING = "registry.test/app:1", "registry.test/app:9"


@pytest.fixture
def environment(lab, tmp_path):
    (tmp_path / "rollsure.toml").write_text('soak = "0s"')
    found = lab.environment()
    return found | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{found['PATH']}"}


@pytest.fixture
def shell(environment, tmp_path):
    def run(*command, **variables):
        options = {"cwd": tmp_path, "env": environment | variables, "text": True}
        return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)

    return run


def image(kubectl, name="web"):
    return kubectl.get(f"deploy/{name}")["spec"]["template"]["spec"]["containers"][0]["image"]


def test_the_github_action_gives_the_verdict_and_the_cause(rollsure, environment, ns, tmp_path):
    def deploy(replicas, **more):
        rollsure.write(workload(spec={"replicas": replicas}), name="my k8s/app.yaml")
        inputs = {"files": "my k8s\n", "namespace": ns, "release": "shop", **more}
        return run_action(inputs, tmp_path, environment, python=sys.executable)

    code, outputs, log = deploy(0, args="--prune --change-cause 'a $b'", timeout="5m")
    assert (code, outputs["verdict"], outputs["cause"]) == (0, "ready", ""), log
    code, outputs, log = deploy(1, images=f"app={MISSING}")
    assert (code, outputs["verdict"], outputs["cause"]) == (1, "failed", "ImageNotFound"), log
    assert outputs["rollback"] == "done"
    assert "::error file=my k8s/app.yaml" in log
    assert "ImageNotFound" in Path(outputs["reports"], "report.html").read_text()


def test_the_gitlab_job_deploys_and_leaves_its_artifacts(rollsure, shell, ns, kubectl, tmp_path):
    job = yaml.safe_load((EXAMPLES / "gitlab/gitlab-ci.yml").read_text())["deploy"]
    app = workload(name="web", spec={"replicas": 0})
    app["spec"]["template"]["spec"]["containers"][0]["name"] = "web"
    rollsure.write(app, name="k8s/web.yaml")
    done = shell("bash", "-ec", "\n".join(job["script"]), NAMESPACE=ns, IMAGE=GOOD)
    assert (done.returncode, image(kubectl)) == (0, GOOD), done.stdout
    assert all((tmp_path / path).stat().st_size for path in job["artifacts"]["paths"])
    cases = ElementTree.parse(tmp_path / job["artifacts"]["reports"]["junit"])
    assert len(cases.findall(".//testcase")) == 2


@pytest.mark.lengthy
def test_helm_keeps_a_release_until_rollsure_adopts_it(shell, ns, kubectl):
    gate, deploy, chart = (EXAMPLES / "helm" / name for name in ("gate.sh", "deploy.sh", "chart"))
    assert (done := shell(gate, "web", chart, ns)).returncode == 0, done.stdout
    done = shell(gate, "web", chart, ns, "--set", f"image={MISSING}")
    assert (done.returncode, image(kubectl)) == (1, GOOD), done.stdout
    assert "ImageNotFound" in done.stdout

    assert shell(deploy, "web", chart, ns).returncode == 5
    uid = kubectl.get("deploy/web")["metadata"]["uid"]
    steps = (ROOT / "docs/moving.md").read_text().split("```sh\n# Helm\n")[1].partition("```")[0]
    steps = steps.replace("-n shop", f"-n {ns}").replace("./chart", str(chart))
    assert (done := shell("bash", "-eo", "pipefail", "-c", steps)).returncode == 0, done.stdout
    assert (done := shell(deploy, "web", chart, ns)).returncode == 0, done.stdout
    assert shell("helm", "list", "-qn", ns).stdout == ""
    assert kubectl.get("deploy/web")["metadata"]["uid"] == uid


def test_a_kustomize_overlay_is_deployed(rollsure, kubectl):
    overlay = EXAMPLES / "kustomize/production"
    run = rollsure("deploy", "-k", overlay, "--release", "shop", "--prune", "--soak", "0s")
    assert (run.returncode, image(kubectl)) == (0, "registry.test/app:2"), run
    assert {"LOG_LEVEL": "info"} in [item["data"] for item in kubectl.items("configmaps")]


@pytest.mark.lengthy
def test_the_pulumi_program_fails_with_the_cause(shell, ns, kubectl):
    def pulumi(action, wanted):
        config = json.dumps({"web:namespace": ns, "web:image": wanted})
        engine = Path(__file__).with_name("pulumi_engine.py")
        return shell(sys.executable, engine, EXAMPLES / "pulumi/__main__.py", action, config)

    assert (done := pulumi("preview", MISSING)).returncode == 0, done.stdout
    assert (done := pulumi("up", MISSING)).returncode == 1, done.stdout
    assert "ImageNotFound" in done.stdout
    assert (done := pulumi("up", GOOD)).returncode == 0, done.stdout
    assert kubectl.get("deploy/web-1a2b")["status"]["availableReplicas"] == 1
