import pytest

from rollsure.core.errors import ForbiddenError, InputError
from tests.embedded.builders import cluster, job, obj, pod, virtual, workload
from tests.harness import why


async def apply(live, *objects, seconds=60):
    for one in objects:
        await live.apply(one, force=True)
    await live.sleep(seconds)


async def shop():
    live = cluster("app:9=missing", "app:8=starts-in:20s")
    names = ("api", "slow", "web")
    await apply(live, *(workload(1, name=name, replicas=2) for name in names))
    probe = {"readinessProbe": {"tcpSocket": {"port": 80}}}
    await apply(live, workload(9, name="web", replicas=2))
    await apply(live, workload(8, name="slow", replicas=2, container=probe), seconds=3)
    return live


def service(name, app):
    return obj("Service", name, spec={"selector": {"app": app}, "ports": [{"port": 80}]})


def healths(survey):
    return [(str(entry.ref), entry.health) for entry in survey.entries]


def forbid(live, *kinds):
    allowed = live.list

    async def refusing(query):
        if query.kind in kinds:
            raise ForbiddenError(f"cannot list {query.kind}")
        return await allowed(query)

    live.list = refusing


@virtual
async def test_the_troubled_come_first_with_cause_change_tree_and_next_command():
    survey = await why(await shop())
    assert healths(survey) == [
        ("Deployment/web", "stalled"),
        ("Deployment/slow", "rolling out"),
        ("Deployment/api", "healthy"),
    ]
    web, slow, _ = survey.entries
    assert (survey.report.exit_code, survey.report.cause) == (1, web.cause)
    assert web.cause.code == "ImageNotFound"
    assert web.cause.changed == ("containers[app].image: app:1 -> app:9",)
    assert [(branch.detail, len(branch.children)) for branch in web.tree] == [
        ("revision 2 (new), 0 of 1 ready, app:9", 1),
        ("revision 1 (old), 2 of 2 ready, app:1", 2),
    ]
    assert web.commands[0] == "rollsure undo deployment/web --to-revision=1 --wait -n default"
    assert slow.commands == ("rollsure status deployment/slow -n default",)


@virtual
async def test_a_rollout_under_way_is_no_fault():
    report = (await why(await shop(), "deploy/slow")).report
    assert (report.exit_code, report.verdict, report.cause) == (0, "unknown", None)


@virtual
async def test_the_way_back_skips_a_revision_that_failed_too():
    live = cluster("app:9=missing", "app:7=missing")
    for tag in (1, 7, 9):
        await apply(live, workload(tag))
    assert "--to-revision=1 " in (await why(live)).entries[0].commands[0]


@pytest.mark.parametrize(
    ("metadata", "paused", "command"),
    [
        (
            {"labels": {"rollsure/release": "shop"}},
            True,
            "rollsure rollback --release shop -n default",
        ),
        (
            {"annotations": {"meta.helm.sh/release-name": "shop"}},
            False,
            "rollsure helm rollback shop -n default",
        ),
        ({}, True, "rollsure resume deployment/app -n default && rollsure undo deployment/app "),
    ],
)
@virtual
async def test_the_way_back_is_that_of_whatever_deployed_it(metadata, paused, command):
    live = cluster("app:9=missing")
    for one in (workload(1), workload(9), workload(9, paused=paused)):
        one["metadata"] |= metadata
        await apply(live, one)
    assert (await why(live)).entries[0].commands[0].startswith(command)


@virtual
async def test_a_first_revision_has_no_way_back():
    live = cluster("app:9=missing")
    await apply(live, workload(9))
    (command,) = (await why(live)).entries[0].commands
    assert command.startswith("kubectl describe pod/app-")


@virtual
async def test_a_stateful_set_held_by_an_old_pod_is_told_to_delete_it():
    live = cluster("app:9=missing")
    for tag in (1, 9, 1):
        await apply(live, workload(tag, "StatefulSet"))
    assert (await why(live)).entries[0].commands == ("kubectl delete pod/app-0 -n default",)


@virtual
async def test_a_selector_matches_a_workload_by_its_pods_labels():
    assert healths(await why(await shop(), selector="app=api")) == [("Deployment/api", "healthy")]


@virtual
async def test_a_service_brings_the_workload_behind_it():
    live = await shop()
    await apply(live, service("front", "web"), seconds=1)
    found = healths(await why(live, "svc/front"))
    assert found == [("Deployment/web", "stalled"), ("Service/front", "healthy")]


@virtual
async def test_jobs_bare_pods_and_empty_services_are_found_in_every_namespace():
    live = cluster("app:9=missing", "app:6=crashes")
    elsewhere = pod(9, "bare")
    elsewhere["metadata"]["namespace"] = "kube-system"
    await apply(live, job(6, backoffLimit=0), service("front", "none"), elsewhere)
    survey = await why(live, all_namespaces=True)
    assert {str(entry.ref): entry.cause.code for entry in survey.entries if entry.is_fault} == {
        "Job/app": "JobFailed",
        "Service/front": "NoEndpoints",
        "Pod/bare": "ImageNotFound",
    }
    assert len((await why(live)).entries) == 2


@virtual
async def test_what_a_pod_waits_for_is_looked_up():
    live = cluster()
    key = {"name": "A", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "mode"}}}
    await apply(
        live, obj("ConfigMap", "settings", data={"mood": "x"}), workload(container={"env": [key]})
    )
    assert "its keys: mood" in (await why(live)).report.cause.evidence


@virtual
async def test_without_the_right_to_some_kinds_it_warns_and_still_names_the_cause():
    live = await shop()
    forbid(live, "ReplicaSet", "Event", "Job")
    report = (await why(live)).report
    assert (report.cause.code, report.cause.object) == ("ImageNotFound", "Deployment/web")
    assert "no right to list Job, ReplicaSet" in report.warnings[0]


@virtual
async def test_with_no_right_to_any_workload_there_is_no_verdict():
    live = cluster()
    forbid(live, "Pod", "Deployment", "StatefulSet", "DaemonSet")
    with pytest.raises(ForbiddenError):
        await why(live)


@virtual
async def test_a_misspelt_namespace_is_not_taken_for_a_healthy_one():
    live = cluster()
    live.namespace = "shpo"
    with pytest.raises(InputError, match="Namespace/shpo was not found"):
        await why(live)


@virtual
async def test_the_number_of_requests_does_not_grow_with_healthy_workloads():
    counts = []
    for size in (1, 12):
        live, asked = cluster(), []
        await apply(live, *(workload(name=f"app{n}") for n in range(size)))
        for verb in ("list", "get"):
            call = getattr(live, verb)
            setattr(live, verb, lambda what, c=call, a=asked: a.append(what) or c(what))
        assert len((await why(live)).entries) == size
        counts.append(len(asked))
    assert counts[0] == counts[1]


@virtual
async def test_a_scale_up_that_the_quota_stops_is_not_blamed_on_the_revision():
    live = cluster()
    await apply(live, workload(1))
    await apply(live, workload(2))
    await apply(live, obj("ResourceQuota", "few", spec={"hard": {"pods": "1"}}))
    await apply(live, workload(2, replicas=3))
    (entry,) = (await why(live)).entries
    assert (entry.health, entry.available, entry.cause.code) == ("degraded", "1/3", "QuotaExceeded")
    assert entry.commands == ("kubectl describe resourcequota -n default",)
