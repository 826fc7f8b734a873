"""`--prune` and `delete` on the real cluster, with no pods."""

import os
import pty
import subprocess
import sys

import pytest

from tests.builders import claim, config_map, obj, secret, service
from tests.cluster.applying import command, deploy, doomed, idle, named, namespace, warned

PRUNE = "--release shop --prune"
UNAWAITED = {"rollsure/skip-await": "true"}
KEEP = {"helm.sh/resource-policy": "keep"}


def data():
    unbound = claim("none")
    unbound["metadata"]["annotations"] = UNAWAITED
    return unbound


def database():
    reads = [{"secretRef": {"name": "credentials"}}]
    spec = {"volumeClaimTemplates": [claim("none")]}
    return [idle(kind="StatefulSet", name="db", spec=spec, envFrom=reads), secret(key="only-copy")]


def records(kubectl):
    return kubectl.items("secrets", "rollsure/record-of")


def test_prune_deletes_only_what_the_release_dropped_and_may_lose(rollsure, kubectl, ns):
    role = obj("rbac.authorization.k8s.io/v1", "ClusterRole", ns)
    going = [config_map(), service(selector=None), role, *database()]
    staying = [data(), config_map("marked", KEEP), config_map("moved")]
    deploy(rollsure, idle(), going, staying, flags=PRUNE)
    copy = obj("v1", "ConfigMap", "copy", labels={"rollsure/release": "shop"})
    kubectl.apply(copy, config_map("stranger"))
    kubectl("label", "cm/moved", "argocd.argoproj.io/instance=platform")

    deploy(rollsure, idle(), doomed(), flags=PRUNE, exits=1)
    command(rollsure, "deploy", "-f", "-", *PRUNE.split(), stdin="# nothing\n", exits=2)
    assert kubectl.get("cm/settings")

    report = deploy(rollsure, idle(), flags=PRUNE)
    gone = {"ConfigMap/settings", "Service/app", f"ClusterRole/{ns}", "StatefulSet/db"}
    assert named(report["removed"]) == gone
    kept = {"PersistentVolumeClaim/data", "ConfigMap/marked", "Secret/credentials"}
    assert named(report["kept"]) == kept
    assert not any(map(kubectl.get, gone))

    again = deploy(rollsure, idle(), flags=PRUNE)
    assert (again["removed"], named(again["kept"])) == ([], kept)
    for name in (*kept, "cm/copy", "cm/stranger", "cm/moved"):
        assert "deletionTimestamp" not in kubectl.get(name)["metadata"]


def test_delete_goes_in_reverse_and_names_a_finalizer_that_it_never_strips(rollsure, kubectl):
    held = idle()
    held["metadata"]["finalizers"] = ["example.com/backup"]
    path = rollsure.write(config_map(), held)
    command(rollsure, "deploy", "-f", path, "--release", "shop")
    try:
        cause = command(rollsure, "delete", "-f", path, "--timeout", "2s", exits=1)["cause"]
        assert (cause["code"], cause["object"]) == ("StuckTerminating", "Deployment/app")
        assert "example.com/backup" in str(cause)
        assert "example.com/backup" in kubectl.get("deploy/app")["metadata"]["finalizers"]
        assert kubectl.get("cm/settings") and records(kubectl)
    finally:
        kubectl("patch", "deploy/app", "--type=merge", "-p", '{"metadata":{"finalizers":null}}')
    command(rollsure, "delete", "-f", path)
    assert (kubectl.get("cm/settings"), records(kubectl), kubectl.items("leases")) == (None, [], [])


def test_delete_needs_a_flag_for_data_where_nobody_can_answer(rollsure, kubectl):
    path = rollsure.write(data(), database(), config_map("marked", KEEP))
    command(rollsure, "deploy", "-f", path)
    assert "--delete-data" in command(rollsure, "delete", "-f", path, exits=2)["cause"]["fix"]
    assert len(command(rollsure, "delete", "-f", path, "--dry-run")["removed"]) == 3
    report = command(rollsure, "delete", "-f", path, "--keep-data")
    assert named(report["removed"]) == {"StatefulSet/db"}
    assert warned(report, "the claims that StatefulSet/db made stay")
    report = command(rollsure, "delete", "-f", path, "--delete-data")
    assert named(report["removed"]) == {"PersistentVolumeClaim/data", "Secret/credentials"}
    assert (kubectl.get("pvc/data"), bool(kubectl.get("cm/marked"))) == (None, True)


@pytest.mark.parametrize(("answer", "exits"), [(b"y\n", 0), (b"\n", 2)])
def test_delete_asks_on_a_terminal(rollsure, kubectl, lab, ns, answer, exits):
    kubectl.apply(data(), config_map())
    path = rollsure.write(data(), config_map())
    ours, theirs = pty.openpty()
    try:
        os.write(ours, answer)
        done = subprocess.run(
            [sys.executable, "-m", "rollsure", "delete", "-f", path, "-n", ns],
            stdin=theirs,
            capture_output=True,
            text=True,
            env=lab.environment(),
            timeout=180,
        )
    finally:
        os.close(ours)
        os.close(theirs)
    assert "PersistentVolumeClaim/data: it may hold data" in done.stderr
    assert done.returncode == exits, done.stderr
    assert [bool(kubectl.get(name)) for name in ("pvc/data", "cm/settings")] == [bool(exits)] * 2


def test_a_release_is_deleted_with_the_namespace_that_holds_its_lock(rollsure, kubectl, ns):
    path = rollsure.write(namespace(f"{ns}-own"), config_map())
    command(rollsure, "deploy", "-f", path, "-n", f"{ns}-own")
    command(rollsure, "delete", "-f", path, "-n", f"{ns}-own", "--delete-data")
    assert kubectl.get(f"ns/{ns}-own") is None
