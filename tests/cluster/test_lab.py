"""The lab and its fixtures behave as the other tests assume."""

import json
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.builders import config_map, crd, obj, pod, rule, service, workload
from tests.lab import lifecycle
from tests.lab.waiting import eventually

pytestmark = pytest.mark.extended


def fetch(lab, address):
    return lab.exec(["busybox", "timeout", "3", "busybox", "wget", "-qO-", f"http://{address}/"])


def test_a_service_routes_to_real_pods(lab, kubectl):
    kubectl.apply(workload(tag=3, spec={"replicas": 1}), service())
    kubectl.rolled_out("deploy/app")
    address = kubectl.get("svc/app")["spec"]["clusterIP"]
    assert kubectl.eventually(lambda: fetch(lab, address).stdout) == "3\n"


@pytest.mark.parametrize(
    ("image", "words"),
    [("registry.test/app:9", "not found"), ("private.test/app:1", "401 Unauthorized")],
)
def test_the_registries_refuse_as_real_ones_do(kubectl, image, words):
    kubectl.apply(pod(image=image))
    failures = kubectl.eventually(
        lambda: [event for event in kubectl.items("events") if "to pull" in event["message"]]
    )
    assert words in failures[0]["message"]


def test_direct_reads_agree_with_kubectl(kubectl):
    kubectl.apply([config_map(colour="y"), obj("v1", "ConfigMap", "marked", labels={"a": "b"})])
    printed = json.loads(kubectl("get", "cm/marked", "-o", "json", "--show-managed-fields"))
    assert kubectl.get("cm/marked") == printed
    assert kubectl.items("ConfigMap", "a=b") == [printed]
    assert kubectl.get("configmaps/absent") is None


def test_any_other_kind_is_read_through_kubectl(kubectl, ns):
    group = f"{ns}.example.com"
    kubectl.apply(crd(group))
    kubectl.eventually(lambda: kubectl.apply(obj(f"{group}/v1", "Widget", "one", spec={"size": 3})))
    assert kubectl.get(f"widgets.{group}/one")["spec"] == {"size": 3}
    assert len(kubectl.items(f"widgets.{group}")) == 1
    assert kubectl.get(f"widgets.{group}/absent") is None
    kubectl("delete", f"crd/widgets.{group}", "--wait=false")


@pytest.mark.parametrize(
    ("rights", "allowed"),
    [
        ({}, []),
        ({"rules": [rule("list", "secrets")]}, ["secrets"]),
        ({"cluster_role": "view"}, ["pods"]),
        ({"rules": [rule("list", "nodes")], "cluster_wide": True}, ["nodes"]),
    ],
)
def test_an_account_has_only_the_rights_it_was_given(kubectl, account, rights, allowed):
    flag = f"--kubeconfig={account(**rights)}"
    answers = {kind: kubectl.run(flag, "get", kind) for kind in ("nodes", "pods", "secrets")}
    assert [kind for kind, run in answers.items() if "Forbidden" not in run.stderr] == allowed
    assert all(answers[kind].returncode == 0 for kind in allowed)


def test_a_written_manifest_holds_every_object_unchanged(rollsure, kubectl):
    kubectl("apply", "-f", rollsure.write([config_map(a="y", b="1e3")], service()))
    assert kubectl.get("cm/settings")["data"] == {"a": "y", "b": "1e3"}
    assert kubectl.get("svc/app")


@pytest.mark.exclusive
def test_the_cluster_keeps_its_objects_and_works_after_an_outage(lab, kubectl):
    kubectl.apply(config_map(colour="red"))
    with lab.outage():
        assert not lab.is_serving()
    assert kubectl.get("cm/settings")["data"] == {"colour": "red"}
    kubectl.apply(workload(spec={"replicas": 1}))
    kubectl.rolled_out("deploy/app")


@pytest.mark.exclusive
def test_a_second_lab_runs_beside_this_one_and_ends_when_its_owner_is_killed(lab):
    # Not tmp_path: the path of a socket must be short.
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(["cat"], stdin=subprocess.PIPE) as owner,
    ):
        second = lifecycle.up(Path(folder, "lab"), owner=owner.pid)
        cgroups = [Path(line) for line in (second.state / "cgroups").read_text().splitlines()]
        assert second.server != lab.server
        assert second.is_serving()
        owner.kill()
        eventually(lambda: not second.state.exists())
    # A cgroup cannot be removed while any process is in it.
    assert cgroups
    assert not any(cgroup.exists() for cgroup in cgroups)
    assert lab.is_serving()
