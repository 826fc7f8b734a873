import io
import os
import threading

import pytest

from rollsure.core.errors import InputError
from rollsure.manifests.read import read, read_dump, variants
from tests.manifests.samples import json_thing, names, thing


@pytest.fixture(autouse=True)
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    return write


@pytest.fixture
def program(write, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return lambda name, script: write(f"bin/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)


def said(*paths, **options):
    with pytest.raises(InputError) as raised:
        read(paths, **options)
    return f"{raised.value.summary} {raised.value.fix}"


def test_a_folder_is_read_in_byte_order_without_its_other_files(write):
    write("d/b.yml", thing("b"))
    write("d/Z.json", json_thing("z"))
    write("d/a/deep.yaml", thing("deep"))
    write("d/a.yaml", thing("a"))
    write("d/empty.yaml", "")
    for other in ("README.md", "a.yaml.orig", "._a.yaml"):
        write(f"d/{other}", "\0 not: a: manifest")
    assert names(read(["d"])) == ["z", "a", "b"]
    assert names(read(["d"], recursive=True)) == ["z", "deep", "a", "b"]
    assert read(["d"])[1].place() == "d/a.yaml:1"


def test_a_link_back_up_the_tree_is_not_followed(write, tmp_path):
    write("d/a.yaml", thing())
    (tmp_path / "d/loop").symlink_to(tmp_path / "d")
    assert names(read(["d"], recursive=True)) == ["a"]


def test_named_files_keep_their_order_whatever_their_extension(write):
    paths = [write("z.txt", thing("z")), "-", write("a", thing("a"))]
    assert names(read(paths, stdin=io.BytesIO(thing("m").encode()))) == ["z", "m", "a"]


def test_commas_and_patterns_are_expanded_unless_a_file_has_that_name(write):
    for name, file in (("a", "a.yaml"), ("b", "b.yaml"), ("c", "c,[1].txt")):
        write(file, thing(name))
    assert names(read(["b.yaml,a.yaml"])) == ["b", "a"]
    assert names(read(["*.yaml", "c,[1].txt"])) == ["a", "b", "c"]


def test_process_substitution_is_read_once_and_still_has_lines():
    reader, writer = os.pipe()
    os.write(writer, thing(rest="x: 1").encode())
    os.close(writer)
    (manifest,) = read([f"/dev/fd/{reader}"])
    os.close(reader)
    assert manifest.line_of("x") == 5


def test_a_fifo_that_brings_nothing_is_a_failed_render(write, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    writer = threading.Thread(target=fifo.write_text, args=["# nothing\n"], daemon=True)
    writer.start()
    assert "fifo: the input is empty" in said(write("a.yaml", thing()), fifo)


@pytest.mark.parametrize("text", ["", "\n", "# c\n---\n", "kind: List\nitems: []", "null"])
def test_input_with_no_objects_is_refused(write, text):
    assert "a.yaml: the input is empty" in said(write("a.yaml", text).name)


def test_a_blank_file_is_refused_even_beside_others_but_a_commented_out_one_is_not(write):
    write("a.yaml", thing())
    assert "blank.yaml: the input is empty" in said("a.yaml", write("blank.yaml", ""))
    assert names(read(["a.yaml", write("off.yaml", "# kind: Pod\n")])) == ["a"]


@pytest.mark.parametrize(
    ("paths", "words"),
    [
        ((), "no manifests were given"),
        (("absent.yaml",), "absent.yaml: no such file"),
        (("",), "is not a file name"),
        (("x" * 300,), "cannot be read"),
        (("-", "-"), "named twice"),
        (("top",), "Add -R"),
        (("top/sub/a.yaml", "top/sub"), "given twice; it is also at top/sub/a.yaml:1"),
    ],
)
def test_a_path_that_gives_nothing_usable_says_why(write, paths, words):
    write("top/sub/a.yaml", thing())
    assert words in said(*paths)


def test_a_url_suggests_a_pipe_and_keeps_its_login_out():
    message = said("https://me:hunter2@example.test/a.yaml?token=hunter2")
    assert "https://example.test/a.yaml" in message and "curl" in message
    assert "hunter2" not in message


def test_a_kustomization_given_to_f_points_to_k(write):
    write("app/a.yaml", thing())
    write("app/a-patch.yaml", thing())
    write("app/kustomization.yaml", "resources: [a.yaml]\n")
    assert "Use -k app" in said("app")


def test_a_flux_kustomization_is_an_object(write):
    text = thing().replace("example.test", "kustomize.toolkit.fluxcd.io")
    assert names(read([write("kustomization.yaml", text.replace("Thing", "Kustomization"))])) == [
        "a"
    ]


def test_a_chart_given_to_f_points_to_rollsure_helm_first(write):
    write("chart/Chart.yaml", "apiVersion: v2\nname: a\n")
    first, _, second = said("chart").partition("helm template NAME chart --include-crds")
    assert "rollsure helm upgrade --install NAME chart" in first
    assert "`lookup`" in second


def test_k_prefers_kustomize_to_kubectl(program):
    assert "neither kustomize nor kubectl" in said(kustomize=["app"])
    program("kubectl", f'echo "{thing("kubectl-$1-$2")}"')
    assert names(read([], kustomize=["app"])) == ["kubectl-kustomize-app"]
    program("kustomize", f'echo "{thing("kustomize-$1-$2")}"')
    (manifest,) = read([], kustomize=["app"])
    assert (names([manifest]), manifest.file) == (["kustomize-build-app"], "<kustomize app>")


def test_a_failed_build_is_refused_whatever_it_printed_first(program):
    program("kustomize", f"echo '{thing()}'; echo 'Error: bad patch {{k: hunter2}}' >&2; exit 1")
    message = said(kustomize=["app"])
    assert "Kustomize failed: bad patch" in message and "hunter2" not in message


def test_a_dump_may_repeat_objects_and_break_shapes(write):
    odd = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec: {containers: 1}\n"
    objects = read_dump([write("dump.yaml", f"{odd}---\n{odd}")])
    assert [obj["spec"] for obj in objects] == [{"containers": 1}] * 2


def test_objects_without_a_name_in_a_dump_each_get_their_own(write):
    generated = "metadata: {generateName: web-}"
    ends = ["", "metadata:", "metadata: {name: ''}", generated, generated, "metadata: {name: a}"]
    dump = write("dump.yaml", "---\n".join(f"apiVersion: v1\nkind: Pod\n{end}\n" for end in ends))
    found = [obj["metadata"]["name"] for obj in read_dump([dump])]
    assert found == ["unnamed-1", "unnamed-2", "unnamed-3", "web-4", "web-5", "a"]


def test_other_yaml_is_still_no_dump(write):
    with pytest.raises(InputError, match="not a Kubernetes object"):
        read_dump([write("values.yaml", "replicas: 2\n")])


def test_outputs_appended_to_one_dump_are_all_read(write):
    output = "apiVersion: v1\nitems:\n- {}\nkind: List\n"
    dump = write("dump.yaml", "".join(output.format(json_thing(name)) for name in "ab"))
    assert [obj["metadata"]["name"] for obj in read_dump([dump])] == ["a", "b"]


def test_a_dump_of_an_empty_namespace_is_not_an_error_but_an_empty_file_is(write):
    assert read_dump([write("none.yaml", "apiVersion: v1\nitems: []\nkind: List\n")]) == []
    with pytest.raises(InputError, match="the dump is empty"):
        read_dump([write("empty.yaml", "")])


def config(name, kind="ConfigMap"):
    return f"apiVersion: v1\nkind: {kind}\nmetadata:\n  name: {name}\n"


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (config("a") + config("b"), 7),
        (config("a") + config("a", "Secret"), 6),
        ("kind: List\napiVersion: v1\nitems: [{kind: A}]\n" * 2 + "items: [{kind: B}]\n", 7),
    ],
)
def test_two_objects_with_no_separator_are_refused(write, text, line):
    write("both.yaml", text)
    assert said("both.yaml").startswith(f"both.yaml:{line}: a second object seems to start here")


def test_one_object_may_repeat_its_keys_or_override_merged_ones(write):
    write("a.yaml", config("a") * 2)
    write("b.yaml", "<<: {kind: Secret, metadata: {name: x}}\n" + config("b"))
    assert names(read(["a.yaml", "b.yaml"])) == ["a", "b"]


def test_folders_may_each_hold_a_version_of_one_object_where_that_is_allowed(write):
    write("base/shared.yaml", config("shared"))
    write("prod/all.yaml", config("app") + "---\n" + config("pager"))
    write("test/all.yaml", config("app"))
    assert "given twice" in said(".", recursive=True)
    found = variants(read(["."], recursive=True, may_vary=True))
    assert [names(release) for release in found] == [["app", "shared", "pager"], ["app", "shared"]]
    assert [names(release) for release in variants(read(["base"]))] == [["shared"]]
    write("test/copy.yaml", config("app"))
    assert "given twice" in said(".", recursive=True, may_vary=True)
