"""Faults that take several commands to show. The sequence simulation looks for more of them."""

import base64
import random

import pytest

from rollsure.core import kinds
from rollsure.core.objects import is_terminating
from rollsure.manifests.convert import from_objects
from rollsure.operations.deploy.run import deploy
from rollsure.operations.policy import RolloutPolicy
from tests.builders import claim, config_map, job, obj, secret, service, workload
from tests.changes.stage import names, staged, warned
from tests.simulation.faulty import Faulty

PRUNE = {"release": "app", "prune": True}
MODE = {"env": [{"name": "M", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "m"}}}]}
NOWHERE = {"spec": {"selector": {"app": "typo"}}}


async def killed(stage, *objects, after):
    """Deploys, and is killed once `after`, such as "Service/app", has been written."""
    link = Faulty(stage.cluster, random.Random(0))

    def notice(_time, _old, new):
        if new and not is_terminating(new) and f"{new['kind']}/{new['metadata']['name']}" == after:
            link.killed.set()

    stage.cluster.observe(notice)
    given, policy = from_objects(objects), RolloutPolicy(soak=0)
    assert await link.run(lambda cluster: deploy(cluster, given, policy=policy)) is None
    await stage.cluster.sleep(120)


async def rotate(stage):
    await stage.patch(
        "Secret/credentials", {"data": {"key": base64.b64encode(b"rotated").decode()}}
    )


async def password(stage):
    return base64.b64decode((await stage.get("Secret/credentials"))["data"]["key"]).decode()


def database(replicas, **container):
    policy = {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}
    spec = {"replicas": replicas, "volumeClaimTemplates": [claim("standard")], **policy}
    return workload("StatefulSet", name="db", spec=spec, **container)


@staged
async def test_claims_are_scaled_away_only_once_the_deploy_has_passed(stage):
    await stage.deploy(workload(), database(3))
    claims = stage.cluster.objects(kinds.CLAIM)
    await stage.deploy(workload(tag=9), database(1), exits=1)
    assert stage.cluster.objects(kinds.CLAIM) == claims
    await stage.deploy(workload(tag=3), database(1))
    await stage.cluster.settle()
    assert len(stage.cluster.objects(kinds.CLAIM)) == 1
    assert warned(await stage.rollback(), "gets 2 pods back with new, empty claims")


@staged
async def test_pods_added_by_hand_after_a_killed_first_deploy_keep_their_claims(stage):
    await killed(stage, database(1), after="StatefulSet/db")
    await stage.patch("StatefulSet/db", {"spec": {"replicas": 3}})
    assert warned(await stage.deploy(database(1)), "keeps its 3 replicas")


@staged
async def test_a_failed_scale_up_is_undone_and_keeps_the_new_claims(stage):
    await stage.deploy(workload(), database(1))
    report = await stage.deploy(workload(tag=8), database(3), exits=1)
    await stage.cluster.sleep(60)
    spec = (await stage.get("StatefulSet/db"))["spec"]
    assert spec["replicas"] == 1
    assert spec["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Delete"
    assert len(stage.cluster.objects(kinds.CLAIM)) == 3
    assert warned(report, "keeps the claims")


def autoscaler(**bounds):
    target = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db"}
    spec = {"scaleTargetRef": target, **bounds}
    return obj("autoscaling/v2", "HorizontalPodAutoscaler", "db", spec=spec)


@staged
async def test_an_autoscaler_may_scale_claims_away_only_once_the_deploy_has_passed(stage):
    seen = []

    def notice(_time, _old, new):
        if new and new["kind"] == "HorizontalPodAutoscaler":
            seen.append((new["spec"].get("minReplicas", 1), new["spec"]["maxReplicas"]))

    stage.cluster.observe(notice)
    await stage.deploy(workload(), database(3))
    await stage.deploy(workload(tag=9), database(3), autoscaler(maxReplicas=2), exits=1)
    assert set(seen) == {(3, 3)}
    await stage.deploy(workload(), database(3), autoscaler(maxReplicas=2))
    assert seen[-1] == (1, 2)


@pytest.mark.parametrize(
    "data", [claim("standard"), secret(key="generated")], ids=["claim", "secret"]
)
@staged
async def test_the_owner_of_data_is_not_pruned(stage, data):
    await stage.deploy(workload(), workload(name="operator"))
    owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "operator"}
    owners = [owner | {"uid": await stage.uid("Deployment/operator")}]
    await stage.cluster.create(data | {"metadata": data["metadata"] | {"ownerReferences": owners}})
    report = await stage.deploy(workload(), **PRUNE)
    target = f"{data['kind']}/{data['metadata']['name']}"
    assert [reason for _, reason in report.kept] == [f"{target} would go with it"]
    await stage.delete(workload(name="operator"), exits=2)
    await stage.remove(target)
    assert names((await stage.deploy(workload(), **PRUNE)).removed) == {"Deployment/operator"}


