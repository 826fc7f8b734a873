import copy
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollsure.core.errors import InputError
from rollsure.operations.select import Selection
from rollsure.operations.why.dump import why_from
from rollsure.output.why import render
from tests.recorded.reading import find, items

CORPUS = Path(__file__).parents[3] / "shared" / "corpus" / "health.jsonl"


def blamed(dump, *args, **options):
    cause = why_from(dump, *args, **options).report.cause
    return cause and (cause.code, cause.object)


def without_key(value, *keys):
    if isinstance(value, list):
        return [without_key(item, *keys) for item in value]
    if not isinstance(value, dict):
        return value
    return {key: without_key(item, *keys) for key, item in value.items() if key not in keys}


@pytest.mark.parametrize(
    ("without", "expected"),
    [
        (["Event"], "Deployment/app"),
        (["ReplicaSet"], "Deployment/app"),
        (["Deployment"], "ReplicaSet/app-"),
        (["Deployment", "ReplicaSet", "Event"], "Pod/app-"),
    ],
)
def test_the_cause_is_named_whichever_kinds_are_left_out(without, expected):
    code, subject = blamed(items("image-tag-missing", without=without))
    assert code == "ImageNotFound"
    assert subject.startswith(expected)


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("deadline-exceeded", "Timeout"),
        ("service-account-missing", "PodsRejected"),
        ("slow-start", None),
        ("plain-upgrade", None),
    ],
)
def test_a_deployment_alone_is_judged_by_its_conditions(name, code):
    assert blamed([find(items(name), "Deployment")]) == (code and (code, "Deployment/app"))


def test_a_service_is_not_called_empty_in_a_dump_with_no_pods():
    assert blamed(items("service-selects-nothing", without=["Pod"])) is None


def test_objects_with_no_uid_or_namespace_are_tied_by_name():
    dump = without_key(items("readiness-404"), "uid", "namespace")
    assert blamed(dump) == ("ReadinessFailing", "Deployment/app")


def test_events_of_the_newer_api_are_read():
    dump = items("readiness-404")
    for event in (obj for obj in dump if obj["kind"] == "Event"):
        event["apiVersion"] = "events.k8s.io/v1"
        event["regarding"], event["note"] = event.pop("involvedObject"), event.pop("message")
        event["deprecatedLastTimestamp"] = event.pop("lastTimestamp", None)
    assert "statuscode: 404" in why_from(dump).report.cause.evidence[-1]


def test_of_an_object_saved_twice_the_later_counts():
    early, late = (find(items(name), "Job") for name in ("job-running", "job-complete"))
    assert [entry.state for entry in why_from([early, late]).entries] == ["ready"]


@pytest.mark.parametrize("arguments", [["deploy/worker"], ["deployments.apps", "worker"]])
def test_objects_are_chosen_as_kubectl_names_them(arguments):
    survey = why_from(items("one-of-two-fails"), Selection(arguments))
    assert [str(entry.ref) for entry in survey.entries] == ["Deployment/worker"]


def test_a_selector_or_namespace_narrows_the_dump():
    dump = items("one-of-two-fails")
    assert blamed(dump, Selection(selector="app=app")) is None
    assert blamed(dump, Selection(selector="app=worker"), namespace="shop")


@pytest.mark.parametrize(
    ("chosen", "namespace"), [(Selection(["deploy/api"]), None), (None, "shpo")]
)
def test_asking_for_what_the_dump_lacks_is_an_error(chosen, namespace):
    with pytest.raises(InputError, match="the dump holds no"):
        why_from(items("one-of-two-fails"), chosen, namespace=namespace)


@pytest.mark.parametrize("has_secret", [True, False])
def test_a_secret_that_a_container_quoted_is_not_repeated(has_secret):
    dump = items("bare-pod-crash")
    pod = find(dump, "Pod")
    pod["spec"]["containers"][0]["envFrom"] = [{"secretRef": {"name": "db"}}]
    status = pod["status"]["containerStatuses"][0]
    for state in (status["state"], status["lastState"]):
        state.get("terminated", {})["message"] = "cannot log in with hunter2!"
    metadata = {"name": "db", "namespace": "shop"}
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": metadata,
        "data": {"p": "aHVudGVyMiE="},
    }
    text = json.dumps(why_from(dump + [secret] * has_secret).to_json())
    assert "hunter2" not in text
    assert ("with [redacted]" if has_secret else "withheld") in text


def places(value, path=()):
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    for key, item in parts:
        yield (*path, key)
        if isinstance(item, dict | list):
            yield from places(item, (*path, key))


@pytest.mark.parametrize(
    "name", ["crash-at-start", "service-port-unnamed", "job-fails", "secret-key-missing"]
)
@settings(max_examples=150, derandomize=True)
@given(data=st.data(), odd=st.sampled_from([None, "", "x", 7, True, [], ["x"], [{}], {}, {"a": 1}]))
def test_a_field_of_any_shape_gives_an_entry_for_every_object(name, data, odd):
    dump = items(name)
    # The reader has checked these.
    identity = {
        ("apiVersion",),
        ("kind",),
        ("metadata",),
        ("metadata", "name"),
        ("metadata", "namespace"),
    }
    *way, last = data.draw(
        st.sampled_from([p for p in places(dump) if p[1:] and p[1:] not in identity])
    )
    holder = dump
    for key in way:
        holder = holder[key]
    holder[last] = copy.deepcopy(odd)
    survey = why_from(dump)
    assert len(json.loads(json.dumps(survey.to_json()))["objects"]) == len(dump)
    assert render(survey)


@pytest.mark.skipif(not CORPUS.exists(), reason="the corpus is absent")
def test_each_object_of_the_corpus_is_read_alone():
    for line in CORPUS.read_text().splitlines():
        obj = json.loads(line)["object"]
        survey = why_from([obj])
        assert (len(survey.entries), survey.report.warnings) == (1, ()), obj["kind"]
        assert obj["kind"] in render(survey)[1]
