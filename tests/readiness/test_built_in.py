import pytest

from rollsure.core.errors import InputError
from rollsure.readiness import directives
from rollsure.readiness.assess import assess, is_awaited
from tests.builders import claim, config_map, job, obj, pod, service, workload


def live(manifest, generation=2, **status):
    metadata = {**manifest["metadata"], "generation": generation}
    return {**manifest, "metadata": metadata, "status": {"observedGeneration": 2, **status}}


def counts(replicas, updated, available):
    return {"replicas": replicas, "updatedReplicas": updated, "availableReplicas": available}


def daemons(desired, updated, available):
    return {
        "desiredNumberScheduled": desired,
        "currentNumberScheduled": desired,
        "updatedNumberScheduled": updated,
        "numberAvailable": available,
    }


def having(type_, status="True"):
    return {"conditions": [{"type": type_, "status": status, "reason": "Because"}]}


def stateful(**strategy):
    return workload("StatefulSet", spec={"updateStrategy": strategy})


ADDRESS = {"loadBalancer": {"ingress": [{"ip": "10.0.0.1"}]}}
INGRESS = obj("networking.k8s.io/v1", "Ingress", "web")
CRD = obj("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.example.test")
API = obj("apiregistration.k8s.io/v1", "APIService", "v1.example.test")
CASES = {
    "complete": (live(workload(), **counts(2, 2, 2)), "ready"),
    "last generation's status": (live(workload(), 3, **counts(2, 2, 2)), "progressing"),
    "old pods make up the count": (live(workload(), **counts(3, 2, 2)), "progressing"),
    "not all available": (live(workload(), **counts(2, 2, 1)), "progressing"),
    "zero replicas": (live(workload(spec={"replicas": 0})), "ready"),
    "still scaling to zero": (live(workload(spec={"replicas": 0}), replicas=1), "progressing"),
    "paused midway": (live(workload(spec={"paused": True}), **counts(3, 1, 2)), "suspended"),
    "paused when complete": (live(workload(spec={"paused": True}), **counts(2, 2, 2)), "ready"),
    "partition reached": (
        live(stateful(rollingUpdate={"partition": 1}), **counts(2, 1, 2)),
        "ready",
    ),
    "partition not reached": (
        live(stateful(rollingUpdate={"partition": 1}), **counts(2, 0, 2)),
        "progressing",
    ),
    "on delete": (live(stateful(type="OnDelete"), **counts(2, 0, 2)), "ready"),
    "on delete, unhealthy": (live(stateful(type="OnDelete"), **counts(2, 0, 1)), "progressing"),
    "a pod yet to be scaled away": (live(stateful(), **counts(3, 3, 3)), "progressing"),
    "daemons everywhere": (live(workload("DaemonSet"), **daemons(3, 3, 3)), "ready"),
    "daemons half updated": (live(workload("DaemonSet"), **daemons(3, 2, 3)), "progressing"),
    "replica set": (live(workload("ReplicaSet"), replicas=2, availableReplicas=2), "ready"),
    "job complete": (live(job("true"), **having("Complete")), "ready"),
    "job bound to fail": (live(job("true"), **having("FailureTarget")), "failed"),
    "job retrying": (live(job("true"), failed=2, active=1), "progressing"),
    "job suspended": (live(job("true", {"suspend": True})), "suspended"),
    "pod ready": (live(pod(), phase="Running", **having("Ready")), "ready"),
    "pod failed": (live(pod(), phase="Failed"), "failed"),
    "hook pod still running": (
        live(pod(annotations={"helm.sh/hook": "pre-install"}), phase="Running", **having("Ready")),
        "progressing",
    ),
    "balancer without an address": (live(service(type="LoadBalancer")), "progressing"),
    "balancer": (live(service(type="LoadBalancer"), **ADDRESS), "ready"),
    "ingress without an address": (live(INGRESS), "unknown"),
    "ingress": (live(INGRESS, **ADDRESS), "ready"),
    "claim pending": (live(claim("fast"), phase="Pending"), "progressing"),
    "claim lost": (live(claim("fast"), phase="Lost"), "failed"),
    "volume": (live(obj("v1", "PersistentVolume", "v"), phase="Available"), "ready"),
    "namespace going": (live(obj("v1", "Namespace", "n"), phase="Terminating"), "progressing"),
    "definition": (live(CRD, **having("Established")), "ready"),
    "definition with taken names": (live(CRD, **having("NamesAccepted", "False")), "failed"),
    "api down": (live(API, **having("Available", "False")), "progressing"),
}


@pytest.mark.parametrize("name", CASES)
def test_each_kind_has_its_rule(name):
    found, state = CASES[name]
    assert assess(found).state == state


def test_pods_left_on_the_old_revision_are_noted():
    assert (
        assess(CASES["partition reached"][0]).note == "partition 1 leaves 1 pod on the old revision"
    )


def annotated(manifest, annotations):
    return {**manifest, "metadata": {**manifest["metadata"], "annotations": annotations}}


def state_under(found, annotations):
    return assess(found, directives=directives.read(annotated(found, annotations))).state


def test_wait_for_replaces_the_rule_but_not_the_generation_check():
    one_up = {"rollsure/wait-for": "jsonpath={.status.availableReplicas}=1"}
    assert state_under(live(workload(), **counts(2, 2, 1)), one_up) == "ready"
    assert state_under(live(workload(), 3, **counts(2, 2, 1)), one_up) == "progressing"


def test_a_failed_job_fails_whatever_it_is_awaited_for():
    failed = live(job("true"), **having("Failed"))
    assert state_under(failed, {"pulumi.com/waitFor": "condition=Complete"}) == "failed"


def test_fail_if_needs_only_one_match():
    shards = live(obj("example.test/v1", "Widget", "w"), shards=[{"is": "Up"}, {"is": "Down"}])
    assert (
        state_under(shards, {"rollsure/fail-if": "jsonpath={.status.shards[*].is}=Down"})
        == "failed"
    )


def test_our_annotation_wins_over_pulumis():
    both = {"rollsure/timeout": "2m", "pulumi.com/timeoutSeconds": "30"}
    assert directives.read(annotated(workload(), both)).timeout == 120
    assert directives.read(annotated(workload(), {"pulumi.com/timeoutSeconds": "30"})).timeout == 30


def test_only_what_has_a_rule_is_awaited():
    skipped = annotated(workload(), {"pulumi.com/skipAwait": "true"})
    assert is_awaited(workload()) and not is_awaited(config_map())
    assert not is_awaited(skipped, directives.read(skipped))


@pytest.mark.parametrize(
    ("key", "value", "hint"),
    [
        ("rollsure/timeout", "30", "30s"),
        ("rollsure/skip-await", "yes", '"true" or "false"'),
        ("rollsure/patience", "CrashLop=1m", "Did you mean CrashLoop?"),
        ("rollsure/patience", "CrashLoop", "CODE=DURATION"),
        ("pulumi.com/timeoutSeconds", "5m", '"300"'),
    ],
)
def test_a_malformed_annotation_is_named(key, value, hint):
    with pytest.raises(InputError) as raised:
        directives.read(annotated(workload(), {key: value}))
    assert key in raised.value.summary and hint in raised.value.fix
