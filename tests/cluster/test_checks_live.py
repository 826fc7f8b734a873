"""The rules that read the cluster, and what really becomes of the manifests that they flag."""

import asyncio
import json
from dataclasses import replace

import pytest

from rollsure.checks.run import check
from rollsure.core.manifest import Manifest
from rollsure.kubernetes.client import connect
from rollsure.operations.check import read_live
from tests.builders import claim, config_map, mount, obj, pod, rule, secret, service
from tests.checks.support import RECREATE, autoscaler, findings, relabelled, sound, variable
from tests.cluster.applying import has_event


def app(name="app", spec=None, **fields):
    return sound(name=name, spec={"replicas": 1, **(spec or {})}, **fields)


@pytest.fixture
def look(lab, ns):
    async def read(objects, kubeconfig):
        async with connect(str(kubeconfig)) as cluster:
            return await read_live(cluster, [Manifest(item) for item in objects], ns)

    return lambda *objects, kubeconfig=lab.kubeconfig: asyncio.run(read(objects, kubeconfig))


@pytest.fixture
def verdicts(look, ns):
    def judge(*objects, **options):
        found = check([Manifest(o) for o in objects], namespace=ns, live=look(*objects, **options))
        return [f"{one.severity} {one.rule} {one.object.name}" for one in found]

    return judge


def test_pods_wait_for_each_missing_reference_until_it_is_there(kubectl, verdicts):
    kubectl.apply(secret(user="admin"))
    apps = [
        app("map", **variable("configMap", "settings", "mode")),
        app("volume", **mount(secret={"secretName": "tls"})),
        app("account", pod={"serviceAccountName": "robot"}),
        app("key", **variable("secret", "credentials", "password")),
    ]
    assert verdicts(*apps) == [
        *(f"error missing-reference {name}" for name in ("map", "volume", "account")),
        "error missing-key key",
    ]

    kubectl.apply(apps)
    for words in ('"settings" not found', '"tls" not found', '"robot" not found', "key password"):
        kubectl.eventually(lambda words=words: has_event(kubectl, words))
    assert not any(one["status"].get("readyReplicas") for one in kubectl.items("deployments"))

    kubectl.apply(config_map(mode="a"), secret("tls", a="b"), secret(password="b"))
    kubectl.apply(obj("v1", "ServiceAccount", "robot"))
    assert verdicts(*apps) == []
    kubectl("delete", "pods", "--all", "--wait=false")  # rather than await the kubelet's retry
    for one in apps:
        kubectl.rolled_out(f"deploy/{one['metadata']['name']}")


def test_a_missing_volume_that_nothing_mounts_holds_nothing_up(kubectl, verdicts):
    idle = app(pod={"volumes": [{"name": "unmounted", "secret": {"secretName": "absent"}}]})
    assert verdicts(idle) == []
    kubectl.apply(idle)
    kubectl.rolled_out()


def test_a_pod_waits_for_its_claim_and_the_claim_for_a_volume(kubectl, verdicts, ns):
    user = app(spec=RECREATE, **mount(persistentVolumeClaim={"claimName": "data"}))
    assert verdicts(user) == ["error missing-reference app"]
    kubectl.apply(user)
    kubectl.eventually(lambda: has_event(kubectl, 'persistentvolumeclaim "data" not found'))

    assert verdicts(user, claim(ns)) == ["error no-storage-class data"]
    kubectl.apply(claim(ns))
    kubectl.eventually(lambda: has_event(kubectl, f'"{ns}" not found'))
    assert kubectl.get("pvc/data")["status"]["phase"] == "Pending"

    spec = claim(ns)["spec"] | {"capacity": {"storage": "1Mi"}, "hostPath": {"path": "/run"}}
    del spec["resources"]
    volume = obj("v1", "PersistentVolume", ns, spec=spec)
    assert verdicts(user, claim(ns), volume) == []
    kubectl.apply(volume)
    try:
        kubectl("annotate", "pvc/data", "retry=now")  # else it is tried again within 15 s
        kubectl.rolled_out()
        assert verdicts(user, claim(ns)) == []
    finally:
        kubectl("delete", "pv", ns, "--wait=false")


def test_nothing_here_serves_a_load_balancer(kubectl, look, ns):
    front = service(type="LoadBalancer", selector=None)
    kubectl.apply(front)
    live = look(front)
    # Another test may be playing the load balancer for a Service of its own.
    own = {ref: item for ref, item in live.objects.items() if ref.namespace in ("", ns)}
    live = replace(live, objects=own)

    assert (live.unread, {ref.kind for ref in own}) == ({}, {"APIService", "Node", "Service"})
    assert [one.rule for one in findings(front, live=live, namespace=ns)] == ["no-load-balancer"]
    assert kubectl.get("service/app")["status"]["loadBalancer"] == {}


def test_a_changed_selector_is_refused_and_a_new_label_is_not(kubectl, verdicts):
    def labelled(selector):
        return relabelled(app(spec={"replicas": 0}), {"app": "app", "tier": "web"}, selector)

    kubectl.apply(app(spec={"replicas": 0}))
    changed, kept = labelled(None), labelled({"app": "app"})
    assert verdicts(changed) == ["error selector-changed app"]
    assert "immutable" in kubectl.run("apply", "-f", "-", stdin=json.dumps(changed)).stderr
    assert verdicts(kept) == []
    kubectl.apply(kept)


def test_live_services_autoscalers_and_pods_are_taken_into_account(kubectl, verdicts):
    unscheduled = pod("other", spec={"schedulingGates": [{"name": "test/never"}]})
    kubectl.apply(service(), autoscaler(), unscheduled)
    assert verdicts(app(lifecycle=None)) == [
        "warning no-prestop app",
        "warning replicas-under-autoscaler app",
    ]
    fronts = [service(name, selector={"app": name}) for name in ("other", "nobody")]
    assert verdicts(*fronts) == ["warning service-selects-nothing nobody"]


def test_what_an_account_may_not_read_is_listed_and_not_judged(account, look, verdicts, ns):
    kubeconfig = account([rule("get", "configmaps")])
    release = [
        app("map", **variable("configMap", "absent", "key")),
        app("secret", **variable("secret", "absent", "key")),
        claim(ns),
        service(type="LoadBalancer", selector=None),
    ]
    assert verdicts(*release, kubeconfig=kubeconfig) == ["error missing-reference map"]
    unread = look(*release, kubeconfig=kubeconfig).unread
    assert {"Secret", "StorageClass", "Node"} <= {kind for (_, kind), _ in unread}
    assert all(unread.values())
