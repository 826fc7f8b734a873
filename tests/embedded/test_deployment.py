import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollsure.core import kinds, workloads
from rollsure.core.objects import Ref, dig
from rollsure.embedded import clock
from tests.embedded.builders import (
    cluster,
    events,
    follow_sizes,
    images,
    obj,
    reason,
    ref,
    revision,
    rolling,
    settled,
    virtual,
    workload,
)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (
            {"replicas": 4, "strategy": rolling(1, 0)},
            [[4, 0], [4, 1], [3, 1], [3, 2], [2, 2], [2, 3], [1, 3], [1, 4], [0, 4]],
        ),
        ({"replicas": 1}, [[1, 0], [1, 1], [0, 1]]),
        ({"replicas": 1, "strategy": rolling(0, "25%")}, [[1, 0], [0, 0], [0, 1]]),
    ],
)
@virtual
async def test_a_rollout_takes_the_steps_seen_on_a_real_cluster(spec, expected):
    here = cluster()
    await settled(here, workload(1, **spec))
    sizes = follow_sizes(here)
    await settled(here, workload(2, **spec))
    assert sizes == expected


@virtual
async def test_a_stalled_rollout_is_scaled_in_proportion_as_seen_on_a_real_cluster():
    here = cluster("app:2=missing")
    await settled(here, workload(1, replicas=10))
    sizes = follow_sizes(here)
    await settled(here, workload(2, replicas=10))
    await settled(here, workload(2, replicas=15))
    assert sizes == [[10, 0], [10, 3], [8, 3], [8, 5], [12, 5], [12, 7]]


@pytest.mark.parametrize(
    ("paused", "first"),
    [(False, ["NewReplicaSetCreated"]), (True, ["DeploymentPaused", "DeploymentResumed"])],
)
@virtual
async def test_progressing_goes_through_the_real_controllers_reasons(paused, first):
    here, seen = cluster(), {}
    here.observe(lambda _, old, new: seen.setdefault(reason(new)))
    await settled(here, workload(paused=paused))
    await settled(here, workload())
    assert list(filter(None, seen)) == [*first, "ReplicaSetUpdated", "NewReplicaSetAvailable"]


@virtual
async def test_the_deadline_fires_a_second_late_and_progress_clears_it():
    here = cluster()
    start = here.now()
    needs_config = workload(container={"envFrom": [{"configMapRef": {"name": "app"}}]})
    assert reason(await settled(here, needs_config)) == "ProgressDeadlineExceeded"
    assert here.now() - start == 601
    assert reason(await settled(here, obj("ConfigMap"), needs_config)) == "NewReplicaSetAvailable"


@virtual
async def test_recreate_waits_for_the_last_old_pod_to_exit():
    here, most = cluster(), []
    slow = {"lifecycle": {"preStop": {"sleep": {"seconds": 20}}}}
    spec = {"replicas": 3, "strategy": {"type": "Recreate"}, "container": slow}
    await settled(here, workload(1, **spec))
    start = here.now()
    here.observe(lambda *write: most.append(len(set(images(here)))))
    await settled(here, workload(2, **spec))
    assert (max(most), here.now() - start) == (1, 22)


@virtual
async def test_a_new_deployment_adopts_the_sets_that_were_orphaned():
    here = cluster()
    await settled(here, workload(1))
    old = await settled(here, workload(2))
    pods = here.objects(kinds.POD)
    await here.delete(ref("Deployment"), uid=old["metadata"]["uid"], propagation="Orphan")
    await here.settle()
    assert revision(await settled(here, workload(2))) == 2
    assert here.objects(kinds.POD) == pods


@virtual
async def test_a_pod_that_is_relabelled_is_released_and_replaced():
    here = cluster()
    await settled(here, workload())
    name = here.objects(kinds.POD)[0]["metadata"]["name"]
    await here.patch(ref("Pod", name), {"metadata": {"labels": {"app": "debug"}}})
    await here.settle()
    owned = ["ownerReferences" in one["metadata"] for one in here.objects(kinds.POD)]
    assert owned == [False, True]


@virtual
async def test_scaling_down_spares_the_pod_that_costs_most():
    here = cluster()
    await settled(here, workload(replicas=5))
    spared = here.objects(kinds.POD)[2]["metadata"]["name"]
    cost = {"controller.kubernetes.io/pod-deletion-cost": "9"}
    await here.patch(ref("Pod", spared), {"metadata": {"annotations": cost}})
    await settled(here, workload(replicas=1))
    assert [one["metadata"]["name"] for one in here.objects(kinds.POD)] == [spared]


