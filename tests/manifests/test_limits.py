import io
import subprocess
import sys

import pytest

from rollsure.core.errors import InputError
from rollsure.manifests import limits
from rollsure.manifests.read import read
from tests.manifests.samples import json_thing, load, refusal, thing

TOO_MANY = limits.MOST_OBJECTS + 1
CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (400 << 20, 400 << 20))
from rollsure.core.errors import InputError
from rollsure.manifests.read import read
try:
    read(sys.argv[1:])
except InputError as error:
    print(error.summary)
"""


def bomb(level):
    return "a0: &a0 {k: v}\n" + "".join(
        f"a{n + 1}: &a{n + 1} {level.replace('*', f'*a{n}')}\n" for n in range(60)
    )


TOO_MUCH = {
    "nested aliases": (lambda: thing(rest=bomb("[*, *, *, *, *, *, *, *, *]")), "aliases"),
    "nested merges": (lambda: thing(rest=bomb("{<<: [*, *], p: *, q: *}")), "aliases"),
    "a long string": (lambda: thing(rest=f"a: &a {'x' * 2**20}\nb: [{'*a,' * 300}]"), "aliases"),
    "spread over documents": (
        lambda: thing(rest=f"a: &a {'x' * 2**16}\nb: [{'*a,' * 90}]\n---\n") * 50,
        "aliases",
    ),
    "deep flow": (lambda: thing(rest="x: " + "[" * 10**6), "deeper"),
    "deep block": (lambda: thing(rest="x:\n" + "- " * 10**6), "deeper"),
    "deep JSON": (lambda: '{"a":' * 10**6, "deeper"),
    "many documents": (lambda: (thing() + "---\n") * TOO_MANY, "50,000"),
    "a long List": (lambda: "kind: List\nitems:\n" + f"- {json_thing()}\n" * TOO_MANY, "50,000"),
    "a JSON stream": (lambda: json_thing() * TOO_MANY, "50,000"),
    "a JSON List": (lambda: f'{{"items":[{",".join([json_thing()] * TOO_MANY)}]}}', "50,000"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
@pytest.mark.parametrize("form", TOO_MUCH)
def test_too_much_is_refused_under_a_memory_cap(form, tmp_path):
    make, cause = TOO_MUCH[form]
    (path := tmp_path / "input").write_text(make())
    result = subprocess.run([sys.executable, "-c", CAPPED, path], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert cause in result.stdout


def test_the_size_limit_is_on_all_files_together(tmp_path):
    for name in ("a.yaml", "b.yaml"):
        with (tmp_path / name).open("wb") as sparse:
            sparse.truncate(limits.MOST_BYTES // 2 + 1)
    with pytest.raises(InputError, match=r"b\.yaml: the input is larger than the limit of 256 MiB"):
        read([tmp_path])


def test_an_endless_pipe_is_refused():
    class Endless(io.RawIOBase):
        chunk = b"#" * 2**20

        def read(self, size):
            return self.chunk

    with pytest.raises(InputError, match="256 MiB"):
        read(["-"], stdin=Endless())


def nested(levels):
    return "[" * levels + "]" * levels


@pytest.mark.parametrize(
    "write",
    [
        lambda levels: thing(rest=f"x: {nested(levels - 1)}"),
        lambda levels: json_thing(rest=f',"x":{nested(levels - 1)}'),
        lambda levels: thing(rest=f"a: &a {nested(levels - 2)}\nx: [*a]"),
    ],
)
def test_the_depth_limit_is_exact(write):
    assert load(write(200))[0].line_of("x", *[0] * 150) > 0
    assert "deeper than the limit of 200" in refusal(write(201)).summary


def test_the_count_limit_is_exact(monkeypatch):
    monkeypatch.setattr(limits, "MOST_OBJECTS", 3)
    listed = f"kind: List\nitems:\n- {json_thing('a')}\n- {json_thing('b')}\nother:\n- 1\n- 2\n"
    three = f"{listed}---\n# only a comment\n---\n{thing('c')}"
    assert len(load(three)) == 3
    assert "limit of 3 objects" in refusal(f"{three}---\n{thing('d')}").summary
