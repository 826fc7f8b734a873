import json
import re
import subprocess
import sys

from tests.recorded.reading import find, items, path


def why(*args, stdin=""):
    command = [sys.executable, "-m", "rollsure", "why", *map(str, args)]
    return subprocess.run(command, input=stdin, capture_output=True, text=True)


def listed(objects):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})


def test_a_dump_is_explained_with_no_kubeconfig():
    done = why("--from", path("one-of-two-fails"), "--context", "prod")
    assert (done.returncode, done.stderr) == (1, "")
    lines = [
        re.sub(r"worker(-\w+)+", "worker-X", " ".join(line.split()))
        for line in done.stdout.split("\n")
    ]
    assert lines[:7] == [
        "NAME AVAILABLE HEALTH WHY",
        "Deployment/worker 0/1 stalled "
        "ImageNotFound: image registry.test/app:9 was not found in its registry",
        "Deployment/app 1/1 healthy 1 of 1 available",
        "",
        "Deployment/worker in shop is stalled: 1 of 1 updated, 0 available",
        "`- ReplicaSet/worker-X revision 1 (new), 0 of 1 ready, registry.test/app:9",
        "`- Pod/worker-X ErrImagePull, on node-1",
    ]
    assert lines[-2] == "Next kubectl describe pod/worker-X -n shop --context prod"


def test_json_lists_every_object_with_its_state_and_cause():
    objects = items("image-tag-missing")
    report = json.loads(why("--from", "-", "-o", "json", stdin=listed(objects)).stdout)
    assert (report["schema"], report["verdict"], report["rollback"]) == (1, "failed", "none")
    first = report["objects"][0]
    assert (first["kind"], first["state"], first["health"]) == ("Deployment", "failed", "stalled")
    assert first["cause"] == report["cause"]
    assert sorted(o["name"] for o in report["objects"]) == sorted(
        o["metadata"]["name"] for o in objects
    )


def test_text_from_the_dump_stays_text_and_a_command_stays_one_command():
    pod = find(items("image-tag-missing", without=["Deployment"])[::-1], "Pod")
    pod["metadata"]["name"] = "a;b \x1b[2J"
    pod["status"] = {"phase": "Failed", "message": "::error::no\x07"}
    done = why("--from", "-", stdin=listed([pod]))
    assert not re.search("[\x07\x1b]", done.stdout)
    assert "kubectl describe 'pod/a;b \\x1b[2J' -n shop" in done.stdout


def test_a_great_many_faults_are_cut_short():
    pod = find(items("bare-pod-crash"), "Pod")
    pods = [pod | {"metadata": {"name": f"p{n}"}} for n in range(250)]
    text = why("--from", "-", stdin=listed(pods)).stdout
    assert "Not shown: 50 stalled." in text
    assert text.count("  Cause ") == 20


def test_an_empty_dump_is_bad_input():
    done = why("--from", "-")
    assert done.returncode == 2
    assert "the dump is empty" in done.stderr
