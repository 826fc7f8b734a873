"""The API server. tests/conformance holds its defaults and refusals against the real one's."""

import copy
from contextlib import aclosing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollsure.cluster.protocol import ApiError, Query
from rollsure.core import kinds
from rollsure.core.errors import InputError, RollsureError
from rollsure.core.objects import Ref, is_true, name, uid
from rollsure.embedded import clock
from tests.conformance.answers import APPLIES, FAULTS
from tests.embedded.builders import cluster, images, obj, pod, ref, settled, virtual, workload

_WIDGET = {"apiVersion": "a.test/v1", "kind": "Widget", "metadata": {"name": "w"}, "spec": {"a": 1}}
_CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "widgets.a.test"},
    "spec": {
        "group": "a.test",
        "scope": "Cluster",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [{"name": "v1", "served": True, "subresources": {"status": {}}}],
    },
}


@virtual
async def test_a_repeated_apply_or_a_dry_run_writes_nothing():
    here, writes = cluster(), []
    live = await settled(here, workload(1))
    here.observe(lambda *write: writes.append(write))
    assert await here.apply(workload(1)) == live
    assert (await here.apply(workload(2), dry_run=True))["metadata"]["generation"] == 2
    await here.create(obj("ConfigMap"), dry_run=True)
    await here.patch(ref("Deployment"), {"spec": {"replicas": 3}}, dry_run=True)
    assert await here.delete(ref("Deployment"), uid=uid(live), dry_run=True)
    await here.settle()
    assert writes == []


@virtual
async def test_no_object_changes_once_it_has_been_handed_over():
    here, seen = cluster("app:2=crashes"), []
    here.observe(lambda _, old, new: seen.append((new, copy.deepcopy(new))))
    for tag in (1, 2, 1):
        for kind in ("Deployment", "StatefulSet", "DaemonSet"):
            manifest = workload(tag, kind, kind.lower())
            await settled(here, manifest)
            assert manifest == workload(tag, kind, kind.lower())
            manifest["spec"]["template"]["spec"]["containers"][0].clear()
    assert all(found == as_it_was for found, as_it_was in seen)


@virtual
async def test_apply_keeps_what_someone_else_has_set():
    here = cluster()
    await here.apply(workload(replicas=2))
    edit = {"containers": [{"name": "app", "image": "app:1", "env": [{"name": "A", "value": "b"}]}]}
    await here.patch(ref("Deployment"), {"spec": {"replicas": 5, "template": {"spec": edit}}})
    spec = (await here.apply(workload(2)))["spec"]
    [container] = spec["template"]["spec"]["containers"]
    assert (spec["replicas"], container["image"], len(container["env"])) == (5, "app:2", 1)


@virtual
async def test_preconditions_guard_patches_and_deletes():
    here = cluster()
    first = await here.create(obj("ConfigMap"))
    stale = first["metadata"]["resourceVersion"]
    await here.patch(ref("ConfigMap"), {"data": {"a": "b"}})
    for request, status, why in [
        (lambda: here.create(obj("ConfigMap")), 409, "AlreadyExists"),
        (
            lambda: here.patch(ref("ConfigMap"), {"metadata": {"resourceVersion": stale}}),
            409,
            "Conflict",
        ),
        (
            lambda: here.apply(obj("ConfigMap", metadata={"resourceVersion": stale})),
            409,
            "Conflict",
        ),
        (lambda: here.patch(ref("ConfigMap", "absent"), {}), 404, "NotFound"),
    ]:
        with pytest.raises(ApiError) as refusal:
            await request()
        assert (refusal.value.status, refusal.value.reason) == (status, why)
    assert not await here.delete(ref("ConfigMap"), uid="other")
    assert not await here.delete(ref("ConfigMap"), uid=uid(first), resource_version=stale)
    assert await here.delete(ref("ConfigMap"), uid=uid(first))
    assert not await here.delete(ref("ConfigMap"), uid=uid(first))


@virtual
async def test_a_missing_namespace_is_told_from_other_refusals():
    with pytest.raises(ApiError) as refusal:
        await cluster().apply(obj("ConfigMap", metadata={"namespace": "absent"}))
    assert refusal.value.is_namespace_missing


@pytest.mark.parametrize(
    ("manifest", "named"),
    [
        (workload(replicas="2"), ".spec.replicas: expected numeric"),
        (workload(replica=2), ".spec.replica: field not declared"),
        (workload(pod_spec={"readinessProbe": {}}), ".spec.readinessProbe: field not declared"),
        (obj("Secret", stringData={"pin": 1234}), ".stringData.pin: expected string, got numeric"),
    ],
)
@virtual
async def test_a_wrong_type_or_a_misplaced_field_is_refused_without_its_value(manifest, named):
    with pytest.raises(ApiError) as refusal:
        await cluster().apply(manifest)
    assert named in refusal.value.summary
    assert "1234" not in refusal.value.summary


def _places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if key not in ("apiVersion", "kind"):
            yield value, key
        if isinstance(item, dict | list):
            yield from _places(item)


_SAMPLES = [*APPLIES.values(), *(objects for _, objects in FAULTS.values()), [_CRD]]


