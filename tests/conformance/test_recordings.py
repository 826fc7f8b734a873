"""The embedded cluster against recordings of Kubernetes 1.34."""

import dataclasses

import pytest

from tests.conformance import driver, recordings
from tests.conformance.rollouts import ROLLOUTS


def disagreements(group, name):
    real = recordings.read(group)[name]
    return recordings.disagreements(group, name, real, recordings.embedded(group, name))


@pytest.mark.parametrize(
    ("group", "name"),
    [(group, name) for group, cases in recordings.CASES.items() for name in cases],
)
def test_the_embedded_cluster_does_what_the_real_one_did(group, name):
    assert disagreements(group, name) == []


@pytest.mark.parametrize("name", ["surge-one-at-a-time", "surge-and-unavailable"])
def test_the_comparison_notices_a_surge_that_is_too_large(name, monkeypatch):
    [rollout] = [one for one in ROLLOUTS if one.name == name]
    wrong = dataclasses.replace(rollout, spec={"strategy": {"rollingUpdate": {"maxSurge": 2}}})
    monkeypatch.setitem(
        recordings.CASES["rollouts"], name, lambda *where: driver.run(*where, rollout=wrong)
    )
    found = disagreements("rollouts", name)
    assert any(line.startswith("step 1, sizes") for line in found)
