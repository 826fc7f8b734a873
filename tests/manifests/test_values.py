import json

import pytest

from tests.manifests.samples import STREAMS, VALUES, json_thing, load, names, pod, thing


@pytest.mark.parametrize(("text", "value"), VALUES.items())
def test_a_value_means_what_it_does_to_kubectl(text, value):
    (manifest,) = load(thing(rest=f"x: {text}"))
    assert json.dumps(manifest.object["x"]) == json.dumps(value)


@pytest.mark.parametrize("form", STREAMS)
def test_every_form_of_a_stream_gives_the_same_objects(form):
    expected = [json.loads(json_thing("a", ',"x":"é"')), json.loads(json_thing("b"))]
    assert [manifest.object for manifest in load(STREAMS[form])] == expected


def test_old_mac_line_ends_lose_no_document():
    assert names(load(STREAMS["plain"].replace("\n", "\r"))) == ["a", "b"]


def test_json_numbers_and_escapes_are_read_as_go_reads_them():
    rest = ',"x":[1.0,1e3,-0,0.5,9223372036854775808,"\\ud800","\\ud83d\\ude00","\\/"],"y":1,"y":2'
    (manifest,) = load(json_thing(rest=rest))
    assert repr(manifest.object["x"]) == repr([1, 1000, 0, 0.5, 2.0**63, "\ufffd", "😀", "/"])
    assert manifest.object["y"] == 2


def test_a_kind_that_ends_in_list_but_has_no_items_is_an_object():
    assert names(load(thing().replace("Thing", "AllowList"))) == ["a"]


def test_what_an_alias_brings_is_a_copy():
    first, second = load(
        "kind: List\nitems:\n"
        "- &a {apiVersion: t/v1, kind: T, metadata: {name: a}, x: &x {p: [1]}, z: *x}\n"
        "- {<<: *a, metadata: {name: b}}"
    )
    first.object["x"]["p"].append(2)
    assert first.object["z"] == second.object["x"] == second.object["z"] == {"p": [1]}


def test_a_null_in_a_map_of_strings_is_empty_as_on_the_server():
    text = "apiVersion: v1\nkind: ConfigMap\ndata: {k: }\nmetadata: {name: a, labels: {l: }}"
    (manifest,) = load(text)
    assert manifest.object["data"] == {"k": ""}
    assert manifest.object["metadata"]["labels"] == {"l": ""}


def test_null_metadata_fields_are_absent():
    (manifest,) = load(thing(rest="  namespace:\n  labels:\n  annotations:\n"))
    assert manifest.object["metadata"] == {"name": "a"}


def test_null_and_unknown_fields_are_left_to_the_server():
    (manifest,) = load(pod("env:\nresources:\nfromTheFuture: [1]"))
    assert manifest.object["spec"]["containers"] == [
        {"name": "app", "image": "app:1", "env": None, "resources": None, "fromTheFuture": [1]}
    ]


def test_a_custom_kind_with_a_built_in_name_keeps_its_own_shape():
    text = thing(rest="spec: {ports: all}").replace("Thing", "Service")
    assert load(text)[0].object["spec"] == {"ports": "all"}


def test_braces_in_arguments_and_annotations_are_not_templates():
    text = pod("args: ['{{.Name}}']").replace("spec:", "  annotations: {a: '{{ b }}'}\nspec:")
    assert load(text)[0].object["spec"]["containers"][0]["args"] == ["{{.Name}}"]


def test_wrapped_base64_is_accepted():
    text = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\ndata:\n  k: |\n    aGVs\n    bG8=\n"
    assert load(text)[0].object["data"] == {"k": "aGVs\nbG8=\n"}


def test_one_name_may_be_used_in_other_namespaces_kinds_and_groups():
    others = [
        thing(rest="  namespace: other\n"),
        thing().replace("Thing", "Other"),
        thing().replace("example.test", "other.test"),
    ]
    assert len(load("---\n".join([thing(), *others]))) == 4
