import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollsure.core import jsonpath
from rollsure.core.errors import InputError

OBJECT = {
    "apiVersion": "example.test/v1",
    "kind": "Thing",
    "metadata": {"name": "a", "labels": {"app.kubernetes.io/name": "web"}},
    "want": 3,
    "none": None,
    "floats": [0.5, 1e-5, 1e-7, 1234567.5, 1e21],
    "grid": [[1, 2], [3]],
    "markup": {"z": "<é>", "a": True},
    "list": [
        {"type": "Ready", "status": "True", "n": 1, "on": True, "in": {"n": 1}},
        {"type": "a) b", "n": 3, "on": False},
        {"type": "Done", "status": "False", "n": 5},
    ],
}

# The cluster tests hold these against kubectl.
PRINTED = {
    "{.kind}/{$.metadata.name} { @.want }": "Thing/a 3",
    "{.none}|{.absent}|{.kind.deeper}|{.metadata.}": "null|||",
    r"{.metadata.labels.app\.kubernetes\.io/name}": "web",
    r"{.metadata['labels']['app\.kubernetes\.io/name']}": "web",
    "{.metadata.labels.*}": "web",
    "{.markup}": '{"a":true,"z":"\\u003cé\\u003e"}',
    "{.markup.z}": "<é>",
    "{.floats[*]}": "0.5 1e-05 1e-07 1.2345675e+06 1e+21",
    "{.floats}": "[0.5,0.00001,1e-7,1234567.5,1e+21]",
    "{.grid[*][0]} {.grid[-1]}": "1 3 [3]",
    "{.list[1:].n}|{.list[::2].n}|{.list[:-1].n}|{.list[2,0].n}": "3 5|1 5|1 3|5 1",
    "{.list[*]['n', 'in.n', 'status']}": "1 3 5 1 True False",
    "{.list..n}": "1 1 3 5",
    '{.list[?(@.type=="Ready")].status}': "True",
    "{.list[?(@.type == 'a) b')].n}": "3",
    '{.list[?(@.status!="True")].n}': "5",
    "{.list[?(@.n>=3)].n}|{.list[?(@.n<3)].n}": "3 5|1",
    "{.list[?(@.on)].n}|{.list[?(@.on==true)].n}": "1 3|1",
    "{.list[?(@.in.n==@.n)].type}": "Ready",
    "{range .list[*]}{.n}{\"\\t\"}{.status}{'\\n'}{end}": "1\tTrue\n3\t\n5\tFalse\n",
    "{range .grid[*]}[{range [*]}{@};{end}]{end}": "[1;2;][3;]",
    "{range .absent[*]}x{end}y": "y",
    '{"}\\u00e9\\101"}{1}a\\n}': "}éA1a\\n}",
}


@pytest.mark.parametrize(("template", "text"), PRINTED.items())
def test_a_template_prints_what_kubectl_does(template, text):
    assert jsonpath.render(template, OBJECT) == text


@pytest.mark.parametrize(
    ("expression", "found"),
    [
        *[(form, ["a"]) for form in ("metadata.name", "{metadata.name}", " $.metadata.name ")],
        ("$.metadata.labels['app.kubernetes.io/name']", ["web"]),
        ('$["metadata"]["name"]', ["a"]),
        ("$.list[?@.n > 1.5 && @.status == 'False'].type", ["Done"]),
        ('{.list[?(@.n==1 || @.type=="Done")].n}', [1, 5]),
        ("$.list[?(!@.status)].n", [3]),
        ("$.list[?(@.n == $.want)].type", ["a) b"]),
        ("$.list[?match(@.type, 'R.{4}')].n", [1]),
        ("$.grid[?length(@) == 2]", [[1, 2]]),
        ("$.list[::-1].n", [5, 3, 1]),
        (r"$[?@.labels.app\.kubernetes\.io/name == 'web'].name", ["a"]),
    ],
)
def test_short_forms_and_rfc_9535_are_read(expression, found):
    assert jsonpath.compile(expression).find(OBJECT) == found


@pytest.mark.parametrize(
    "expression",
    [".list[3]", ".list[-4]", ".kind[0]", ".none.x", '.list[?(@.n=="1")]', ".list[?(@.on==1)]"],
)
def test_a_step_that_does_not_fit_finds_nothing(expression):
    assert jsonpath.compile(expression).find(OBJECT) == []


@pytest.mark.parametrize(
    "expression",
    [
        *("", "{}", "{.a", "{.a}{.b}", ".a[", ".a b", '.a[?(@.b="c")]', ".a[?(@.b==c)]", ".a[x]"),
        ".a" * 3000,
        "$[?" + "(" * 1500 + "@" + ")" * 1500 + "]",
    ],
)
def test_a_malformed_path_is_refused(expression):
    with pytest.raises(InputError, match="cannot read the JSONPath"):
        jsonpath.compile(expression)


@pytest.mark.parametrize("template", ["{.a", "{end}", "{range}{end}", "{range .a}" * 200])
def test_a_malformed_template_is_refused(template):
    with pytest.raises(InputError, match="cannot read the JSONPath"):
        jsonpath.render(template, OBJECT)


PIECES = [
    *re.split(" ", "$ @ . .. * [ ] { } ( ) ? [?( )] , : 0 -1 1e999 ' \" \\ == < ! && list n"),
    *(" ", ".list", ".grid", "[?@", "length(", "match(", "'('", "{range ", "{end}", "\\ud800"),
]


@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_any_text_is_evaluated_or_an_input_error(text):
    try:
        jsonpath.render(text, OBJECT).encode()
        assert isinstance(jsonpath.compile(text).find(OBJECT), list)
    except InputError as error:
        assert error.fix
