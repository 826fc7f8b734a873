import pytest

from rollsure.core import objects
from rollsure.core.objects import Ref, dig
from tests.builders import obj


@pytest.mark.parametrize(
    ("api_version", "group", "version"),
    [
        ("v1", "", "v1"),
        ("apps/v1", "apps", "v1"),
        ("example.com/v1beta1", "example.com", "v1beta1"),
    ],
)
def test_a_ref_splits_and_rejoins_the_api_version(api_version, group, version):
    thing = obj(api_version, "Thing", "one")
    ref = Ref.of(thing)
    assert (ref.group, ref.version, ref.api_version) == (group, version, api_version)
    assert ref.group_kind == objects.group_kind(thing) == (group, "Thing")
    assert (ref.namespace, str(ref)) == ("", "Thing/one")


def test_two_versions_of_an_object_are_one_object():
    old, new = (Ref.to(f"example.com/{v}", "Widget", "shop", "one") for v in ("v1beta1", "v1"))
    assert {old: "found"}[new] == "found"


def test_the_same_kind_in_another_group_or_namespace_is_another_object():
    refs = {
        Ref.to("v1", "Service", "shop", "api"),
        Ref.to("v1", "Service", "blog", "api"),
        Ref.to("serving.knative.dev/v1", "Service", "shop", "api"),
    }
    assert len(refs) == 3


@pytest.mark.parametrize(
    "value", [None, {}, {"a": None}, {"a": {"b": None}}, {"a": []}, {"a": "b"}]
)
def test_dig_gives_the_default_for_what_is_absent_null_or_no_mapping(value):
    assert dig(value, "a", "b", default="default") == "default"


@pytest.mark.parametrize("value", [0, False, "", []])
def test_dig_keeps_a_false_value(value):
    assert dig({"a": {"b": value}}, "a", "b", default="default") is value


def test_null_metadata_reads_as_empty():
    bare = {"metadata": {"labels": None, "annotations": None, "ownerReferences": None}}
    assert objects.labels(bare) == objects.annotations(bare) == objects.labels(None) == {}
    assert objects.name(bare) == objects.namespace(bare) == objects.uid(bare) == ""
    assert objects.controller_uid(bare) == ""
    assert objects.created(bare) == 0


def test_only_the_controlling_owner_is_the_controller():
    owners = [{"uid": "a"}, {"uid": "b", "controller": False}, {"uid": "c", "controller": True}]
    assert objects.controller_uid({"metadata": {"ownerReferences": owners}}) == "c"
    assert objects.controller_uid({"metadata": {"ownerReferences": owners[:2]}}) == ""


def test_an_object_with_a_deletion_time_is_terminating():
    assert objects.is_terminating({"metadata": {"deletionTimestamp": "2024-01-01T00:00:00Z"}})
    assert not objects.is_terminating({"metadata": {"deletionTimestamp": None}})


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ([{"type": "Ready", "status": "True"}], True),
        (["Ready", None, {"type": "Ready", "status": "True"}], True),
        ([{"type": "Ready", "status": "Unknown"}], False),
        ([{"type": "Synced", "status": "True"}], False),
        ({"Ready": "True"}, False),
        (None, False),
    ],
)
def test_conditions_of_any_shape_can_be_asked_about(conditions, expected):
    assert objects.is_true({"status": {"conditions": conditions}}, "Ready") is expected


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("2001-09-09T01:46:40Z", 1e9),
        ("2001-09-09T03:46:40+02:00", 1e9),
        ("2001-09-09T01:46:40.500000000Z", 1e9 + 0.5),
        ("yesterday", 0),
        ("", 0),
        (None, 0),
    ],
)
def test_times_are_read_as_seconds_since_the_epoch(text, seconds):
    assert objects.parse_time(text) == seconds


def test_times_are_written_as_the_api_server_wants_them():
    assert objects.format_time(1e9 + 0.5) == "2001-09-09T01:46:40Z"
    assert objects.format_time(1e9 + 0.5, micro=True) == "2001-09-09T01:46:40.500000Z"
