"""Slips in a command line."""

import pytest


@pytest.mark.parametrize(
    ("flag", "said"), [("--dry-run=server", "rollsure plan"), ("--wait", "by default")]
)
def test_another_tools_flag_gets_its_counterpart_and_no_lookalike(rollsure, flag, said):
    run = rollsure("deploy", "-f", "k8s", flag)
    assert (run.code, said in run.err, "Did you mean" in run.err) == (2, True, False)


@pytest.mark.parametrize("arguments", [(), ("a", "--release", "b")])
def test_a_rollback_needs_one_release(rollsure, arguments):
    run = rollsure("rollback", *arguments)
    assert (run.code, "Name one release" in run.err) == (2, True)
