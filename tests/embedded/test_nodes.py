"""The scheduler and the kubelet."""

import pytest

from rollsure.core import kinds
from rollsure.core.field_schema import REQUIRED
from rollsure.core.objects import condition, is_true
from rollsure.embedded.cluster import START
from tests.embedded.builders import (
    claim,
    cluster,
    events,
    images,
    obj,
    pod,
    reason,
    ref,
    settled,
    virtual,
    workload,
)

_TERM = {"labelSelector": {"matchLabels": {"app": "app"}}, "topologyKey": "kubernetes.io/hostname"}
_APART = {"affinity": {"podAntiAffinity": {REQUIRED: [_TERM]}}}
_BESIDE_DB = {
    "affinity": {
        "podAffinity": {REQUIRED: [{**_TERM, "labelSelector": {"matchLabels": {"app": "db"}}}]}
    }
}
_BY_ZONE = {**_TERM, "topologyKey": "zone", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
_USES_DATA = {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]}
_CONSTRAINTS = [
    ("cpu=1", {"container": {"resources": {"requests": {"cpu": "600m"}}}}, "1 Insufficient cpu"),
    ("1", {"container": {"resources": {"limits": {"a.test/gpu": 1}}}}, "1 Insufficient a.test/gpu"),
    ("pods=1", {}, "1 Too many pods"),
    ("taint=k=v:NoSchedule", {}, "1 node(s) had untolerated taint {k: v}"),
    ("1", {"pod_spec": {"nodeSelector": {"a": "b"}}}, "didn't match Pod's node affinity/selector"),
    ("1", {"pod_spec": _APART}, "didn't match pod anti-affinity rules"),
    ("1", {"pod_spec": _BESIDE_DB}, "didn't match pod affinity rules"),
    ("1", {"pod_spec": {"topologySpreadConstraints": [_BY_ZONE]}}, "(missing required label)"),
    (
        "1",
        {"container": {"ports": [{"containerPort": 1, "hostPort": 1}]}},
        "didn't have free ports",
    ),
]


def probe(**fields):
    return {"httpGet": {"port": 80}, **fields}


def state(found):
    return found["status"]["containerStatuses"][0]


@pytest.mark.parametrize(("nodes", "spec", "why"), _CONSTRAINTS)
@virtual
async def test_described_nodes_refuse_a_pod_in_the_schedulers_words(nodes, spec, why):
    here = cluster(on=nodes)
    await settled(here, workload(replicas=2, **spec))
    assert why in condition(here.objects(kinds.POD)[-1], "PodScheduled")["message"]
    assert why in events(here, "FailedScheduling")[-1]


@pytest.mark.parametrize("spec", [spec for _, spec, _ in _CONSTRAINTS])
@virtual
async def test_nodes_that_nobody_described_take_any_pod(spec):
    assert (await settled(cluster(), workload(replicas=9, **spec)))["status"]["readyReplicas"] == 9


@pytest.mark.parametrize(
    ("nodes", "why"), [("2", "ProgressDeadlineExceeded"), ("3", "NewReplicaSetAvailable")]
)
@virtual
async def test_anti_affinity_lets_a_rollout_through_only_with_a_spare_node(nodes, why):
    here = cluster(on=nodes)
    await settled(here, workload(1, replicas=2, pod_spec=_APART))
    assert reason(await settled(here, workload(2, replicas=2, pod_spec=_APART))) == why


@virtual
async def test_pods_are_spread_over_zones_of_unequal_size():
    here = cluster(on=["3,label=zone=a", "label=zone=b"])
    await settled(here, workload(replicas=6, pod_spec={"topologySpreadConstraints": [_BY_ZONE]}))
    assert [one["spec"]["nodeName"] for one in here.objects(kinds.POD)].count("node-4") == 3


@virtual
async def test_a_waiting_pod_is_placed_when_a_node_comes_to_suit_it():
    here = cluster(on="taint=k=v:NoSchedule")
    spec = {"nodeSelector": {"a": "b"}, "tolerations": [{"key": "k", "value": "v"}]}
    assert not is_true(await settled(here, pod(spec=spec)), "Ready")
    await here.patch(ref("Node", "node-1"), {"metadata": {"labels": {"a": "b"}}})
    assert is_true(await settled(here, pod(spec=spec)), "Ready")


