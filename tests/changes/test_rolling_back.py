"""Rollback, automatic and by command, on the embedded cluster."""

import pytest

from tests.builders import claim, config_map, job, mount, obj, secret, service, workload
from tests.changes.stage import names, staged, warned
from tests.cluster.applying import namespace, within

ENV = {"envFrom": [{"configMapRef": {"name": "settings"}}]}
PASSWORD = {"envFrom": [{"secretRef": {"name": "credentials"}}]}
BARRIER = {"rollsure/rollback": "barrier"}
AFTER_JOB = {"config.kubernetes.io/depends-on": "batch/namespaces/shop/Job/migrate"}


def image(tag):
    return {"spec": {"template": workload(tag=tag)["spec"]["template"]}}


@staged
async def test_it_returns_to_what_was_live_and_leaves_others_scaling(stage):
    await stage.deploy(workload(tag=1), config_map(A="1"))
    await stage.patch("Deployment/app", image(3))
    await stage.cluster.settle()
    failing = stage.start(workload(tag=8), config_map(A="2"), service(), exits=1)
    await stage.cluster.sleep(3)
    await stage.patch("Deployment/app", {"spec": {"replicas": 4}})
    await stage.patch("ConfigMap/settings", {"data": {"THEIRS": "1"}})
    assert (await failing).rollback == "done"
    assert stage.written[3:5] == ["restored ConfigMap/settings", "restored Deployment/app"]
    assert (await stage.tag(), len(stage.pods()), await stage.get("Service/app")) == (3, 4, None)
    assert (await stage.get("ConfigMap/settings"))["data"] == {"A": "1", "THEIRS": "1"}


@staged
async def test_it_is_not_held_to_health_that_the_old_state_never_had(stage):
    await stage.deploy(workload(tag=8), rollback=False, exits=3)
    report = await stage.deploy(workload(tag=9), exits=1)
    assert (report.rollback, await stage.tag()) == ("done", 8)


@staged
async def test_one_that_cannot_bring_the_old_pods_back_exits_3(stage):
    recreate = {"strategy": {"type": "Recreate"}}
    await stage.deploy(config_map(A="1"), release="other")
    await stage.deploy(workload(tag=1, spec=recreate, **ENV))
    await stage.remove("ConfigMap/settings")
    stage.cluster.assumed.clear()
    report = await stage.deploy(workload(tag=9, spec=recreate), exits=3)
    assert (report.cause.code, report.rollback_cause.code) == ("ImageNotFound", "MissingConfig")


async def _taint_a_pod(stage, *rest, exits):
    """One pod of a reader that is not restarted comes up while the bad configuration is live."""
    app = workload("StatefulSet", **ENV)
    await stage.deploy(config_map(A="good"), app, *rest)
    await stage.cluster.sleep(5)
    failing = workload(name="web", tag=6)
    run = stage.start(config_map(A="bad"), app, failing, *rest, timeout=40, exits=exits)
    await stage.cluster.sleep(5)
    await stage.remove("Pod/app-1")
    return await run


@staged
async def test_only_pods_that_started_with_the_bad_configuration_are_evicted(stage):
    assert (await _taint_a_pod(stage, exits=1)).rollback == "done"
    assert [line for line in stage.written if "Pod/" in line] == ["evicted Pod/app-1"]
    assert (await stage.get("StatefulSet/app"))["status"]["readyReplicas"] == 2


@staged
async def test_a_budget_that_holds_such_a_pod_ends_the_rollback_and_is_not_overruled(stage):
    spec = {"maxUnavailable": 0, "selector": {"matchLabels": {"app": "app"}}}
    budget = obj("policy/v1", "PodDisruptionBudget", "app", spec=spec)
    report = await _taint_a_pod(stage, budget, exits=3)
    assert "Pod/app-1 started with the bad configuration" in report.rollback_cause.summary
    assert not any("Pod/" in line for line in stage.written)


