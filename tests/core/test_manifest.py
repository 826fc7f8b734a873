import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollsure.core.manifest import Manifest, format_field_path, parse_field_path


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("spec.containers[0].image", ("spec", "containers", 0, "image")),
        ('spec.containers[name="a].b"].imag', ("spec", "containers", '[name="a].b"]', "imag")),
        ('ports[port=80,protocol="TCP"]', ("ports", '[port=80,protocol="TCP"]')),
        ("labels[app.kubernetes.io/name]", ("labels", "app.kubernetes.io/name")),
    ],
)
def test_the_servers_notations_are_read_and_written(text, path):
    assert parse_field_path(text) == parse_field_path(f".{text}") == path
    assert format_field_path(path) == text


@given(st.text('ab01.[]="\\,'))
def test_any_text_leads_to_some_line(text):
    manifest = Manifest({"a": [{"b": 1}, 0]}, "f", 1, lambda path: 1 + len(path))
    assert 1 <= manifest.line_of(*parse_field_path(text)) <= 5


def test_a_place_is_as_exact_as_is_known():
    assert [Manifest({}, *known).place("a") for known in ((), ("f",), ("f", 3))] == ["", "f", "f:3"]


def test_a_manifests_repr_leaves_out_its_values():
    assert "hunter2" not in repr(Manifest({"stringData": {"k": "hunter2"}}))
