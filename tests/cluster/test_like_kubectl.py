"""kubectl and the API server are the reference for how input is read."""

import json
import random
import re
import subprocess
from pathlib import Path

import pytest

from rollsure.core import durations, field_schema, jsonpath, quantities
from rollsure.core.errors import InputError
from rollsure.core.spelling import corrections
from rollsure.manifests.convert import from_objects
from rollsure.manifests.read import read
from rollsure.manifests.removed import REMOVED
from tests.core import test_durations, test_jsonpath, test_quantities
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
def run(lab):
    return lambda *args: subprocess.run(
        [lab.kubectl, *map(str, args)], env=lab.environment(), capture_output=True, text=True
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


def test_a_kustomization_gives_the_same_objects(run, lab, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(lab.kubectl).parent))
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


def test_durations_are_read_as_kubectl_does(run):
    for text, seconds in test_durations.SECONDS.items():
        if seconds >= 0.5:  # the request's address holds the duration as Go prints it
            log = run("get", "--raw", "/version", "--request-timeout", text, "-v", "6").stderr
            assert durations.parse(re.search(r"\?timeout=([\w.]+)", log)[1]) == seconds
    accepted = [
        text
        for text in test_durations.REFUSED
        if run("rollout", "status", f"--timeout={text}", "--help").returncode == 0
    ]
    assert accepted == ["-5s"]


def test_the_table_of_shapes_agrees_with_the_servers_schema(lab):
    checked = set()
    for api in ("", "apps", "batch", "autoscaling", "policy", "networking.k8s.io"):
        address = f"apis/{api}/v{2 if api == 'autoscaling' else 1}" if api else "api/v1"
        schemas = lab.request("GET", f"/openapi/v3/{address}")["components"]["schemas"]
        for schema in schemas.values():
            for served in schema.get("x-kubernetes-group-version-kind", ()):
                if (type_ := field_schema.type_of((served["group"], served["kind"]))) != "Object":
                    assert list(disagreements(type_, schema, schemas, type_)) == []
                    checked.add(type_)
    assert len(checked) == 17


def disagreements(type_, schema, schemas, path):
    reference = schema.get("allOf", [schema])[0].get("$ref", "").rpartition("/")[2]
    schema = schemas.get(reference, schema)
    if shape := field_schema.shape(type_):
        for name, field in schema["properties"].items():
            if name in shape.fields:
                yield from disagreements(shape.fields[name], field, schemas, f"{path}.{name}")
            else:
                yield f"{path}.{name} is not in the table"
    elif type_[0] == "[":
        yield from disagreements(type_[1:-1], schema["items"], schemas, path)
    elif type_[0] == "{":
        assert schema["type"] == "object", path
        for part in schema.get("properties", {"": schema.get("additionalProperties")}).values():
            yield from disagreements(type_[1:-1], part or {}, schemas, path)
    elif type_ != "any":
        found = reference.rpartition(".")[2] if "oneOf" in schema else schema["type"]
        wanted = {"int": "integer", "bool": "boolean", "quantity": "Quantity"}
        if found != (wanted | dict.fromkeys(("port", "count"), "IntOrString")).get(type_, "string"):
            yield f"{path} is {found}, not {type_}"


def test_every_kind_that_the_server_serves_is_accepted(run):
    rows = [line.split() for line in run("api-resources", "--no-headers").stdout.splitlines()]
    objects = [{"apiVersion": row[-3], "kind": row[-1], "metadata": {"name": "a"}} for row in rows]
    assert len(from_objects(objects)) > 50


def test_the_server_serves_no_version_that_is_called_removed(run):
    served = set(run("api-versions").stdout.split())
    assert "apps/v1" in served
    assert served.isdisjoint(version for version, _ in REMOVED)
