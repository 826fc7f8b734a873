"""The client's verbs on the real API server."""

import asyncio
from contextlib import aclosing

import pytest

from rollsure.cluster.protocol import ApiError, Changed, Query, Resource
from rollsure.core import objects
from rollsure.core.errors import ForbiddenError, InputError, UnauthorizedError
from rollsure.core.objects import Ref, dig, uid
from rollsure.kubernetes.client import connect
from rollsure.kubernetes.settings import Timings
from tests.faults import FaultProxy


def make(kind, name, namespace, api_version="v1", **fields):
    metadata = {"name": name, "namespace": namespace, "labels": {"app": name}}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def pod(namespace, script="trap exit TERM; seq 5; sleep 600 & wait"):
    container = {"name": "app", "image": "registry.test/app:1", "command": ["sh", "-c", script]}
    return make("Pod", "p", namespace, spec={"containers": [container]})


def rule(verbs, resource="configmaps", **more):
    return [{"apiGroups": [""], "resources": [resource], "verbs": verbs, **more}]


@pytest.fixture
async def cluster(lab):
    async with connect(str(lab.kubeconfig)) as connected:
        yield connected


async def test_aggregated_and_plain_discovery_agree(lab, cluster, tmp_path):
    def built_in(found):
        return {r for r in found if r.api_version in ("v1", "apps/v1", "autoscaling/v1")}

    everything = await cluster.resources()
    assert Resource("apps/v1", "Deployment", "deployments", True, True, ("deploy",)) in everything
    scalers = [r.api_version for r in everything if r.kind == "HorizontalPodAutoscaler"]
    assert scalers == ["autoscaling/v2", "autoscaling/v1"]
    with FaultProxy(lab.kubeconfig, tmp_path) as proxy:
        for root in ("/api", "/apis"):
            proxy.answer(f"{root}$", 200, lab.request("GET", root))
        async with connect(proxy.kubeconfig()) as plain:
            assert built_in(await plain.resources()) == built_in(everything)
    with pytest.raises(InputError, match="Deployment in extensions/v1beta1"):
        await cluster.get(Ref("extensions", "Deployment", "default", "a", "v1beta1"))


async def test_any_text_survives_an_apply(cluster, ns):
    text = "".join(map(chr, range(0x300))) + "😀 \u2028 \u2029 \ufeff\ufffe\uffff \\u0041 </>"
    data = {"text": text, "large": "é" * 300_000, "quotes": '"' * 400_000}
    assert (await cluster.apply(make("ConfigMap", "a", ns, data=data)))["data"] == data


async def test_a_dry_run_changes_nothing(cluster, ns):
    wanted = make("ConfigMap", "a", ns, data={"k": "1"})
    await cluster.apply(wanted, dry_run=True)
    await cluster.create(wanted, dry_run=True)
    assert await cluster.get(Ref.of(wanted)) is None
    live = await cluster.apply(wanted)
    await cluster.patch(Ref.of(live), {"data": {"k": "2"}}, dry_run=True)
    assert await cluster.delete(Ref.of(live), uid=uid(live), dry_run=True)
    assert await cluster.get(Ref.of(live)) == live


async def test_refusals_carry_the_servers_status(cluster, ns, kubectl):
    with pytest.raises(ApiError, match=r"\.dta: field not declared"):
        await cluster.apply(make("ConfigMap", "a", ns, dta={}))
    with pytest.raises(ApiError) as caught:
        await cluster.apply(make("ConfigMap", "a", f"{ns}-absent"))
    assert caught.value.is_namespace_missing
    kubectl("create", "configmap", "a", "--from-literal", "k=theirs")
    mine = make("ConfigMap", "a", ns, data={"k": "mine"})
    with pytest.raises(ApiError) as caught:
        await cluster.apply(mine)
    assert [cause[:2] for cause in caught.value.causes] == [("FieldManagerConflict", ".data.k")]
    with pytest.raises(ApiError) as caught:
        await cluster.create(mine)
    assert caught.value.reason == "AlreadyExists"
    assert (await cluster.apply(mine, force=True))["data"] == {"k": "mine"}


async def test_admission_warns_once_and_refuses_as_an_api_error(cluster, ns):
    async def label(mode):
        labels = {f"pod-security.kubernetes.io/{mode}": "restricted"}
        await cluster.patch(Ref("", "Namespace", "", ns), {"metadata": {"labels": labels}})

    async def keep_trying():
        async with asyncio.timeout(30):
            while True:
                await cluster.apply(pod(ns), dry_run=True)
                if warnings:
                    await label("enforce")

    warnings = []
    cluster.on_warning = warnings.append
    await label("warn")
    with pytest.raises(ApiError, match="violates PodSecurity"):
        await keep_trying()
    assert [text[:45] for text in warnings] == ['would violate PodSecurity "restricted:latest"']


