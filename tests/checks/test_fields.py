from tests.builders import obj
from tests.checks.support import rules, sound


def test_a_misspelt_field_is_found_and_can_be_silenced():
    assert rules(sound(livenesProbe={})) == ["unknown-field"]
    assert (
        rules(sound(livenesProbe={}, annotations={"rollsure/ignore-checks": "unknown-field"})) == []
    )


def test_a_field_that_may_be_new_or_custom_is_left_alone():
    assert rules(sound(quantumAffinity={})) == []
    assert rules(obj("example.com/v1", "Widget", "w", spec={"replica": 1})) == []
