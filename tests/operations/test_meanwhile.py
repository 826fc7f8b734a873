"""What the rest of the release, and the cluster, may do to a verdict."""

import asyncio

import pytest

from rollsure import Canary
from rollsure.core import kinds
from rollsure.core.objects import Ref
from rollsure.embedded import clock
from rollsure.embedded.assumptions import Assumption
from rollsure.embedded.cluster import EmbeddedCluster
from tests.builders import job, obj, service, workload
from tests.harness import deploy

LONG_JOB = job("sleep 1200", tag=3)
HTTP = {"ports": [{"name": "http", "containerPort": 8080}]}


def upgrade(after, *, before=None, app="starts-in:5s", during=None, **settings):
    """`during`: so many seconds into the second deploy, something is done to the cluster."""

    async def meddle(cluster):
        await cluster.sleep(during[0])
        await during[1](cluster)

    async def both():
        images = [f"registry.test/app:2={app}", "registry.test/app:3=starts-in:20m"]
        cluster = EmbeddedCluster(assumptions=list(map(Assumption.parse, images)))
        await deploy(cluster, before or [workload(tag=1)])
        meddling = asyncio.create_task(meddle(cluster)) if during else None
        report = await deploy(cluster, after, **settings)
        assert meddling is None or meddling.result() is None
        return report, cluster

    return clock.run(both())


async def scale(cluster):
    await cluster.patch(Ref("apps", "Deployment", "default", "app"), {"spec": {"replicas": 3}})


async def lose_a_pod(cluster):
    pod = next(p for p in cluster.objects(kinds.POD) if p["metadata"]["labels"]["app"] == "app")
    await cluster.delete(Ref.of(pod), uid=pod["metadata"]["uid"])


@pytest.mark.parametrize(
    ("others", "during", "policy"),
    [
        ([], (40, scale), {"timeout": 30, "soak": 60}),
        ([LONG_JOB], (200, scale), {"update_timeout": 120}),
        ([LONG_JOB], (700, lose_a_pod), {}),
    ],
    ids=["scaled in the soak", "scaled after its timeout", "a pod lost after ten minutes"],
)
def test_a_workload_that_met_its_deadline_may_gain_or_lose_a_pod(others, during, policy):
    report, _ = upgrade([workload(), *others], during=during, **policy)
    assert report.verdict == "ready"


def test_a_crash_is_the_cause_though_a_job_ran_out_of_time_too():
    report, _ = upgrade([workload(), LONG_JOB], app="crashes", timeout=300)
    assert (report.cause.code, report.cause.object) == ("CrashLoop", "Deployment/app")


@pytest.mark.parametrize(("account", "is_prompt"), [(None, True), ("makes-secrets", False)])
def test_only_a_job_with_its_own_account_excuses_missing_config(account, is_prompt):
    maker = job("sleep 1200", tag=3, pod={"serviceAccountName": account})
    app = workload(envFrom=[{"configMapRef": {"name": "absent"}}])
    report, _ = upgrade([app, maker, obj("v1", "ServiceAccount", "makes-secrets")], timeout=300)
    assert (report.cause.code, report.seconds < 60) == ("MissingConfig", is_prompt)


def test_a_service_switched_to_a_workload_with_no_replicas_fails():
    green = workload(tag=1, name="green", spec={"replicas": 0})
    after = [workload(tag=1), green, service(selector={"app": "green"})]
    report, _ = upgrade(after, before=[workload(tag=1), service()])
    assert (report.cause.code, report.rollback) == ("NoEndpoints", "done")


@pytest.mark.parametrize(("name", "verdict"), [("http", "ready"), ("metrics", "failed")])
def test_a_named_port_fails_only_where_the_release_broke_it(name, verdict):
    both = service(
        ports=[
            {"name": n, "port": 80 + i, "targetPort": n} for i, n in enumerate(("http", "metrics"))
        ]
    )
    after = workload(ports=[{"name": name, "containerPort": 8080}])
    report, _ = upgrade([after, both], before=[workload(tag=1, **HTTP), both])
    assert report.verdict == verdict


def test_a_service_keeps_its_selector_until_the_canary_has_held():
    def version(tag):
        app = workload(tag=tag)
        app["spec"]["template"]["metadata"]["labels"]["v"] = str(tag)
        return [app, service(selector={"app": "app", "v": str(tag)})]

    canary = Canary()
    failed, _ = upgrade(version(2), before=version(1), app="never-ready", canary=canary)
    assert (failed.verdict, failed.restored) == ("failed", ())
    passed, cluster = upgrade(version(2), before=version(1), canary=canary)
    assert passed.verdict == "ready"
    assert cluster.objects(kinds.SERVICE)[0]["spec"]["selector"]["v"] == "2"
