import pytest

from tests.builders import obj
from tests.checks.support import only, rules, sound


def test_a_misspelt_field_is_found_and_can_be_silenced():
    assert rules(sound(livenesProbe={})) == ["unknown-field"]
    assert (
        rules(sound(livenesProbe={}, annotations={"rollsure/ignore-checks": "unknown-field"})) == []
    )


def test_a_field_that_may_be_new_or_custom_is_left_alone():
    assert rules(sound(quantumAffinity={})) == []
    assert rules(obj("example.com/v1", "Widget", "w", spec={"replica": 1})) == []


@pytest.mark.parametrize(
    ("manifest", "home"),
    [
        (sound(pod={"readinessProbe": {}}), "spec.template.spec.containers."),
        (sound(pod={"minReadySeconds": 5}), "spec."),
        (sound(preStop={}), "spec.template.spec.containers.lifecycle."),
        (sound(terminationGracePeriodSeconds=5), "spec.template.spec."),
    ],
)
def test_a_field_at_the_wrong_level_is_told_its_place(manifest, home):
    assert only("unknown-field", manifest).fix == f"It belongs under {home}"


@pytest.mark.parametrize(
    "strategy", [{"type": "Rolling"}, {"type": "Recreate", "rollingUpdate": {"maxSurge": 1}}]
)
def test_a_strategy_that_the_server_refuses_is_an_error(strategy):
    assert "invalid-strategy" in rules(sound(spec={"strategy": strategy}))
