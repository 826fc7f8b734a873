"""Inputs with the value that kubectl gives them. The cluster tests hold them against kubectl."""

import codecs
import io

import pytest

from rollsure.core.errors import InputError
from rollsure.manifests.read import read


def thing(name="a", rest=""):
    """Four lines, of a kind with no table of fields."""
    return f"apiVersion: example.test/v1\nkind: Thing\nmetadata:\n  name: {name}\n{rest}"


def json_thing(name="a", rest=""):
    return f'{{"apiVersion":"example.test/v1","kind":"Thing","metadata":{{"name":"{name}"}}{rest}}}'


def pod(container="", spec=""):
    """The container's own fields start on line 9."""
    head = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\nspec:\n  containers:\n"
    fields = "".join(f"    {line}\n" for line in container.splitlines())
    return f"{head}  - name: app\n    image: app:1\n{fields}{spec}"


def encoded(text):
    return text.encode() if isinstance(text, str) else text


def load(text):
    return read(["-"], stdin=io.BytesIO(encoded(text)))


def names(manifests):
    return [manifest.object["metadata"]["name"] for manifest in manifests]


def refusal(text):
    with pytest.raises(InputError) as raised:
        load(text)
    return raised.value


# What follows `x: `.
VALUES = {
    **dict.fromkeys(("y", "Y", "yes", "On", "TRUE"), True),
    **dict.fromkeys(("n", "NO", "off", "False"), False),
    **dict.fromkeys(("", "~", "null", "NULL", "!!null ''"), None),
    **{
        text: text
        for text in (
            *("yEs", "nULL", "=", "<<", "12:30:45", "2001-12-14", "2001-12-14T21:59:43Z", "1.2.3"),
            *("1e400", "0x", "0xg", "1e", "+", ".", "._5", "-.nan", "inf", "1,000", "١٢"),
        )
    },
    "0644": 420,
    "0o17": 15,
    "089": 89,
    "0X1f": 31,
    "-0b11": -3,
    "0b-1": -1,
    "+1_000": 1000,
    "1e3": 1000,
    "1.0": 1,
    "1.10": 1.1,
    "1.": 1,
    ".5_0": 0.5,
    "-0.0": 0,
    "9223372036854775807": 2**63 - 1,
    "9223372036854775808": 2.0**63,
    "1.23456789012345678e18": 1234567890123456800,
    "1e21": 1e21,
    "'y'": "y",
    "!!str 1": "1",
    "! 1": "1",
    "!local 1": "1",
    "!!int '7'": 7,
    "!!float 7": 7,
    "!!binary aGk=": "hi",
    "!!set {a, b}": {"a": None, "b": None},
    "\"it\\'s \\\\'\"": "it's \\'",
    "[é😀, it's Done:]": ["é😀", "it's Done:"],
    "'{{ .Labels.job }}'": "{{ .Labels.job }}",
    "|\n  {{ range . }}\n  \ttab\n  ---": "{{ range . }}\n\ttab\n---\n",
    "|+\n  a\n": "a\n",
    ">\n  a\n  b": "a b\n",
    "{1: a, on: b, 0x10: c, 1.0e7: d}": {"1": "a", "true": "b", "16": "c", "1e+07": "d"},
    "{0.1234567891: a, .inf: b, 2.50: c}": {"0.12345679": "a", ".inf": "b", "2.5": "c"},
    "{a: 1, a: 2}": {"a": 2},
    "{a: {p: 1}, a: {q: 2}}": {"a": {"q": 2}},
    "[&a 1, &a 2, *a]": [1, 2, 2],
    "[&k 1.0e7, {*k : a}]": [10**7, {"1e+07": "a"}],
    "[&a {p: 1}, {<<: *a, p: 2}]": [{"p": 1}, {"p": 2}],
    "[&a {p: 1}, {p: 2, <<: *a}]": [{"p": 1}, {"p": 1}],
    "[&a {p: 1}, {<<: [*a, {p: 2, q: 2}]}]": [{"p": 1}, {"p": 1, "q": 2}],
    "{'<<': {p: 1}}": {"<<": {"p": 1}},
}

_A, _B = thing("a", "x: é\n"), thing("b")
_TWO = f"{_A}---\n{_B}"
_JSON_A, _JSON_B = json_thing("a", ',"x":"é"'), json_thing("b")

# Each holds the object a, with x: é, and then b.
STREAMS = {
    "plain": _TWO,
    "empty documents": f"---\n---\n# Source: a\n{_A}--- # next\n\n---\nnull\n---   \n{_B}---",
    "document ends": f"{_A}...\n---\n{_B}...\n",
    "indented": "".join(f"  {line}\n" for line in _A.splitlines()) + f"---\n{_B}",
    "CRLF": _TWO.replace("\n", "\r\n"),
    "BOM": "\ufeff" + _TWO,
    "BOM before a separator": "\ufeff---\n" + _TWO,
    "files with BOMs joined": f"\ufeff{_A}---\n\ufeff{_B}",
    "UTF-16 LE": codecs.BOM_UTF16_LE + _TWO.replace("\n", "\r\n").encode("utf-16-le"),
    "UTF-16 BE": codecs.BOM_UTF16_BE + _TWO.encode("utf-16-be"),
    "Latin-1 comment": "# André\n".encode("latin-1") + _TWO.encode(),
    "List": f"apiVersion: v1\nkind: List\nitems:\n- {_JSON_A}\n- {_JSON_B}\n",
    "empty List": f"apiVersion: v1\nkind: List\nitems: []\n---\n{_TWO}",
    "typed List": "apiVersion: example.test/v1\nkind: ThingList\n"
    "items: [{metadata: {name: a}, x: é}, {metadata: {name: b}}]",
    "JSON List": f'{{\n\t"kind": "List", "apiVersion": "v1",\n\t"items": [{_JSON_A},{_JSON_B}]}}',
    "JSON stream": _JSON_A + _JSON_B,
    "JSON lines": f"\n{_JSON_A}\r\n{_JSON_B}\r\nnull",
    "JSON in UTF-16": f"{_JSON_A}\n{_JSON_B}".encode("utf-16"),
    "JSON with separators": f"{_JSON_A}\n---\n{_JSON_B}\n",
    "JSON, then YAML": f"{_JSON_A}\n{_B}",
    "JSON with a trailing comma": f"{_JSON_A[:-1]},}}\n---\n{_B}",
    "flow YAML": _JSON_A.replace('"', "").replace(":", ": ") + f"\n---\n{_B}",
}
