"""Starting from another cluster's objects. tests/conformance does so with a real cluster's."""

import json

import pytest

from rollsure.core import kinds
from rollsure.core.objects import condition, group_kind, is_true
from tests.embedded.builders import (
    cluster,
    events,
    images,
    job,
    obj,
    pod,
    reason,
    settled,
    virtual,
    workload,
)

_ALL = [workload(1, kind, kind.lower()) for kind in ("Deployment", "StatefulSet", "DaemonSet")]


async def live(*objects, assumed=(), on="2", without=()):
    there = cluster(*assumed, on=on)
    await there.sleep(1000)
    await settled(there, *objects)
    found = [one for one in there.objects() if group_kind(one) not in without]
    return json.loads(json.dumps(found))


@pytest.mark.parametrize(
    "without", [(), (kinds.CONTROLLER_REVISION,), (kinds.REPLICA_SET, kinds.DEPLOYMENT)]
)
@virtual
async def test_what_is_loaded_is_not_disturbed(without):
    objects = await live(
        *_ALL, job(), pod("bad", "bad"), assumed=["app:bad=crashes"], without=without
    )
    here = cluster()
    here.load(objects)
    await here.sleep(3600)
    kept = [one for one in objects if one["kind"] != "Event"]
    assert [one for one in kept if one not in here.objects()] == []
    assert len(images(here)) == 6


@virtual
async def test_a_rollout_starts_from_the_loaded_pods_and_nodes():
    big = {"resources": {"requests": {"cpu": "1"}}}
    here = cluster()
    here.load(await live(workload(1, container=big), pod(name="tenant", **big), on="cpu=2"))
    assert reason(await settled(here, workload(2, container=big))) == "ProgressDeadlineExceeded"
    assert events(here, "FailedScheduling") == ["0/1 nodes are available: 1 Insufficient cpu."]


@virtual
async def test_a_quota_counts_pods_that_were_not_loaded():
    quota = obj("ResourceQuota", spec={"hard": {"pods": "1"}})
    here = cluster()
    here.load(await live(quota, pod(), without=[kinds.POD]))
    assert "used: pods=1" in condition(await settled(here, workload()), "ReplicaFailure")["message"]


@pytest.mark.parametrize(("unread", "starts"), [((), False), ((kinds.SECRET,), True)])
@virtual
async def test_what_could_not_be_read_is_not_taken_to_be_missing(unread, starts):
    here = cluster()
    here.load(await live(obj("ConfigMap")), unread=unread)
    found = await settled(here, pod(envFrom=[{"secretRef": {"name": "app"}}]))
    assert is_true(found, "Ready") == starts


@virtual
async def test_a_rollout_that_was_under_way_goes_on():
    there = cluster("app:2=starts-in:1m")
    await settled(there, workload(1, replicas=4))
    await there.apply(workload(2, replicas=4))
    await there.sleep(5)
    here = cluster()
    here.load(there.objects())
    await here.settle()
    assert images(here) == ["app:2"] * 4


_ENV = {"env": [{"name": "A", "value": "a"}, {"name": "B", "value": "b"}]}
_OWNED = {'k:{"name":"app"}': {"f:name": {}, "f:env": {'k:{"name":"A"}': {".": {}, "f:value": {}}}}}
_FIELDS = {"f:spec": {"f:template": {"f:spec": {"f:containers": _OWNED}}}}
_NOTED = json.dumps(workload(container={"env": _ENV["env"][:1]}))


@pytest.mark.parametrize(
    "metadata",
    [
        {"managedFields": [{"manager": "rollsure", "operation": "Apply", "fieldsV1": _FIELDS}]},
        {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": _NOTED}},
    ],
)
@virtual
async def test_apply_drops_only_what_the_live_objects_manifest_held(metadata):
    objects = await live(workload(container=_ENV))
    next(one for one in objects if one["kind"] == "Deployment")["metadata"].update(metadata)
    here = cluster()
    here.load(objects)
    found = await here.apply(workload())
    assert found["spec"]["template"]["spec"]["containers"][0]["env"] == _ENV["env"][1:]
    assert "managedFields" not in found["metadata"]


@virtual
async def test_a_daemon_set_rolls_on_its_own_nodes_where_they_could_not_be_read():
    objects = await live(workload(1, "DaemonSet"), on="5", without=[kinds.NODE])
    here = cluster()
    here.load(objects, unread=[kinds.NODE])
    await settled(here, workload(2, "DaemonSet"))
    assert images(here) == ["app:2"] * 5


@virtual
async def test_a_job_that_was_running_finishes():
    there = cluster("app=starts-in:1h")
    await there.apply(job())
    await there.sleep(600)
    here = cluster()
    here.load(there.objects())
    assert is_true(await settled(here, job()), "Complete")


@virtual
async def test_an_older_servers_spelling_of_a_template_is_no_change():
    text = json.dumps(await live(*_ALL))
    older = text.replace(
        '"metadata": {"labels": {"app"',
        '"metadata": {"creationTimestamp": null, "labels": {"app"',
        -1,
    )
    objects = json.loads(older)
    assert older != text
    here = cluster()
    here.load(objects)
    pods = here.objects(kinds.POD)
    await settled(here, *_ALL)
    assert here.objects(kinds.POD) == pods
    assert len(here.objects(kinds.CONTROLLER_REVISION)) == 2