@staged
async def test_a_reader_that_was_never_healthy_does_not_hold_the_rollback_up(stage):
    app = workload("StatefulSet", 8, **ENV)
    await stage.deploy(config_map(A="1"), app, rollback=False, exits=3)
    failing = stage.deploy(config_map(A="2"), app, timeout=200, exits=1)
    assert (await failing).rollback == "done"


@staged
async def test_a_failed_install_keeps_its_data_and_the_password_to_it(stage):
    database = workload(tag=9, **mount(persistentVolumeClaim={"claimName": "data"}), **PASSWORD)
    release = [claim("standard"), secret(key="only-copy"), secret("other", a="unrelated"), database]
    report = await stage.deploy(*release, exits=1)
    assert names(report.kept) == {"PersistentVolumeClaim/data", "Secret/credentials"}
    assert names(report.removed) == {"Deployment/app", "Secret/other"}


@staged
async def test_the_annotation_overrides_what_is_kept_but_costs_nothing_else_its_home(stage):
    def marked(item, value):
        return {
            **item,
            "metadata": {**item["metadata"], "annotations": {"rollsure/rollback": value}},
        }

    report = await stage.deploy(
        workload(tag=9),
        marked(config_map(), "false"),
        marked(claim("standard", "scratch"), "true"),
        marked(namespace("extra"), "true"),
        within("extra", claim("standard")),
        exits=1,
    )
    assert names(report.removed) == {"Deployment/app", "PersistentVolumeClaim/scratch"}
    report = await stage.deploy(marked(workload(tag=9), "false"), exits=3)
    assert "is kept as it is" in report.rollback_cause.summary


@staged
async def test_what_another_release_has_taken_over_meanwhile_is_not_deleted(stage):
    failing = stage.start(workload(tag=8), config_map(), exits=1)
    await stage.cluster.sleep(3)
    await stage.patch("ConfigMap/settings", {"metadata": {"labels": {"rollsure/release": "new"}}})
    assert names((await failing).removed) == {"Deployment/app"}
    assert await stage.get("ConfigMap/settings")


@pytest.mark.parametrize(
    ("migration", "after", "exits"),
    [
        (job("", annotations=BARRIER), AFTER_JOB, 3),
        (job("", tag=7, annotations=BARRIER), None, 3),
        (job("", annotations=BARRIER | {"rollsure/skip-await": "true"}), None, 3),
        (job("", tag=9, annotations=BARRIER), AFTER_JOB, 1),
        (job(""), AFTER_JOB, 1),
    ],
)
@staged
async def test_a_barrier_rules_out_the_rollback_once_it_starts(stage, migration, after, exits):
    await stage.deploy(workload(tag=1), config_map(A="1"))
    await stage.deploy(
        workload(tag=9, annotations=after), config_map(A="2"), migration, exits=exits
    )
    assert (await stage.get("ConfigMap/settings"))["data"]["A"] == ("2" if exits == 3 else "1")
    assert warned(await stage.rollback(), "is a barrier") == (
        "annotations" in migration["metadata"]
    )
    assert await stage.tag() == 1


@staged
async def test_scaling_back_never_deletes_claims(stage):
    def database(tag, replicas):
        spec = {
            "replicas": replicas,
            "volumeClaimTemplates": [claim("standard")],
            "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"},
        }
        return workload("StatefulSet", tag, spec=spec)

    await stage.deploy(database(1, 1))
    await stage.deploy(database(1, 2), workload(name="web", tag=8), exits=1)
    await stage.deploy(database(2, 3))
    await stage.rollback()
    assert await stage.tag("StatefulSet/app") == 1
    assert len(stage.cluster.objects(("", "PersistentVolumeClaim"))) == 3


@staged
async def test_the_command_goes_further_back_each_time_and_never_to_a_failure(stage):
    for tag in (1, 2, 9, 3):
        await stage.deploy(workload(tag=tag), exits=int(tag == 9))
    for tag in (2, 1):
        await stage.rollback()
        assert await stage.tag() == tag
    assert "no earlier good state" in (await stage.rollback(exits=2)).cause.summary
    assert "never became ready" in (await stage.rollback(to=3, exits=2)).cause.summary
    await stage.rollback("absent", exits=2)