@settings(max_examples=300, derandomize=True)
@given(st.sampled_from(_SAMPLES), st.data())
def test_a_damaged_manifest_is_refused_or_run_but_breaks_nothing(sample, data):
    objects = copy.deepcopy([one for one in sample if "kind" in one])
    holder, key = data.draw(st.sampled_from([place for one in objects for place in _places(one)]))
    holder[key] = data.draw(
        st.sampled_from([None, "", "x", 0, -1, 1.5, True, [], {}, [{}], [None]])
    )
    here = cluster(on="2")
    for one in objects:
        before = here.objects()
        try:
            stored = clock.run(here.apply(one))
        except RollsureError:
            assert here.objects() == before
        else:
            assert uid(stored) in map(uid, here.objects())
        assert clock.run(here.settle())
    healthy = workload(name="healthy")
    healthy["metadata"]["namespace"] = "kube-system"  # out of reach of a quota in the sample
    assert clock.run(settled(here, healthy))["status"]["availableReplicas"] == 1


@virtual
async def test_a_watch_reports_objects_that_enter_and_leave_its_selector():
    here = cluster()
    await here.apply(obj("ConfigMap", "a", {"labels": {"in": "yes"}}))
    async with aclosing(here.watch(Query("v1", "ConfigMap", "default", labels="in=yes"))) as watch:
        assert [name(one) for one in (await anext(watch)).objects] == ["a"]
        await here.apply(obj("ConfigMap", "other"))
        await here.apply(obj("ConfigMap", "b", {"labels": {"in": "yes"}}))
        await here.apply(obj("ConfigMap", "a"))
        seen = [await anext(watch), await anext(watch)]
    assert [(name(one.object), one.deleted) for one in seen] == [("b", False), ("a", True)]
    assert int(seen[0].object["metadata"]["resourceVersion"]) < int(
        seen[1].object["metadata"]["resourceVersion"]
    )


@virtual
async def test_fields_select_events():
    here = cluster("app=missing")
    await settled(here, pod(name="a"), pod(name="b"), workload())
    found = await here.list(Query("v1", "Event", fields="involvedObject.name=a,type!=Normal"))
    assert {one["involvedObject"]["name"] for one in found.objects} == {"a"}
    with pytest.raises(ApiError, match="field label not supported"):
        await here.list(Query("v1", "Event", fields="message=a"))


@pytest.mark.parametrize(
    ("propagation", "owner_lingers", "pods_left"),
    [("Background", False, 0), ("Foreground", True, 0), ("Orphan", False, 2)],
)
@virtual
async def test_dependents_follow_their_owner(propagation, owner_lingers, pods_left):
    here = cluster()
    live = await settled(here, workload(replicas=2))
    await here.delete(ref("Deployment"), uid=uid(live), propagation=propagation)
    await here.sleep(0.5)
    assert bool(await here.get(ref("Deployment"))) == owner_lingers
    await here.settle()
    assert (await here.get(ref("Deployment")), len(images(here))) == (None, pods_left)


@virtual
async def test_a_finalizer_holds_its_object_and_that_its_namespace():
    here = cluster()
    await settled(here, workload(), obj("ConfigMap", metadata={"finalizers": ["a.test/hold"]}))
    await here.delete(ref("Namespace", "default"), uid="")
    await here.settle()
    status = (await here.get(ref("Namespace", "default")))["status"]
    assert "a.test/hold in 1 resource" in status["conditions"][0]["message"]
    await here.patch(ref("ConfigMap"), {"metadata": {"finalizers": None}})
    await here.settle()
    assert await here.get(ref("Namespace", "default")) is None


@virtual
async def test_a_crd_serves_its_kind_until_it_is_deleted():
    here = cluster()
    here.serve([_CRD, _WIDGET])
    assert await here.resources("a.test/v1") == []
    assert is_true(await settled(here, _CRD), "Established")
    [resource] = await here.resources("a.test/v1")
    assert (resource.namespaced, resource.has_status) == (False, True)
    assert "status" not in await here.apply({**_WIDGET, "status": {"phase": "Ready"}})
    await here.delete(Ref.of(_CRD), uid="")
    await here.settle()
    assert await here.resources("a.test/v1") == []


@virtual
async def test_unknown_groups_are_stored_but_removed_versions_are_not_served():
    here = cluster()
    old = {**workload(), "apiVersion": "extensions/v1beta1"}
    here.serve([_WIDGET, old])
    assert [one.kind for one in await here.resources("a.test/v1")] == ["Widget"]
    await settled(here, _WIDGET, workload())
    with pytest.raises(InputError, match="does not serve Deployment in extensions/v1beta1"):
        await here.apply(old)


@virtual
async def test_a_disruption_budget_holds_back_an_eviction():
    here = cluster()
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "app"}}}
    await settled(here, obj("PodDisruptionBudget", spec=spec), workload(replicas=2))
    first, second = here.objects(kinds.POD)
    assert await here.evict(Ref.of(first), uid=uid(first))
    assert not await here.evict(Ref.of(second), uid=uid(second))
    await here.settle()
    assert await here.evict(Ref.of(second), uid=uid(second))


@virtual
async def test_more_pods_than_memory_would_hold_are_refused():
    with pytest.raises(InputError, match="asks for 2000000 pods"):
        await cluster().apply(workload(replicas=2_000_000))
