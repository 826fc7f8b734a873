"""StatefulSets, DaemonSets, Jobs and Services."""

import pytest

from rollsure.core import kinds
from rollsure.core.objects import is_true, name
from rollsure.embedded.controllers.network import ENDPOINT_SLICE
from tests.embedded.builders import (
    claim,
    cluster,
    images,
    job,
    obj,
    reason,
    ref,
    rolling,
    settled,
    virtual,
    workload,
)


def comings_and_goings(here):
    seen = []

    def note(_, old, new):
        if (new or old)["kind"] == "Pod" and not (old and new):
            seen.append(f"+{name(new)}" if new else f"-{name(old)}")

    here.observe(note)
    return seen


def stateful(tag=1, **spec):
    return workload(tag, "StatefulSet", **{"replicas": 3, **spec})


@virtual
async def test_a_stateful_set_starts_upwards_and_rolls_and_shrinks_downwards():
    here = cluster()
    seen = comings_and_goings(here)
    for one in (stateful(1), stateful(2), stateful(2, replicas=1)):
        done = await settled(here, one)
    assert " ".join(seen).replace("app-", "") == "+0 +1 +2 -2 +2 -1 +1 -0 +0 -2 -1"
    assert done["status"]["currentRevision"] == done["status"]["updateRevision"]


@pytest.mark.parametrize(("policy", "count"), [("OrderedReady", 1), ("Parallel", 3)])
@virtual
async def test_only_a_parallel_stateful_set_starts_past_a_broken_pod(policy, count):
    here = cluster("app=missing")
    await settled(here, stateful(podManagementPolicy=policy))
    assert len(images(here)) == count


@pytest.mark.parametrize(
    ("strategy", "tags"),
    [({"rollingUpdate": {"partition": 1}}, "122"), ({"type": "OnDelete"}, "211")],
)
@virtual
async def test_partitions_and_on_delete_leave_pods_behind(strategy, tags):
    here = cluster()
    await settled(here, stateful(1, updateStrategy=strategy))
    await settled(here, stateful(2, updateStrategy=strategy))
    await here.delete(ref("Pod", "app-0"), uid="")
    await here.settle()
    assert images(here) == [f"app:{tag}" for tag in tags]


@virtual
async def test_a_reverted_stateful_set_stays_stuck_until_its_broken_pod_is_deleted():
    here = cluster("app:2=crashes")
    for tag in (1, 2, 1):
        await settled(here, stateful(tag))
    assert images(here) == ["app:1", "app:1", "app:2"]
    await here.delete(ref("Pod", "app-2"), uid="")
    await here.settle()
    assert images(here) == ["app:1"] * 3
    assert [one["revision"] for one in here.objects(kinds.CONTROLLER_REVISION)] == [3, 2]


@pytest.mark.parametrize(("policy", "kept"), [("Retain", 3), ("Delete", 1)])
@virtual
async def test_a_stateful_sets_claims_follow_its_retention_policy(policy, kept):
    here = cluster()
    spec = {
        "volumeClaimTemplates": [claim()],
        "persistentVolumeClaimRetentionPolicy": {"whenScaled": policy},
    }
    await settled(here, stateful(**spec))
    await settled(here, stateful(replicas=1, **spec))
    assert [name(one) for one in here.objects(kinds.CLAIM)] == [
        f"data-app-{n}" for n in range(kept)
    ]
    assert len(here.objects(kinds.VOLUME)) == kept


@virtual
async def test_a_daemon_set_runs_where_it_may_and_follows_the_nodes():
    here = cluster(on=["2", "taint=gpu:NoSchedule"])
    assert (await settled(here, workload(kind="DaemonSet")))["status"]["numberAvailable"] == 2
    await here.patch(ref("Node", "node-3"), {"spec": {"taints": None}})
    await here.settle()
    assert {one["spec"]["nodeName"] for one in here.objects(kinds.POD)} == {
        "node-1",
        "node-2",
        "node-3",
    }


@pytest.mark.parametrize(
    ("limits", "available", "pods"), [((0, 1), 3, 4), ((0, "50%"), 2, 4), ((1, 0), 4, 5)]
)
@virtual
async def test_a_broken_daemon_set_stops_at_its_limits_and_a_fix_completes(limits, available, pods):
    here = cluster("app:2=missing", on="4")
    for tag in (1, 2):
        found = await settled(here, workload(tag, "DaemonSet", updateStrategy=rolling(*limits)))
    assert (found["status"]["numberAvailable"], len(images(here))) == (available, pods)
    found = await settled(here, workload(3, "DaemonSet", updateStrategy=rolling(*limits)))
    assert images(here) == ["app:3"] * 4
    assert found["status"]["updatedNumberScheduled"] == found["status"]["numberAvailable"] == 4


@pytest.mark.parametrize("mode", ["NonIndexed", "Indexed"])
@virtual
async def test_a_job_runs_its_completions_in_batches(mode):
    here = cluster("app=starts-in:9s")
    start = here.now()
    done = await settled(here, job(completions=5, parallelism=2, completionMode=mode))
    assert (is_true(done, "Complete"), done["status"]["succeeded"]) == (True, 5)
    assert here.now() - start == 30


_FAIL_JOB = {"rules": [{"action": "FailJob", "onExitCodes": {"operator": "In", "values": [1]}}]}


@pytest.mark.parametrize(
    ("behaviour", "spec", "why", "failed"),
    [
        ("crashes", {"backoffLimit": 0}, "BackoffLimitExceeded", 1),
        ("crashes", {}, "BackoffLimitExceeded", 7),
        ("crashes", {"restart": "OnFailure", "backoffLimit": 4}, "BackoffLimitExceeded", 1),
        ("crashes", {"podFailurePolicy": _FAIL_JOB}, "PodFailurePolicy", 1),
        ("missing", {"activeDeadlineSeconds": 40}, "DeadlineExceeded", 1),
    ],
)
@virtual
async def test_a_job_fails_by_its_own_limits(behaviour, spec, why, failed):
    done = await settled(cluster(f"app={behaviour}"), job(**spec))
    assert (reason(done, "Failed"), done["status"]["failed"]) == (why, failed)


@virtual
async def test_a_suspended_job_starts_when_resumed_and_expires_when_done():
    here = cluster()
    assert is_true(await settled(here, job(suspend=True)), "Suspended")
    assert images(here) == []
    assert await settled(here, job(ttlSecondsAfterFinished=0)) is None


@virtual
async def test_a_service_gets_an_address_and_its_ready_pods():
    here = cluster("app:2=never-ready")
    ports = [{"port": 80, "targetPort": "http"}]
    service = obj(
        "Service", spec={"type": "LoadBalancer", "selector": {"app": "app"}, "ports": ports}
    )
    named = {"ports": [{"name": "http", "containerPort": 8080}]}
    await settled(here, workload(1, container=named))
    found = await settled(here, workload(2, container=named), service)
    [slice_] = here.objects(ENDPOINT_SLICE)
    assert found["status"]["loadBalancer"]["ingress"]
    assert [one["conditions"]["ready"] for one in slice_["endpoints"]] == [True, False]
    assert slice_["ports"][0]["port"] == 8080
