"""The classes here have the attributes by which the real libraries' objects are recognised."""

from datetime import datetime, timedelta, timezone
from enum import StrEnum
from types import MappingProxyType, SimpleNamespace

import pytest

from rollsure.core.errors import InputError
from rollsure.manifests.convert import from_objects
from tests.manifests.samples import load, names, thing


def plain(name="a", **fields):
    return {"apiVersion": "t/v1", "kind": "T", "metadata": {"name": name}, **fields}


def official(class_name, attribute_map, **values):
    members = {"attribute_map": attribute_map, "to_dict": lambda _: values}
    return type(class_name, (), {**dict.fromkeys(attribute_map), **values, **members})()


def test_objects_are_copied_and_share_nothing():
    shared = {"p": [1]}
    first, second = from_objects([plain("a", x=shared), None, plain("b", x=shared)])
    first.object["x"]["p"].append(2)
    assert shared == second.object["x"] == {"p": [1]}


def test_python_values_become_json():
    moment = datetime(2024, 1, 1, 1, tzinfo=timezone(timedelta(hours=1)))
    values = (StrEnum("E", ["on"]).on, b"hi", moment, 2.0, MappingProxyType({80: True}))
    (manifest,) = from_objects(plain(x=values))
    assert repr(manifest.object["x"]) == repr(
        ["on", "aGk=", "2024-01-01T00:00:00Z", 2, {"80": True}]
    )


def test_the_official_client_gives_the_apis_names_and_implies_its_kind():
    metadata = official("V1ObjectMeta", {"name": "name", "self_link": "selfLink"}, name="a")
    spec = official("V1Spec", {"min_ready_seconds": "minReadySeconds"}, min_ready_seconds=0)
    fields = {"api_version": "apiVersion", "kind": "kind", "metadata": "metadata", "spec": "spec"}
    (manifest,) = from_objects([official("V1Deployment", fields, metadata=metadata, spec=spec)])
    assert manifest.object == {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "a"},
        "spec": {"minReadySeconds": 0},
    }


def test_a_generic_lightkube_resource_implies_its_kind():
    class Widget(dict):
        _api_info = SimpleNamespace(resource=SimpleNamespace(group="t", version="v1", kind="T"))
        __getattr__ = dict.get

    metadata = SimpleNamespace(to_dict=lambda: {"name": "a"})
    assert from_objects([Widget(metadata=metadata)])[0].object == plain()


def test_cdk8s_objects_charts_and_apps_are_unpacked():
    class App:
        charts = (SimpleNamespace(to_json=lambda: [plain("b"), plain("c")]),)

        def synth_yaml(self): ...

    objects = [SimpleNamespace(to_json=plain), App(), {"kind": "List", "items": [plain("d")]}]
    assert names(from_objects(objects)) == ["a", "b", "c", "d"]


def test_a_manifest_keeps_its_place():
    assert from_objects(load(thing(rest="x: 1")))[0].place("x") == "<stdin>:5"


def circular():
    obj = plain()
    obj["x"] = obj
    return [obj]


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ([], "the input is empty"),
        ([plain(), plain()], "<object 2>: T/a is given twice; it is also at <object 1>"),
        ([plain(x=[{1}])], "<object 1>: x[0] is of type set"),
        ([plain(x={(1, 2): 3})], "x has a key of type tuple"),
        ([plain(x=float("nan"))], "x is a number that JSON cannot hold"),
        ([plain(7)], "metadata.name must be a string"),
        (["app.yaml"], "expected a Kubernetes object"),
        (circular(), "deeper than the limit"),
    ],
)
def test_what_cannot_be_applied_is_named(objects, message):
    with pytest.raises(InputError) as raised:
        from_objects(objects)
    assert message in raised.value.summary
