"""`rollsure helm` takes a chart and its values from wherever Helm does."""

import json
import os
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import yaml

import rollsure as api
from tests import programs
from tests.small_charts import (
    CRD,
    SHOWS_VALUES,
    VALUE,
    config_map,
    each_helm,
    post_renderer,
    write_chart,
    write_files,
)

pytestmark = each_helm
extended = pytest.mark.extended


class Tools:
    """One version of Helm with settings of its own, and rollsure in front of it."""

    def __init__(self, lab, rollsure, kubectl, program, folder):
        self._lab, self._rollsure, self._kubectl, self.folder = lab, rollsure, kubectl, folder
        self.program = program
        self.env = {
            "HELM_BIN": str(program),
            **{f"HELM_{part}_HOME": str(folder) for part in ("CACHE", "CONFIG", "DATA")},
        }

    def helm(self, *args, inside=False):
        command = [*(self._lab.inside if inside else ()), self.program, *args]
        return self.run([*command, "-n", self._kubectl.namespace])

    def run(self, command):
        env = self._lab.environment() | self.env
        env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
        done = subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def attempt(self, *args, env=(), **options):
        return self._rollsure("helm", *args, env=self.env | dict(env), **options)

    def deploy(self, *args, **options):
        """Returns the data of the release's ConfigMap."""
        run = self.attempt("upgrade", "--install", "r", *args, **options)
        assert run.returncode == 0 and VALUE not in run.stdout + run.stderr, run
        return self.data()

    def data(self, name="r"):
        return self._kubectl.get(f"configmap/{name}")["data"]

    def values(self, name):
        return json.loads(self.helm("get", "values", name, "-o", "json"))


@pytest.fixture
def tools(lab, rollsure, kubectl, version, tmp_path):
    write_chart(tmp_path / "c", files={"values.yaml": "own: 1\n"})
    return Tools(lab, rollsure, kubectl, programs.helm(version), tmp_path)


