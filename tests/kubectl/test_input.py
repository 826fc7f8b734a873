"""kubectl is the reference for how input is read."""

import json
import random
import re
import subprocess
from pathlib import Path

import pytest

from rollsure.core import jsonpath, quantities
from rollsure.core.errors import InputError
from rollsure.core.spelling import corrections
from rollsure.manifests.read import read
from tests.core import test_jsonpath, test_quantities
from tests.lab.tools import word_for_word
from tests.manifests.samples import STREAMS, VALUES, encoded, pod, thing

CORPUS = Path(__file__).parents[3] / "shared" / "corpus" / "manifests"
# An empty patch of local files prints the objects as they were read.
ECHO = ("patch", "--local", "--type=merge", "--patch={}")
NUMERIC = [*"0123456789", *"0011__..eE+-xXob:", "inf", "99999999999", "f"]
SYNTAX = [
    *re.split(" ", "a b y 1 0x1 1.5 ~ é = : - ? [ ] { } , # ' \" \\ \\' \\n | > % @"),
    *("k: ", "a: ", "- ", ", ", " ", " # c", "\t", "\n", "\n  ", "\n  ", "\n    ", "\r\n"),
    *("|-\n    ", "|+\n    ", ">\n    ", "&a ", "*a ", "<<: ", "!!str ", "!!int ", "!x "),
]
FRAMES = ["%s", "\n  %s", "[%s]", "{%s}", '"%s"', "\n  - %s", "|\n  %s", "&a {a: 1}\nz:\n  %s"]


@pytest.fixture
def run(kubectl_program):
    return lambda *args: subprocess.run(
        [kubectl_program, *map(str, args)], capture_output=True, text=True
    )


def printed(result):
    return json.loads("[" + re.sub(r"(?m)^\}\n\{", "},{", result.stdout) + "]")


def ours(*paths, **options):
    return [manifest.object for manifest in read(paths, **options)]


def test_the_sample_values_are_kubectls(run, tmp_path):
    for index, text in enumerate(VALUES):
        (tmp_path / f"{index:03}.yaml").write_text(thing(f"n{index}", f"x: {text}"))
    theirs = printed(run(*ECHO, "-o", "json", "-f", tmp_path))
    assert len(theirs) == len(VALUES)
    for (text, value), obj in zip(VALUES.items(), theirs, strict=True):
        assert (float(obj["x"]) if isinstance(value, float) else obj["x"]) == value, text


@word_for_word
def test_the_sample_streams_are_kubectls(run, tmp_path):
    for index, text in enumerate(STREAMS.values()):
        (tmp_path / f"{index:03}.yaml").write_bytes(encoded(text))
    result = run(*ECHO, "-o", "json", "-f", tmp_path)
    assert result.stderr == ""
    assert printed(result) == ours(tmp_path / "000.yaml") * len(STREAMS)


def test_generated_documents_that_kubectl_accepts_give_the_same_objects(run, tmp_path):
    chance = random.Random(0)
    for index in range(2000):
        frame, pieces = (chance.choice(FRAMES), SYNTAX) if index % 3 else ("%s", NUMERIC)
        text = frame % "".join(chance.choices(pieces, k=chance.randint(1, 6)))
        (tmp_path / f"n{index}.yaml").write_bytes(thing(f"n{index}", f"x: {text}").encode())
    theirs = printed(run(*ECHO, "-o", "json", "-f", tmp_path))
    assert len(theirs) > 1000
    for obj in theirs:
        path = tmp_path / f"{obj['metadata']['name']}.yaml"
        assert by_value(ours(path)) == by_value([obj]), path.read_text()


def by_value(objects):
    """Go prints a large float as digits alone."""
    return json.dumps(json.loads(json.dumps(objects), parse_int=float), sort_keys=True)


def test_a_folder_gives_the_same_objects_in_the_same_order(run, tmp_path):
    files = "b.yml Z.json a/z.yaml a.yaml a-b.yaml .hidden.yaml 10.yaml 9.yaml c.YAML d.txt"
    (tmp_path / "a").mkdir()
    for index, name in enumerate(files.split()):
        (tmp_path / name).write_text(thing(f"n{index}"))
    for flags in ([], ["-R"]):
        theirs = printed(run(*ECHO, "-o", "json", "-f", tmp_path, *flags))
        assert ours(tmp_path, recursive=bool(flags)) == theirs


def test_a_kustomization_gives_the_same_objects(run, kubectl_program, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(kubectl_program.parent))
    (tmp_path / "pod.yaml").write_text(pod("envFrom: [{secretRef: {name: s}}]"))
    text = "namePrefix: x-\nresources: [pod.yaml]\nsecretGenerator: [{name: s, literals: [%s]}]"
    (tmp_path / "kustomization.yaml").write_text(text % "k=on")
    assert ours(kustomize=[str(tmp_path)]) == printed(run(*ECHO, "-o", "json", "-k", tmp_path))

    (tmp_path / "kustomization.yaml").write_text(text % "k=hunter2, hunter2")
    with pytest.raises(InputError, match="Kustomize failed") as raised:
        ours(kustomize=[str(tmp_path)])
    assert "hunter2" not in raised.value.summary


@pytest.mark.skipif(not CORPUS.is_dir(), reason="no corpus of other projects' manifests")
def test_real_projects_manifests_give_the_same_objects(run):
    manifests = [m for folder in sorted(CORPUS.iterdir()) for m in read([folder], recursive=True)]
    assert [m.object for m in manifests] == printed(run(*ECHO, "-o", "json", "-R", "-f", CORPUS))
    assert not any(map(corrections, manifests))


def test_the_sample_templates_are_kubectls(run, tmp_path):
    (path := tmp_path / "object.json").write_text(json.dumps(test_jsonpath.OBJECT))
    template = "#".join(test_jsonpath.PRINTED)
    theirs = run(*ECHO, "-f", path, "-o", f"jsonpath={template}")
    assert theirs.stdout == jsonpath.render(template, test_jsonpath.OBJECT), theirs.stderr


def test_quantities_are_read_and_written_as_kubectl_does(run, tmp_path):
    (path := tmp_path / "pod.yaml").write_text(pod())
    chance = random.Random(0)
    suffixes = ["", "n", "u", "m", "k", "M", "G", "Ki", "Mi", "Gi"]
    fractions = ["0", "50", "1250", "12345678910"]
    texts = [
        f"{chance.randrange(5000)}.{chance.choice(fractions)}{chance.choice(suffixes)}"
        for _ in range(200)
    ]

    def canonical(values):
        limits = ",".join(f"r{index:03}={text}" for index, text in enumerate(values))
        result = run("set", "resources", "--local", "-f", path, "--limits", limits, "-o", "json")
        found = printed(result)
        return found and list(found[0]["spec"]["containers"][0]["resources"]["limits"].values())

    expected = [quantities.to_text(quantities.parse(t), binary=t.endswith("i")) for t in texts]
    assert canonical(texts) == expected
    amounts = test_quantities.AMOUNTS
    assert list(map(quantities.parse, canonical(amounts))) == list(amounts.values())
    assert [text for text in test_quantities.REFUSED if canonical([text])] == []
