import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollsure.core.errors import InputError
from rollsure.readiness.expressions import parse


def thing(generation=2, **status):
    return {"metadata": {"generation": generation}, "spec": {"size": 3}, "status": status}


def ready(status="True", **more):
    return {"type": "Ready", "status": status, **more}


def one(text):
    (expression,) = parse(text)
    return expression


SAMPLE = thing(
    phase="Running",
    count=3,
    done=False,
    query="a=b",
    nothing=None,
    conditions=[ready(), {"type": "example.com/Stuck", "status": "False"}],
    shards=[{"name": "a}=", "lag": 1, "state": "Up"}, {"name": "b", "lag": 9, "state": "Down"}],
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("condition=Ready", True),
        ("condition=ready=TRUE", True),
        (" Condition = Ready\n", True),
        ("--for=condition=Ready", True),
        ("condition=Ready=False", False),
        ("condition=example.com/Stuck=false", True),
        ("condition=Absent", False),
        ("condition=Absent=False", False),
        ("jsonpath={.status.phase}=Running", True),
        ("jsonpath={.status.phase}=running", False),
        ("jsonpath='{.status.phase}'=Running", True),
        ('jsonpath={.status.phase}="Running"', True),
        ("jsonpath=.status.phase=Running", True),
        ("jsonpath={$.status.count}=3", True),
        ("jsonpath={.status.done}", True),
        ("jsonpath={.status.done}=false", True),
        ("jsonpath={.status.query}=a=b", True),
        ("jsonpath={.status.nothing}", False),
        ("jsonpath={.status.absent}", False),
        ("jsonpath={.status.shards[7].state}=Up", False),
        ('jsonpath={.status.conditions[?(@.type=="Ready")].status}=True', True),
        ('jsonpath=.status.conditions[?(@.type=="Ready")].status=True', True),
        ("jsonpath={.status.shards[?(@.name!='b')].state}=Up", True),
        ("jsonpath={.status.shards[?(@.name=='a}=')].state}=Up", True),
        ("jsonpath={.status.shards[?(@.lag<=1)].state}=Up", True),
        ("jsonpath={.status.shards[?(@.lag>=9)].state}=Up", False),
        ("jsonpath={$.status.shards[?@.lag > 1 && @.state == 'Down']}", True),
        ("jsonpath={$[?@.count == $.spec.size]}", True),
    ],
)
def test_an_expression_holds_when_the_object_shows_it(text, expected):
    assert one(text).holds(SAMPLE) is expected
    assert one(str(one(text))) == one(text)


def test_a_json_array_gives_each_expression():
    texts = ["condition=Synced=False", "jsonpath={.status.phase}=Running"]
    assert [str(item) for item in parse(json.dumps(texts, indent=2))] == texts


def test_of_several_matches_waiting_needs_all_and_failing_needs_one():
    down = one("jsonpath={.status.shards[*].state}=Down")
    assert not down.holds(SAMPLE)
    assert down.holds_anywhere(SAMPLE)
    assert down.holds(thing(shards=[{"state": "Down"}] * 2))
    assert not down.holds(thing(shards=[]))


@pytest.mark.parametrize(
    "text", ["condition=Ready", "jsonpath={.status.conditions[0].status}=True"]
)
@pytest.mark.parametrize(
    "stale",
    [
        thing(conditions=[ready(observedGeneration=1)]),
        thing(conditions=[ready(observedGeneration=1)], observedGeneration=2),
        thing(conditions=[ready()], observedGeneration=1),
        thing(conditions=[ready()], observedGeneration="1"),
    ],
)
def test_status_of_an_earlier_generation_meets_nothing(text, stale):
    assert not one(text).holds(stale)
    assert not one(text).holds_anywhere(stale)
    assert "generation" in one(text).describe(stale)


def test_a_stale_match_beside_a_current_one_is_still_awaited():
    parents = [{"conditions": [ready(observedGeneration=seen)]} for seen in (1, 2)]
    expression = one("jsonpath={.status.parents[*].conditions[*].status}=True")
    assert not expression.holds(thing(parents=parents))
    assert expression.holds(thing(parents=parents[1:]))


def test_a_conditions_own_generation_beats_that_of_the_status():
    current = thing(conditions=[ready(observedGeneration=2)], observedGeneration=1)
    assert one("condition=Ready").holds(current)


def test_a_path_outside_the_status_ignores_a_stale_status():
    assert one("jsonpath={.spec.size}=3").holds(thing(observedGeneration=1))


def test_the_newest_of_repeated_conditions_counts():
    newer = ready("False", lastTransitionTime="2025-01-02T00:00:00Z")
    older = ready("True", lastTransitionTime="2025-01-01T00:00:00Z")
    assert not one("condition=Ready").holds(thing(conditions=[newer, older]))
    assert not one("condition=Ready").holds(thing(conditions=[older, newer]))


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("condition=Ready", "found Ready=False (NoDisk): the pool is full"),
        ("condition=Synced", "there is no Synced condition (only Ready)"),
        ("jsonpath={.status.phase}=Up", "found Down"),
        ("jsonpath={.status.url}", "the path matches nothing"),
        ("jsonpath={.status.ids[*]}=0", "found 0, 1, 2, 3, 4 and 2 more"),
    ],
)
def test_describe_says_what_is_wanted_and_what_is_there(text, found):
    condition = ready("False", reason="NoDisk", message="the pool\nis full")
    obj = thing(conditions=[condition], phase="Down", ids=list(range(7)))
    assert one(text).describe(obj) == f"{text}: {found}"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "must start with"),
        ("Ready", "must start with"),
        ("delete", "must start with"),
        ("condition=", "no type"),
        ("condition=Ready=", "no status"),
        ("condition=Ready,condition=Synced", "one type"),
        ("condition=Ready!=False", "one type"),
        ("jsonpath=", "empty"),
        ("jsonpath={}=x", "empty"),
        ("jsonpath={.status.phase}=", "no value"),
        ("jsonpath={.status.phase}!=Failed", "only ="),
        ("jsonpath={.status.phase}==Up", "only ="),
        ("jsonpath={.status.ready}>=2", "only ="),
        ("jsonpath={.status.ready}={.spec.size}", "literal"),
        ("jsonpath={.status.phase}=Up,condition=Ready", "JSON array"),
        ("jsonpath={.status.phase=Up", "JSONPath"),
        ("jsonpath={.status[}", "JSONPath"),
        ("[condition=Ready]", "not a JSON array"),
        ("[]", "one or more strings"),
        ('["condition=Ready", 1]', "one or more strings"),
        pytest.param("[" * 100_000, "not a JSON array", id="deep"),
    ],
)
def test_a_malformed_expression_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        parse(text)
    assert refusal.value.fix


@given(
    st.sampled_from(["", "condition=", "jsonpath=", "jsonpath={.status", '["']),
    st.text("{}[]()'\"=!<>.*?@$\\, ab1", max_size=20),
)
def test_any_text_is_refused_or_can_be_evaluated(start, rest):
    try:
        expressions = parse(start + rest)
    except InputError:
        return
    for expression in expressions:
        assert expression.holds(SAMPLE) in (True, False)
        assert expression.describe(SAMPLE).startswith(str(expression))


@pytest.mark.parametrize("path", ["{.data.token}", "{.data}", "{..token}=other"])
def test_describe_never_shows_what_a_secret_holds(path):
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {}, "data": {"token": "aHVudGVy"}}
    assert one(f"jsonpath={path}").describe(secret).endswith("found a value, which is not shown")
