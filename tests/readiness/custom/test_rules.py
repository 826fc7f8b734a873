import pytest

from rollsure.core.errors import InputError
from rollsure.readiness.assess import assess_custom
from rollsure.readiness.custom.rules import KindRule
from tests.readiness.custom.states import resource

NAMED = {"group": "example.com", "kind": "Widget"}
PHASE = "jsonpath={.status.phase}"


def state_of(obj, *tables):
    return assess_custom(obj, rules=[KindRule.from_table(NAMED | table) for table in tables]).state


@pytest.mark.parametrize(
    ("status", "conditions", "expected"),
    [
        ("phase: Purple", "Synced Degraded Stalled", "ready"),
        ("phase: Purple", "", "progressing"),
        ("phase: Purple", "Synced Moving", "progressing"),
        ("phase: Ready", "Synced", "progressing"),
        ("", "", "progressing"),
        ("phase: Gone", "", "failed"),
        ("{phase: Purple, shards: [{up: true}, {up: false}]}", "Synced", "failed"),
        ("{phase: Gone, observedGeneration: 1}", "", "progressing"),
        ("{phase: Purple, observedGeneration: 1}", "Synced", "progressing"),
        ("phase: Asleep", "", "suspended"),
    ],
)
def test_a_rule_with_ready_replaces_the_generic_rule(status, conditions, expected):
    table = {
        "ready": [f"{PHASE}=Purple", "condition=Synced"],
        "progressing": "condition=Moving",
        "failed": [f"{PHASE}=Gone", "jsonpath={.status.shards[*].up}=false"],
        "suspended": f"{PHASE}=Asleep",
    }
    assert state_of(resource("Widget", status, conditions=conditions), table) == expected


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [("Purple", "ready"), ("Ready", "progressing"), ("Purple Degraded", "progressing")],
)
def test_a_rule_without_ready_adds_to_the_generic_rule(conditions, expected):
    obj = resource("Widget", conditions=conditions)
    assert state_of(obj, {"requires": "condition=Purple"}) == expected


def test_ready_true_waits_for_nothing():
    assert state_of(resource("Widget", "observedGeneration: 0"), {"ready": True}) == "ready"


@pytest.mark.parametrize(
    ("scope", "expected"),
    [
        ({"group": "*.com", "kind": "*"}, "ready"),
        ({"kind": "widget"}, "ready"),
        ({"when": "jsonpath={.spec.mode}=static"}, "ready"),
        ({"when": "jsonpath={.spec.mode}=live"}, "unknown"),
        ({"group": "example.org"}, "unknown"),
        ({"kind": "Gadget"}, "unknown"),
    ],
)
def test_a_rule_covers_only_what_it_names(scope, expected):
    assert state_of(resource("Widget", spec="mode: static"), scope | {"ready": True}) == expected


def test_the_first_rule_with_ready_has_the_last_word():
    obj = resource("Backup.postgresql.cnpg.io", "phase: failed")
    names = {"group": "postgresql.cnpg.io", "kind": "Backup"}
    assert state_of(obj, names | {"suspended": "condition=Paused"}) == "failed"
    assert state_of(obj, names | {"ready": True}, names | {"failed": PHASE}) == "ready"


def test_an_unmet_rule_reports_the_test_and_the_objects_own_words():
    rule = KindRule.from_table(NAMED | {"ready": f"{PHASE}=Up"})
    status = assess_custom(
        resource("Widget", "phase: Purple", conditions="Degraded:NoDisk"), rules=[rule]
    )
    assert status.evidence == (f"{PHASE}=Up: found Purple", "Degraded=True (NoDisk)")


@pytest.mark.parametrize(
    ("table", "cause", "fix"),
    [
        (NAMED | {"redy": PHASE}, "unknown key 'redy'", "Did you mean 'ready'"),
        (NAMED | {"fail_if": PHASE}, "unknown key", "Did you mean 'failed'"),
        (NAMED | {"xyz": PHASE}, "unknown key", "The keys are group, kind"),
        ({"kind": "Widget", "ready": PHASE}, "no group", "example.com"),
        ({"group": "example.com", "ready": PHASE}, "no kind", "Database"),
        (NAMED | {"kind": 3, "ready": PHASE}, "kind must be a name", "Database"),
        (NAMED | {"kind": "Widget.example.com", "ready": PHASE}, "not a kind", "Database"),
        (NAMED | {"group": "example.com/v1"}, "not an API group", "group = 'example.com'"),
        (NAMED, "tests nothing", "ready"),
        (NAMED | {"ready": False}, "ready must be an expression", "jsonpath="),
        (NAMED | {"ready": []}, "ready must be an expression", "jsonpath="),
        (NAMED | {"failed": True}, "failed must be an expression", "jsonpath="),
        (NAMED | {"failed": [PHASE, 1]}, "failed must be an expression", "jsonpath="),
        (NAMED | {"ready": "Ready"}, "Widget.example.com: ready: cannot read", "condition=Type"),
        ("Widget", "must be a table", "Database"),
    ],
)
def test_a_bad_entry_is_refused_with_a_suggestion(table, cause, fix):
    with pytest.raises(InputError, match=cause) as refusal:
        KindRule.from_table(table)
    assert fix in refusal.value.fix