@staged
async def test_a_config_map_is_made_immutable_only_once_the_deploy_has_passed(stage):
    await stage.deploy(workload(), config_map(a="1"))
    sealed = config_map(a="2") | {"immutable": True}
    await stage.deploy(workload(tag=9), sealed, exits=1)
    live = await stage.get("ConfigMap/settings")
    assert (live["data"], live.get("immutable")) == ({"a": "1"}, None)
    await stage.deploy(workload(), sealed)
    assert (await stage.get("ConfigMap/settings"))["immutable"]


@staged
async def test_a_rotated_password_outlives_deploys_and_rollbacks_until_a_new_one_is_given(stage):
    for tag in (1, 2):
        await stage.deploy(workload(tag=tag), secret(key="first"))
    await rotate(stage)
    assert names((await stage.rollback()).restored) == {"Deployment/app"}
    assert (await stage.tag(), await password(stage)) == (1, "rotated")
    assert warned(await stage.deploy(workload(tag=3), secret(key="first")), "--force-conflicts")
    await stage.deploy(workload(tag=9), secret(key="second"), exits=1)
    assert await password(stage) == "rotated"
    await stage.deploy(workload(tag=4), secret(key="second"))
    assert await password(stage) == "second"
    await stage.rollback()
    assert (await stage.tag(), await password(stage)) == (3, "rotated")


@staged
async def test_a_password_rotated_after_a_killed_first_deploy_stays(stage):
    release = [workload(), secret(key="first")]
    await killed(stage, *release, after="Secret/credentials")
    await rotate(stage)
    await stage.deploy(*release)
    assert await password(stage) == "rotated"


@staged
async def test_the_rotated_password_to_kept_claims_outlives_a_delete_and_a_new_deploy(stage):
    release = [database(1, envFrom=[{"secretRef": {"name": "credentials"}}]), secret(key="first")]
    await stage.deploy(*release)
    await rotate(stage)
    await stage.delete(*release, consent=lambda holding: False)
    await stage.deploy(*release)
    assert await password(stage) == "rotated"


@staged
async def test_a_killed_first_deploy_that_went_on_to_serve_is_not_deleted_later(stage):
    await killed(stage, workload(tag=1), service(), job("", tag=9), after="Job/migrate")
    report = await stage.deploy(workload(tag=9), service(), exits=1)
    assert (await stage.tag(), report.removed) == (1, ())


@pytest.mark.parametrize(("first", "stays"), [(7, True), (9, False)])
@staged
async def test_a_stateful_set_that_has_served_stays_though_its_pod_is_being_replaced(
    stage, first, stays
):
    def version(tag):
        return workload("StatefulSet", tag, spec={"replicas": 1})

    await killed(stage, version(first), after="StatefulSet/app")
    if stays:
        await stage.remove("Pod/app-0")
        await stage.cluster.sleep(5)
    await stage.deploy(version(8), exits=1)
    assert bool(await stage.get("StatefulSet/app")) == stays


