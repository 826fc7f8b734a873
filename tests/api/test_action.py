import os
import sys

import pytest
import yaml

from tests.api.runner import ACTION, ROOT, STEPS, run_action


def test_no_input_is_written_into_a_script():
    assert not [name for name, step in STEPS.items() if "${{" in step["run"]]


@pytest.mark.parametrize("name", ["deploy.yml", "chart.yml"])
def test_the_example_workflow_gives_only_inputs_that_exist(name):
    workflow = yaml.safe_load((ROOT / "examples/github" / name).read_text())
    (step,) = (one for one in workflow["jobs"]["deploy"]["steps"] if one.get("id") == "rollsure")
    assert step["with"].keys() <= ACTION["inputs"].keys()


def test_a_file_name_stays_text_and_bad_input_has_outputs(repository):
    inputs = {"files": "my app $(touch made).yaml\r\n"}
    code, outputs, log = run_action(inputs, repository, dict(os.environ), python=sys.executable)
    assert (code, outputs["verdict"], outputs["cause"]) == (2, "failed", "InvalidInput")
    assert "my app $(touch made).yaml" in log
    assert not (repository / "made").exists()


def test_the_inputs_of_a_verification_become_its_flags(repository):
    for inputs, said in (
        ({"verify": "maybe"}, "the input verify must be true or false"),
        ({"steps": "50%,25%"}, "--steps: the step 25% is no larger than 50%"),
        (
            {"probes": "service/api/\nnowhere", "smoke-test": "a\nb"},
            "the probe's URL cannot be used",
        ),
    ):
        code, _, log = run_action(inputs, repository, dict(os.environ), python=sys.executable)
        assert (code, said in log) == (2, True), log


def test_an_open_quote_in_args_is_named(repository):
    inputs = {"args": "--change-cause 'oops"}
    code, _, log = run_action(inputs, repository, dict(os.environ), python=sys.executable)
    assert (code, log) == (2, "::error::cannot read the input args: No closing quotation\n")


@pytest.mark.parametrize(
    ("inputs", "said"),
    [
        ({"files": "k8s/"}, "either the input chart, or files"),
        ({"kustomize": "overlay"}, "either the input chart, or files and kustomize"),
        ({"images": "web=web:2"}, "a chart takes no images"),
        ({"release": " \n"}, "a chart needs the input release"),
        ({"command": "delete", "release": "shop\nother"}, "the input release must be one line"),
        ({"command": "wait"}, "must be deploy, rollback or delete"),
        ({"set": "key=first-line\nhunter2"}, "must be KEY=VALUE"),
        ({"chart": ""}, "need the input chart"),
    ],
)
def test_inputs_that_do_not_fit_a_chart_are_named_and_no_value_is(tmp_path, inputs, said):
    inputs = {"chart": "./chart", "release": "shop", "set": "password=hunter2"} | inputs
    code, _, log = run_action(inputs, tmp_path, dict(os.environ), python=sys.executable)
    assert (code, log.startswith("::error::"), said in log) == (2, True, True), log
    assert "hunter2" not in log


def test_the_inputs_of_waves_become_its_flags(repository):
    for inputs, said in (
        ({"waves": "a", "rollback-waves": "yes"}, "the input rollback-waves must be true or false"),
        ({"wave-soak": "10m"}, "--wave-soak needs --wave"),
        ({"waves": "a", "max-parallel": "0"}, "--max-parallel: expected a whole number"),
        ({"waves": "eu-*\r\nus", "skip-unreachable": "true"}, "table matches 'eu-*'"),
    ):
        code, _, log = run_action(inputs, repository, dict(os.environ), python=sys.executable)
        assert (code, said in log) == (2, True), log
