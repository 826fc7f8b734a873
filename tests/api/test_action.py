import os
import sys

import yaml

from tests.api.runner import ACTION, ROOT, STEPS, run_action


def test_no_input_is_written_into_a_script():
    assert not [name for name, step in STEPS.items() if "${{" in step["run"]]


def test_the_example_workflow_gives_only_inputs_that_exist():
    workflow = yaml.safe_load((ROOT / "examples/github/deploy.yml").read_text())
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