@staged
async def test_the_command_restarts_readers_restores_what_was_pruned_and_keeps_data(stage):
    await stage.deploy(workload(**ENV), config_map(A="1"), service())
    second = [workload(**ENV), config_map(A="2"), claim("standard"), job("")]
    await stage.deploy(*second, release="app", prune=True)
    before = stage.pods()
    await stage.rollback(dry_run=True)
    assert (stage.written, stage.pods()) == ([], before)
    report = await stage.rollback()
    assert names(report.restored) == {"ConfigMap/settings", "Deployment/app"}
    assert names(report.recreated) == {"Service/app"}
    assert names(report.kept) == {"PersistentVolumeClaim/data", "Job/migrate"}
    assert len(stage.pods() & before) == 1  # the Job's


@pytest.mark.parametrize("edit", ["image", "config", "deletion"])
@staged
async def test_the_command_undoes_a_hand_edit_before_any_deploy(stage, edit):
    for tag in (1, 2):
        await stage.deploy(workload(tag=tag), config_map(A=str(tag)))
    if edit == "image":
        await stage.patch("Deployment/app", image(8))
    elif edit == "config":
        await stage.patch("ConfigMap/settings", {"data": {"A": "typo"}})
    else:
        await stage.remove("Deployment/app")
    await stage.rollback()
    assert (await stage.tag(), (await stage.get("ConfigMap/settings"))["data"]) == (2, {"A": "2"})


@staged
async def test_the_command_returns_to_what_a_failed_first_deploy_found(stage):
    await stage.cluster.apply(workload(tag=1))
    await stage.cluster.settle()
    await stage.deploy(workload(tag=9), config_map(), rollback=False, exits=3)
    await stage.patch("Deployment/app", {"spec": {"paused": True}})
    assert (await stage.rollback()).rollback == "done"
    assert (await stage.tag(), await stage.get("ConfigMap/settings")) == (1, None)
    assert len(stage.pods()) == 2


@staged
async def test_a_deployment_that_the_failed_deploy_resumed_still_rolls_back(stage):
    recreate = {"strategy": {"type": "Recreate"}}
    await stage.deploy(workload(tag=1, spec=recreate))
    await stage.deploy(workload(tag=1, spec={**recreate, "paused": True}))
    report = await stage.deploy(workload(tag=9, spec=recreate), exits=1)
    assert warned(report, "spec.paused is left")
    assert (await stage.get("Deployment/app"))["status"]["readyReplicas"] == 2


@staged
async def test_a_pod_that_broke_when_the_partition_was_lowered_comes_back_as_it_was(stage):
    def staged_at(partition, tag):
        strategy = {"updateStrategy": {"rollingUpdate": {"partition": partition}}}
        return workload("StatefulSet", tag, spec=strategy)

    await stage.deploy(staged_at(0, 1))
    await stage.deploy(staged_at(2, 8))
    assert (await stage.deploy(staged_at(0, 8), exits=1)).rollback == "done"
    assert (stage.written[-1], await stage.tag("Pod/app-1")) == ("deleted Pod/app-1", 1)


@pytest.mark.parametrize("is_on_record", [True, False])
@staged
async def test_the_command_puts_back_what_a_partial_deploy_did_not_name(stage, is_on_record):
    if is_on_record:
        await stage.deploy(workload(tag=1), workload(tag=1, name="worker"))
    else:
        await stage.cluster.apply(within("shop", workload(tag=1)))
    await stage.deploy(workload(tag=2, name="worker"), release="app")
    await stage.deploy(workload(tag=9), release="app", rollback=False, exits=3)
    assert names((await stage.rollback()).restored) == {"Deployment/app"}
    assert (await stage.tag(), await stage.tag("Deployment/worker")) == (1, 2)


@staged
async def test_the_command_never_goes_forward_to_a_deploy_that_was_skipped(stage):
    for tag in (1, 2, 3, 4):
        await stage.deploy(workload(tag=tag))
    await stage.rollback(to=2)
    await stage.rollback()
    assert await stage.tag() == 1
    await stage.rollback(exits=2)