@pytest.mark.parametrize("last_write", ["Service/app", "Deployment/app"])
@staged
async def test_a_service_that_a_killed_deploy_mended_stays_mended(stage, last_write):
    await stage.deploy(workload(), service())
    await stage.patch("Service/app", NOWHERE)
    await killed(stage, workload(tag=9), service(), after=last_write)
    await stage.deploy(workload(tag=9), service(), exits=1)
    assert (await stage.get("Service/app"))["spec"]["selector"] == {"app": "app"}


@staged
async def test_one_rollback_too_many_deletes_nothing(stage):
    await stage.cluster.apply(service())
    await stage.deploy(workload(), service())
    await stage.rollback(exits=2)
    assert stage.written == []


@staged
async def test_a_workload_that_was_only_taken_over_is_no_earlier_version_of_the_app(stage):
    await stage.cluster.apply(workload(name="cache"))
    await stage.deploy(workload(), workload(name="cache"))
    assert "no earlier good state" in (await stage.rollback(exits=2)).cause.summary


@staged
async def test_before_the_first_deploy_has_what_was_pruned_and_no_later_hand_edit(stage):
    for found in (workload(tag=1, **MODE), config_map(m="1")):
        await stage.cluster.apply(found)
    await stage.deploy(workload(tag=9, **MODE), config_map(m="1"), rollback=False, exits=3)
    await stage.patch("Deployment/app", {"spec": {"replicas": 0}})
    await stage.deploy(workload(tag=2), config_map("added"), **PRUNE)
    for dry_run in (True, False):
        report = await stage.rollback(dry_run=dry_run)
        assert names(report.recreated) == {"ConfigMap/settings"}
        assert names(report.removed) == {"ConfigMap/added"}
    assert (await stage.tag(), len(stage.pods())) == (1, 2)


@pytest.mark.parametrize(("broken_for", "exits"), [(5, 3), (700, 2)])
@staged
async def test_a_rollback_never_passes_on_what_was_broken_before_the_first_deploy(
    stage, broken_for, exits
):
    await stage.cluster.apply(workload(tag=9))
    await stage.cluster.sleep(broken_for)
    await stage.deploy(workload(tag=2), workload(name="added"), release="app")
    serving = stage.pods()
    report = await stage.rollback(exits=exits)
    assert "Deployment/app" in str(report.cause)
    assert serving <= stage.pods()


@pytest.mark.parametrize(
    ("target", "patch", "goes_to"),
    [
        ("Service/app", NOWHERE, 2),
        ("Deployment/app", {"spec": {"replicas": 0}}, 2),
        ("Deployment/app", {"spec": {"replicas": 5}}, 1),
        ("Deployment/app", {"metadata": {"labels": {"team": "shop"}}}, 1),
    ],
)
@staged
async def test_a_rollback_of_a_hand_edit_keeps_the_version(stage, target, patch, goes_to):
    for tag in (1, 2):
        await stage.deploy(workload(tag=tag), service())
    await stage.patch(target, patch)
    report = await stage.rollback()
    assert (await stage.tag(), warned(report, "--to 1")) == (goes_to, goes_to == 2)
    assert stage.pods()


@staged
async def test_a_barrier_holds_after_its_job_is_gone(stage):
    marked = {"rollsure/rollback": "barrier"}
    barrier = job("", {"ttlSecondsAfterFinished": 30}, annotations=marked)
    after = {"config.kubernetes.io/depends-on": "batch/Job/migrate"}
    await stage.deploy(workload(tag=1))
    await killed(stage, workload(tag=9, annotations=after), barrier, after="Deployment/app")
    assert await stage.get("Job/migrate") is None
    report = await stage.deploy(workload(tag=8), exits=3)
    assert "Job/migrate is a barrier" in report.rollback_cause.summary
    await stage.deploy(workload(tag=2))
    await stage.deploy(workload(tag=9), exits=1)