@virtual
async def test_a_rollout_gets_through_a_quota_that_old_pods_free():
    here = cluster()
    slow = {"lifecycle": {"preStop": {"exec": {"command": ["sleep", "6"]}}}}
    quota = obj("ResourceQuota", spec={"hard": {"pods": "3"}})
    await settled(here, quota, workload(1, replicas=2, container=slow))
    done = await settled(here, workload(2, replicas=2))
    assert "exceeded quota: app, requested: pods=1, used: pods=3" in events(here, "FailedCreate")[0]
    assert (reason(done), reason(done, "ReplicaFailure")) == ("NewReplicaSetAvailable", None)


_LIMIT = st.integers(0, 4) | st.integers(0, 100).map("{}%".format)
_TAGS = st.sampled_from([1, 2, "slow", "missing", "crashes", "never-ready"])


@settings(max_examples=150, derandomize=True)
@given(
    replicas=st.integers(0, 12),
    limits=st.tuples(_LIMIT, _LIMIT).filter(lambda pair: set(pair) - {0, "0%"}),
    min_ready=st.sampled_from([0, 3]),
    changes=st.lists(st.tuples(_TAGS, st.floats(0, 20)), min_size=1, max_size=4),
)
def test_surge_and_availability_hold_whatever_is_deployed_and_when(
    replicas, limits, min_ready, changes
):
    faults = (f"app:{one}={one}" for one in ("missing", "crashes", "never-ready"))
    here = cluster("app:slow=starts-in:7s", *faults)
    spec = {"replicas": replicas, "strategy": rolling(*limits), "minReadySeconds": min_ready}
    surge, unavailable = workloads.rolling_limits(workload(**spec))

    def check(*write):
        pods = [p for p in here.objects(kinds.POD) if "deletionTimestamp" not in p["metadata"]]
        sizes = sum(one["spec"]["replicas"] for one in here.objects(kinds.REPLICA_SET))
        assert max(sizes, len(pods)) <= replicas + surge
        ready = [
            p for p in pods if dig(p, "status", "containerStatuses", default=[{}])[0].get("ready")
        ]
        assert len(ready) >= replicas - unavailable

    async def deploy():
        await settled(here, workload(1, **spec))
        here.observe(check)
        for tag, pause in changes:
            await here.apply(workload(tag, **spec))
            await here.sleep(pause)
        await settled(here, workload(3, **spec))

    clock.run(deploy())
    assert images(here) == ["app:3"] * replicas


@settings(max_examples=100, derandomize=True)
@given(
    st.lists(
        st.tuples(_TAGS, st.integers(0, 9), st.booleans(), st.floats(0, 5)), min_size=1, max_size=6
    )
)
def test_any_mix_of_scaling_pausing_and_changes_ends_in_the_last_version(changes):
    here = cluster("app:slow=starts-in:7s", "app:missing=missing", "app:crashes=crashes")

    async def deploy():
        for tag, replicas, paused, pause in changes:
            await here.apply(workload(tag, replicas=replicas, paused=paused))
            await here.sleep(pause)
        return await settled(here, workload(3, replicas=10))

    assert reason(clock.run(deploy())) == "NewReplicaSetAvailable"
    assert images(here) == ["app:3"] * 10


@pytest.mark.parametrize(
    ("kind", "spec"),
    [
        ("Deployment", {}),
        ("Deployment", {"strategy": rolling(1, 0), "minReadySeconds": 5}),
        ("StatefulSet", {}),
        ("DaemonSet", {}),
    ],
)
def test_ten_times_the_pods_take_at_most_twelve_times_the_calls(kind, spec):
    def calls(count):
        here, made = cluster(on=str(count)), [0]
        size = {} if kind == "DaemonSet" else {"replicas": count}
        service = obj("Service", spec={"selector": {"app": "app"}, "ports": [{"port": 80}]})
        clock.run(settled(here, service, workload(1, kind, **spec, **size)))

        def note(*call):
            made[0] += 1

        sys.setprofile(note)
        try:
            clock.run(settled(here, workload(2, kind, **spec, **size)))
        finally:
            sys.setprofile(None)
        assert images(here) == ["app:2"] * count
        return made[0]

    assert calls(200) <= 12 * calls(20)


@virtual
async def test_applying_a_zero_resets_what_a_patch_set():
    here = cluster()
    applied = await here.apply(workload())
    await here.patch(Ref.of(applied), {"spec": {"paused": True, "minReadySeconds": 5}})
    assert (await here.apply(workload()))["spec"]["paused"]
    assert (await here.apply(workload(paused=False, minReadySeconds=0)))["spec"] == applied["spec"]
