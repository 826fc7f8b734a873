"""`rollsure.Chart` where there is no cluster."""

import pytest

import rollsure
from rollsure import Chart
from rollsure.core.errors import InputError
from tests import programs
from tests.small_charts import VALUE, config_map, each_helm, write_chart

DEPLOYMENT = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}}
spec:
  selector: {matchLabels: {app: a}}
  template:
    metadata: {labels: {app: a}}
    spec: {containers: [{name: app, image: "app:{{ .Values.tag }}"}]}
"""


@pytest.fixture
def chart(version, repository, monkeypatch):
    monkeypatch.setenv("HELM_BIN", str(programs.helm(version)))
    folder = write_chart(repository / "c", DEPLOYMENT, {"templates/map.yaml": config_map()})
    return lambda tag: Chart(folder, values={"tag": tag})


@each_helm
def test_a_finding_names_the_template(chart):
    findings = rollsure.check(chart("latest")).findings
    assert {(item.file, item.line) for item in findings} == {("c/templates/t.yaml", 0)}


@each_helm
def test_two_charts_are_planned_and_rehearsed(chart):
    plan = rollsure.plan(chart(2), old=chart(1), release="shop")
    assert {edit.ref.name: edit.action for edit in plan.edits}["shop"] == "configured"
    result = rollsure.rehearse(chart(1), chart(9), assume={"app:9": "missing"}, release="shop")
    assert (result.report.cause.code, result.exit_code) == ("ImageNotFound", 1)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"values": 5}, "values must be a dict or a file's path"),
        ({"values": [["a"]]}, "values must be a dict or a file's path"),
        ({"version": 1.2}, "must be strings"),
        ({"labels": ["a=b"]}, "labels must be a dict"),
        ({"labels": {"a": 1}}, "labels must be a dict"),
        ({"labels": {"a.test/b": "feature/x"}}, "Kubernetes does not allow"),
        ({"flags": ["--set", 1]}, "flags must be a list of strings"),
        ({"flags": ["--set"]}, "--set needs a value"),
        ({"flags": ["--atomic"]}, "--atomic is not one of Helm's flags for rendering"),
        ({"flags": [f"--password {VALUE}"]}, "a word among the chart's flags"),
        ({"flags": [f"a={VALUE}"]}, "a word among the chart's flags"),
        ({"command": "template"}, "command must be one of"),
        ({"history_max": -1}, "history_max must be"),
    ],
)
def test_a_bad_argument_is_refused_at_once(options, expected):
    with pytest.raises(InputError, match=expected) as raised:
        Chart("c", **options)
    assert VALUE not in raised.value.summary + raised.value.fix


def test_its_repr_shows_no_value():
    chart = Chart("c", values={"a": VALUE}, flags=["--set", f"a={VALUE}"], repo=f"http://{VALUE}@r")
    assert VALUE not in repr(chart)