class _Handler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture
def repository(tools, tmp_path):
    """The URL of a repository with versions 1.0.0 and 2.0.0 of the chart."""
    for number in ("1.0.0", "2.0.0"):
        tools.helm("package", "c", "--version", number, "-d", "served")
    tools.helm("repo", "index", "served")
    handler = partial(_Handler, directory=tmp_path / "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_chart_from_a_repository(tools, repository):
    tools.helm("repo", "add", "ours", repository)
    assert tools.deploy("ours/c", "--version", "1.x")["chart"] == "1.0.0"
    login = ("--username", "u", "--password", VALUE)
    # Helm 3 would prefer a folder of the chart's name.
    (tools.folder / "c").rename(tools.folder / "source")
    assert tools.deploy("c", "--repo", repository, *login)["chart"] == "2.0.0"


@extended
def test_a_packaged_chart_and_its_url(tools, repository):
    assert tools.deploy("served/c-1.0.0.tgz")["chart"] == "1.0.0"
    url = repository.replace("//", f"//u:{VALUE}@")
    assert tools.deploy(f"{url}/c-2.0.0.tgz")["chart"] == "2.0.0"
    run = tools.attempt("upgrade", "r", f"{url}/c-3.0.0.tgz")
    assert run.returncode == 2 and "404" in run.stderr and VALUE not in run.stderr


def test_a_chart_from_a_registry(tools, ns):
    registry = f"oci://127.0.0.1:5000/{ns}"
    tools.helm("package", "c", "--version", "3.0.0")
    tools.helm("push", "c-3.0.0.tgz", registry, "--plain-http", inside=True)
    assert tools.deploy(f"{registry}/c", "--plain-http", inside=True)["chart"] == "3.0.0"


@extended
def test_dependencies_are_fetched_only_if_asked(tools, repository, tmp_path):
    needs = f"dependencies: [{{name: c, version: 2.0.0, repository: '{repository}'}}]"
    write_chart(tmp_path / "parent", config_map("parent"), more=needs)
    run = tools.attempt("install", "r", "parent")
    assert run.returncode == 2 and "add --dependency-update" in run.stderr
    assert tools.deploy("parent", "--dependency-update")["chart"] == "2.0.0"


def test_every_form_of_value_gives_what_helm_gives(tools, tmp_path):
    files = {"a.yaml": f"a: {VALUE}\nb: 1\nbig: 12345678901\n", "b.yaml": "b: 2\n", "text": "é\n"}
    write_files(tmp_path, files)
    forms = [
        *("--set-string", "s=007", "--set", "s=1,l={x,y},m.n[1]=z,own=null,e=a\\,b"),
        *("--set-json", 'j={"k":[1.5,null]}', "--set-file", "t=text", "--set-literal", "r=a,b=\\"),
    ]
    tools.helm("install", "theirs", "c", "-f", "a.yaml,b.yaml", *forms)
    data = tools.deploy("c", "-f", "a.yaml", "-f", "-", *forms, stdin=files["b.yaml"])
    assert data == tools.data("theirs")
    assert tools.values("r") == tools.values("theirs")


@extended
def test_last_values_are_reused_as_by_helm(tools, tmp_path):
    steps = [
        ["--set", "a=1"],
        [],
        ["--reuse-values", "--set", "b=2"],
        ["--reset-then-reuse-values", "--set", "c=3"],
        ["--set", "d=4"],
        ["--reset-values"],
    ]
    for number, flags in enumerate(steps):
        write_files(tmp_path, {"c/values.yaml": f"own: {number}\n"})
        tools.helm("upgrade", "--install", "theirs", "c", *flags)
        assert tools.deploy("c", *flags) == tools.data("theirs"), flags
        assert tools.values("r") == tools.values("theirs"), flags


def test_a_post_renderer(tools, version, tmp_path):
    flag = ["--post-renderer", post_renderer(tmp_path / "plugins", version, 'sed "$1"')]
    assert tools.deploy("c", *flag, "--post-renderer-args", "s/1.0.0/edited/")["chart"] == "edited"
    run = tools.attempt("upgrade", "r", "c", *flag, "--post-renderer-args", "d")
    assert run.returncode == 2 and "post-render" in run.stderr
    assert tools.data()["chart"] == "edited"


@extended
def test_a_signed_chart(tools, tmp_path):
    (tmp_path / "keys").mkdir(mode=0o700)
    gpg = [programs.require("gpg"), "--homedir", "keys", "--batch", "--passphrase", ""]
    try:
        tools.run([*gpg, "--quick-generate-key", "signer", "rsa2048"])
        tools.run([*gpg, "--output", "secret.gpg", "--export-secret-keys"])
        tools.run([*gpg, "--output", "public.gpg", "--export"])
    finally:
        tools.run(["gpgconf", "--homedir", "keys", "--kill", "gpg-agent"])
    tools.helm("package", "c", "--sign", "--key", "signer", "--keyring", "secret.gpg")
    signed = ("c-1.0.0.tgz", "--verify-chart", "--keyring", "public.gpg")
    assert tools.deploy(*signed)["chart"] == "1.0.0"
    write_files(tmp_path, {"c/values.yaml": "own: 2\n"})
    tools.helm("package", "c")
    run = tools.attempt("upgrade", "r", *signed)
    assert run.returncode == 2 and "sum does not match" in run.stderr


def test_as_a_plugin_with_a_context_and_a_pipe(tools, lab, ns, tmp_path):
    config = yaml.safe_load(lab.kubeconfig.read_text())
    context = {"name": "ours", "context": config["contexts"][0]["context"] | {"namespace": ns}}
    config |= {"contexts": [context], "current-context": ""}
    write_files(tmp_path, {"config": json.dumps(config)})
    write_files(
        tmp_path, {"copy/plugin.yaml": (Path(__file__).parents[2] / "plugin.yaml").read_text()}
    )
    tools.helm("plugin", "install", "./copy")
    line = '"$0" rollsure upgrade -i r c --kubeconfig config --kube-context ours -f <(echo "a: b")'
    tools.run(["bash", "-c", line, tools.program])
    assert json.loads(tools.data()["values"]) == {"a": "b", "own": 1}


def test_a_dry_run_writes_its_reports_and_nothing_else(tools, kubectl, tmp_path):
    flags = ("--dry-run=server", "--report", "r.json", "--junit", "r.xml", "--events", "-")
    run = tools.attempt("install", "r", "c", *flags)
    assert run.returncode == 0 and "ConfigMap/r" in run.stderr
    assert [json.loads(line) for line in run.stdout.splitlines()]
    report = json.loads((tmp_path / "r.json").read_text())
    assert (report["dry_run"], report["verdict"], report["release"]) == (True, "unknown", "r")
    assert "Dry run" in (tmp_path / "r.xml").read_text()
    assert not kubectl.items("secrets") and not kubectl.items("leases")


def test_a_chart_in_python(tools, lab, ns, kubectl, tmp_path, monkeypatch):
    for name, value in tools.env.items():
        monkeypatch.setenv(name, value)
    common = {"release": "r", "namespace": ns, "kubeconfig": lab.kubeconfig}
    first, second = (api.Chart(tmp_path / "c", values={"a": n}) for n in (1, 2))
    report = api.deploy(first, **common)
    assert (report.ok, report.number, report.chart) == (True, 1, "c-1.0.0")
    assert [edit.action for edit in api.plan(second, **common).edits] == ["configured"]
    assert tools.values("r") == {"a": 1}
    assert api.delete(first, **common).ok
    assert not kubectl.items("secrets") and not kubectl.get("configmap/r")


_SCHEMA = {"values.schema.json": '{"properties": {"p": {"type": "integer"}}}'}
# Each has the arguments, the template, more files, and what the error says.
BAD = {
    "template": ("r c", "{{ fail .Values.p }}", {}, "c/templates/t.yaml:1:3"),
    "schema": ("r c", SHOWS_VALUES, _SCHEMA, "specifications of the schema"),
    "yaml": ("r c", "a: {{ .Values.p }}: b", {}, "YAML parse error on c/templates/t.yaml"),
    "object": ("r c", config_map("a", "data: {a: 1}"), {}, "data.a must be a string"),
    "kind": ("r c", "{apiVersion: no.test/v1, kind: No1, metadata: {name: a}}", {}, "not serve"),
    "no chart": ("r ./gone", "", {}, '"./gone" not found'),
    "name": ("R_1 c", SHOWS_VALUES, {}, "R_1"),
    "long name": (f"{'r' * 54} c", SHOWS_VALUES, {}, "cannot name a release"),
}


@pytest.mark.parametrize(
    "case", [name if name == "template" else pytest.param(name, marks=extended) for name in BAD]
)
def test_bad_input_leaves_nothing(tools, lab, ns, tmp_path, case):
    arguments, template, files, expected = BAD[case]
    write_chart(
        tmp_path / "c", template, {"crds/a.yaml": CRD.replace("GROUP", f"{ns}.test")} | files
    )
    flags = ("-n", f"{ns}-new", "--create-namespace", "--set", f"p={VALUE}", "-o", "json")
    run = tools.attempt("install", *arguments.split(), *flags)
    crd = f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/things.{ns}.test"
    left = [path for path in (crd, f"/api/v1/namespaces/{ns}-new") if lab.request("DELETE", path)]
    assert (run.returncode, left) == (2, [])
    assert expected in run.report["cause"]["summary"]
    assert VALUE not in run.stdout + run.stderr