@staged
async def test_broken_configuration_fails_each_time_it_is_deployed(stage):
    await stage.deploy(workload(**MODE), config_map(m="1"))
    broken = [workload(**MODE), config_map(renamed="1")]
    await killed(stage, *broken, after="ConfigMap/settings")
    # The second run changes nothing, which is exit 1.
    for exits in (3, 1):
        report = await stage.deploy(*broken, rollback=False, exits=exits)
        assert report.cause.code == "MissingConfig"


@staged
async def test_broken_configuration_that_is_kept_still_fails_after_a_rollback(stage):
    keep = {"helm.sh/resource-policy": "keep"}
    good = [workload(**MODE), config_map(annotations=keep, m="1")]
    for found in good:
        await stage.cluster.apply(found)
    await stage.deploy(*good)
    broken = [workload(**MODE), config_map(annotations=keep, renamed="1")]
    await stage.deploy(*broken, exits=1)
    await stage.rollback()
    await stage.deploy(*broken, exits=1)


@staged
async def test_a_service_that_is_emptied_fails_each_time_whatever_runs_came_between(stage):
    await stage.deploy(workload(), service())
    await stage.patch("Service/app", NOWHERE)
    await killed(stage, workload(tag=3), service(), after="Service/app")
    emptied = service(selector={"app": "no"})
    for exits in (3, 1):
        report = await stage.deploy(workload(), emptied, rollback=False, exits=exits)
        assert report.cause.code == "NoEndpoints"


def hook(**container):
    found = job("", annotations={"helm.sh/hook": "post-install,post-upgrade"}, name="check")
    found["spec"]["template"]["spec"]["containers"][0] |= container
    return found


@staged
async def test_a_resumed_deploy_runs_its_hook_and_a_repeated_one_does_not(stage):
    await stage.deploy(workload(tag=1), hook())
    await killed(stage, workload(tag=2), hook(), after="Deployment/app")
    await stage.deploy(workload(tag=2), hook())
    assert stage.written == ["replaced Job/check"]
    await stage.deploy(workload(tag=2), hook())
    assert stage.written == []


@staged
async def test_a_hook_runs_again_when_only_its_config_map_changed(stage):
    events = {"helm.sh/hook": "post-install,post-upgrade"}
    await stage.deploy(workload(), hook(**MODE), config_map(annotations=events, m="1"))
    await stage.deploy(workload(), hook(**MODE), config_map(annotations=events, m="2"))
    assert stage.written == ["configured ConfigMap/settings", "replaced Job/check"]


@pytest.mark.parametrize("is_killed_again", [False, True])
@staged
async def test_a_hook_that_passed_with_the_restored_config_map_runs_again(stage, is_killed_again):
    events = {"helm.sh/hook": "pre-install,pre-upgrade"}
    check = hook(**MODE)
    check["metadata"]["annotations"] = events
    await stage.deploy(workload(), check, config_map(annotations=events, m="1"))
    broken = [workload(), check, config_map(annotations=events, typo="2")]
    await killed(stage, *broken, after="Job/check")
    # This is as far as a rollback gets before it is killed.
    await stage.cluster.apply(config_map(annotations=events, m="1"))
    await stage.cluster.sleep(120)
    assert (await stage.get("Job/check"))["status"]["succeeded"] == 1
    if is_killed_again:
        await killed(stage, *broken, after="ConfigMap/settings")
    report = await stage.deploy(*broken, exits=1)
    assert report.cause.summary == "ConfigMap settings has no key m"


@staged
async def test_the_digest_of_a_secret_cannot_be_worked_out_from_the_manifests(stage):
    release = [workload(envFrom=[{"secretRef": {"name": "credentials"}}]), secret(key="guessable")]
    seen = set()
    for _ in range(2):
        await stage.deploy(*release)
        pods = (await stage.get("Deployment/app"))["spec"]["template"]
        seen.add(pods["metadata"]["annotations"]["rollsure/config-digest"])
        await stage.delete(*release)
    assert len(seen) == 2