@pytest.mark.parametrize(
    ("nodes", "mode", "event"),
    [
        ((), "ReadWriteOnce", None),
        ("1", "ReadWriteOnce", None),
        ("2", "ReadWriteMany", None),
        ("2", "ReadWriteOnce", "FailedAttachVolume"),
        ((), "ReadWriteOncePod", "FailedScheduling"),
    ],
)
@virtual
async def test_a_surge_pod_is_blocked_by_a_volume_that_it_cannot_share(nodes, mode, event):
    here = cluster(on=nodes)
    await settled(here, claim(mode=mode), workload(1, pod_spec=_USES_DATA))
    await settled(here, workload(2, pod_spec=_USES_DATA))
    assert len(images(here)) == (2 if event else 1)
    assert bool(events(here, event)) == bool(event)
    await here.patch(
        ref("Deployment"), {"spec": {"strategy": {"type": "Recreate", "rollingUpdate": None}}}
    )
    await here.settle()
    assert [is_true(one, "Ready") for one in here.objects(kinds.POD)] == [True]


@virtual
async def test_a_claim_that_waits_for_its_first_consumer_binds_with_it():
    here = cluster(on="2")
    late = obj(
        "StorageClass", "late", provisioner="a.test/csi", volumeBindingMode="WaitForFirstConsumer"
    )
    assert (await settled(here, late, claim(storageClassName="late")))["status"][
        "phase"
    ] == "Pending"
    assert is_true(await settled(here, pod(spec=_USES_DATA)), "Ready")


@virtual
async def test_an_unknown_storage_class_is_assumed_and_said_to_be():
    here, warnings = cluster(), []
    here.on_warning = warnings.append
    assert (await settled(here, claim(storageClassName="ssd")))["status"]["phase"] == "Bound"
    assert warnings == ['the storage class "ssd" is assumed to exist']
    here.assumed.clear()
    await settled(here, claim("other", storageClassName="ssd"))
    assert events(here, "ProvisioningFailed") == ['storageclass.storage.k8s.io "ssd" not found']


@pytest.mark.parametrize(
    ("starts_in", "container", "seconds"),
    [
        ("0s", {}, 1),
        ("20s", {}, 21),
        ("0s", {"readinessProbe": probe(periodSeconds=2, initialDelaySeconds=5)}, 7),
        ("12s", {"readinessProbe": probe(periodSeconds=5, successThreshold=2)}, 21),
        ("25s", {"readinessProbe": probe(), "livenessProbe": probe()}, 31),
        ("0s", {"livenessProbe": probe(periodSeconds=1, failureThreshold=1)}, 1),
        ("50s", {"startupProbe": probe(failureThreshold=9), "livenessProbe": probe()}, 51),
    ],
)
@virtual
async def test_a_pod_is_ready_when_its_probes_find_it_so(starts_in, container, seconds):
    here = cluster(f"app=starts-in:{starts_in}")
    found = await settled(here, pod(**container))
    assert (is_true(found, "Ready"), state(found)["restartCount"]) == (True, 0)
    assert here.now() - START == seconds


@pytest.mark.parametrize("kind", ["liveness", "startup"])
@virtual
async def test_a_probe_kills_a_container_that_starts_too_slowly(kind):
    here = cluster("app=starts-in:31s")
    found = await settled(here, pod(**{f"{kind}Probe": probe()}))
    assert state(found)["lastState"]["terminated"]["exitCode"] == 143
    assert events(here, "Killing") == [f"Container app failed {kind} probe, will be restarted"]
    assert events(here, "Unhealthy")[0].startswith(f'{kind.title()} probe failed: Get "http://10.')


@virtual
async def test_a_crash_is_restarted_at_once_and_then_ever_later():
    here, starts = cluster("app=crashes"), {}

    def note(time, old, new):
        if new["kind"] == "Pod" and new["status"].get("containerStatuses"):
            starts.setdefault(state(new)["restartCount"], time - START)

    here.observe(note)
    await here.apply(pod())
    await here.sleep(60)
    found = await here.get(ref("Pod"))
    assert starts == {0: 0, 1: 2.5, 2: 14, 3: 35.5}
    assert state(found)["state"]["waiting"]["message"].startswith("back-off 40s restarting failed")
    assert "no container ran" in await here.logs(ref("Pod"), "app", previous=True, lines=5)