async def test_delete_spares_an_object_that_is_not_the_one_meant(cluster, ns):
    old = await cluster.create(make("ConfigMap", "a", ns))
    ref, version = Ref.of(old), old["metadata"]["resourceVersion"]
    await cluster.patch(ref, {"data": {"k": "1"}})
    await cluster.patch(ref, {"data": {"l": "2"}})
    assert not await cluster.delete(ref, uid="another")
    assert not await cluster.delete(ref, uid="")
    assert not await cluster.delete(ref, uid=uid(old), resource_version=version)
    assert (await cluster.get(ref))["data"] == {"k": "1", "l": "2"}
    assert await cluster.delete(ref, uid=uid(old))
    assert not await cluster.delete(ref, uid=uid(old))


async def test_lists_are_paged_and_selected(lab, ns):
    async with connect(str(lab.kubeconfig), timings=Timings(page_size=2)) as cluster:
        made = [await cluster.apply(make("ConfigMap", name, ns)) for name in "abcde"]
        listed = await cluster.list(Query("v1", "ConfigMap", ns, "app, app notin (c)"))
    assert listed.objects == made[:2] + made[3:]


async def test_a_custom_kind_works_as_soon_as_it_is_defined(cluster, ns):
    group = f"{ns}.test"
    schema = {"openAPIV3Schema": {"type": "object"}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    api = "apiextensions.k8s.io/v1"
    assert await cluster.resources(f"{group}/v1") == []
    crd = await cluster.apply(
        make("CustomResourceDefinition", f"widgets.{group}", "", api, spec=spec)
    )
    try:
        widget = await cluster.apply(make("Widget", "w", ns, f"{group}/v1"))
        assert await cluster.get(Ref.of(widget)) == widget
    finally:
        await cluster.delete(Ref.of(crd), uid=uid(crd))
    async with asyncio.timeout(60):
        while await cluster.get(Ref.of(crd)):  # noqa: ASYNC110
            await asyncio.sleep(0.1)
    assert await cluster.get(Ref.of(widget)) is None


async def test_logs_and_eviction(cluster, ns, account, kubectl):
    live = await cluster.apply(pod(ns))
    ref = Ref.of(live)
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "p"}}}
    budget = await cluster.apply(make("PodDisruptionBudget", "b", ns, "policy/v1", spec=spec))
    kubectl.eventually(lambda: dig(kubectl.get("pdb/b"), "status", "currentHealthy"))
    kubectl.eventually(lambda: "5" in kubectl("logs", "p"))
    assert await cluster.logs(ref, "app", previous=False, lines=2) == "4\n5\n"
    assert await cluster.logs(ref, "app", previous=True, lines=2) == ""
    async with connect(str(account(rule(["get"], "pods")))) as limited:
        with pytest.raises(ForbiddenError, match="may not get pods/log"):
            await limited.logs(ref, "app", previous=False, lines=2)
    assert not await cluster.evict(ref, uid=uid(live))
    await cluster.delete(Ref.of(budget), uid=uid(budget))
    assert await cluster.evict(ref, uid="another")
    assert not objects.is_terminating(await cluster.get(ref))
    assert await cluster.evict(ref, uid=uid(live))
    left = await cluster.get(ref)
    assert left is None or objects.is_terminating(left)
    assert await cluster.evict(Ref("", "Pod", ns, "gone"), uid="any")


async def test_rbac_is_told_from_a_bad_credential(lab, ns, account):
    async with connect(str(lab.kubeconfig), as_user="bob") as bob:
        with pytest.raises(ForbiddenError) as caught:
            await bob.list(Query("apps/v1", "Deployment"))
    assert caught.value.summary == '"bob" may not list deployments.apps across the cluster'
    config = account(cluster_role="admin")
    role = make("Role", "r", ns, "rbac.authorization.k8s.io/v1", rules=rule(["*"], "nodes"))
    async with connect(str(config)) as admin:
        with pytest.raises(ForbiddenError, match="attempting to grant"):
            await admin.apply(role)
    config.write_text(config.read_text().replace("eyJ", "bad"))
    async with connect(str(config)) as stranger:
        with pytest.raises(UnauthorizedError, match="did not accept"):
            await stranger.resources("v1")


@pytest.mark.parametrize("from_now", [False, True])
@pytest.mark.parametrize("verbs", [["list", "watch"], ["list"], ["get"]], ids="+".join)
async def test_changes_are_followed_with_whichever_right_there_is(
    cluster, ns, account, verbs, from_now
):
    warnings = []
    await cluster.apply(make("ConfigMap", "a", ns, data={"k": "1"}))
    async with connect(str(account(rule(verbs, resourceNames=["a"])))) as limited:
        limited.on_warning = warnings.append
        query = Query("v1", "ConfigMap", ns, fields="metadata.name=a")
        async with aclosing(limited.watch(query, from_now=from_now)) as watch:
            assert len((await anext(watch)).objects) == (0 if from_now else 1)
            changed = await cluster.apply(make("ConfigMap", "a", ns, data={"k": "2"}))
            async for item in watch:
                if item == Changed(changed) or getattr(item, "objects", ()) == [changed]:
                    break
    assert len(warnings) == (0 if "watch" in verbs else 1)