@virtual
async def test_init_containers_run_in_turn_and_sidecars_stay():
    here = cluster("init=starts-in:5s", "bad=crashes")
    init = [{"name": "a", "image": "init"}, {"name": "b", "image": "x", "restartPolicy": "Always"}]
    found = await settled(here, pod(spec={"initContainers": init}))
    assert (is_true(found, "Ready"), here.now() - START) == (True, 6)
    assert [[*one["state"]] for one in found["status"]["initContainerStatuses"]] == [
        ["terminated"],
        ["running"],
    ]
    found = await settled(
        here, pod(name="b", spec={"initContainers": [{"name": "a", "image": "bad"}]})
    )
    assert condition(found, "Initialized")["message"] == "containers with incomplete status: [a]"
    assert state(found)["state"] == {"waiting": {"reason": "PodInitializing"}}


@virtual
async def test_a_pod_starts_once_its_configuration_arrives():
    here = cluster()
    reads = pod(
        envFrom=[{"secretRef": {"name": "app"}}, {"secretRef": {"name": "b", "optional": True}}]
    )
    assert (
        state(await settled(here, reads))["state"]["waiting"]["message"] == 'secret "app" not found'
    )
    assert is_true(await settled(here, obj("Secret"), reads), "Ready")


@pytest.mark.parametrize(("sleep", "seconds"), [(5, 6), (99, 30)])
@virtual
async def test_stopping_takes_the_pre_stop_sleep_within_the_grace_period(sleep, seconds):
    here = cluster()
    await settled(
        here, pod(lifecycle={"preStop": {"exec": {"command": ["sh", "-c", f"sleep {sleep}"]}}})
    )
    start = here.now()
    await here.delete(ref("Pod"), uid="")
    await here.settle()
    assert (images(here), here.now() - start) == ([], seconds)


@virtual
async def test_pod_security_refuses_a_privileged_pod():
    here = cluster()
    strict = obj(
        "Namespace", "default", {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}
    )
    found = await settled(
        here, strict, workload(container={"securityContext": {"privileged": True}})
    )
    assert (
        'violates PodSecurity "baseline:latest": privileged'
        in condition(found, "ReplicaFailure")["message"]
    )


def _rbac(kind, **fields):
    return {**obj(kind, **fields), "apiVersion": "rbac.authorization.k8s.io/v1"}


def _maker(verb="create", argument="--secret=tls"):
    return [
        _rbac("Role", rules=[{"resources": ["secrets"], "verbs": [verb]}]),
        _rbac(
            "RoleBinding",
            roleRef={"kind": "Role", "name": "app"},
            subjects=[{"kind": "ServiceAccount", "name": "default"}],
        ),
        pod(name="maker", args=[argument]),
    ]


def _custom(kind, name, **spec):
    return [{**obj(kind, name, spec=spec), "apiVersion": "a.test/v1"}]


@pytest.mark.parametrize(
    ("others", "producer"),
    [
        (_maker(), "the service account default"),
        (_maker(verb="get"), None),
        (_maker(argument="--secret=tls-2"), None),
        (_custom("Certificate", "web", secretName="tls"), "Certificate/web"),
        (_custom("SealedSecret", "tls"), "SealedSecret/tls"),
        (_custom("ExternalSecret", "tls", target={"name": "other"}), None),
    ],
)
@virtual
async def test_a_secret_that_the_release_itself_would_make_is_assumed_and_said_to_be(
    others, producer
):
    here, warnings = cluster(), []
    here.on_warning = warnings.append
    reads = pod(envFrom=[{"secretRef": {"name": "tls"}}])
    await settled(here, reads)
    assert is_true(await settled(here, *others, reads), "Ready") == bool(producer)
    assert warnings == [f"Secret/tls is assumed to be made by {producer}"] * bool(producer)
