import asyncio
import json

import pytest

from rollsure import RolloutPolicy
from rollsure.api.edits import WorkloadEdit
from rollsure.api.rollout import Workloads
from rollsure.changes.ownership import Release
from rollsure.core import kinds
from rollsure.core.manifest import Manifest
from rollsure.operations.context import Context
from rollsure.operations.release.lock import Lock
from tests.embedded.builders import claim, images, obj, ref, settled, virtual
from tests.harness import (
    Heard,
    before_first_patch,
    deploy,
    edit,
    pause,
    restart,
    resume,
    running,
    scale,
    set_env,
    set_image,
    set_resources,
    undo,
)
from tests.rollout.builders import KINDS, app, cause, image, versions, workload


async def size(cluster, kind="Deployment"):
    return (await cluster.get(ref(kind)))["spec"]["replicas"]


@pytest.mark.parametrize("kind", KINDS)
@virtual
async def test_a_good_edit_stays_and_a_bad_one_goes_back_with_its_cause(kind, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTOR", "ada")
    cluster = await running(workload(1, kind))
    good = await set_image(cluster, app(kind), {"app": "app:2"})
    bad = await set_image(cluster, app(kind), {"app": "app:8"})
    assert (good.verdict, good.exit_code) == ("ready", 0)
    assert (bad.exit_code, bad.rollback, bad.cause.code) == (1, "done", "CrashLoop")
    assert await cause(cluster, kind) == "rollsure set image app=app:2 (ada)"
    assert await cluster.settle()
    assert set(images(cluster)) == {"app:2"}


@virtual
async def test_no_rollback_leaves_it_broken():
    cluster = await running(workload(1))
    report = await set_image(cluster, app(), {"app": "app:9"}, policy=RolloutPolicy(rollback=False))
    assert (report.exit_code, await image(cluster)) == (3, "app:9")


@virtual
async def test_an_edit_that_changes_nothing_is_still_judged():
    cluster = await running(*versions(1, 9))
    report = await set_image(cluster, app(), {"app": "app:9"})
    assert (report.exit_code, report.rollback, await cause(cluster)) == (1, "none", None)


@virtual
async def test_a_lost_reply_does_not_lose_the_rollback_state():
    cluster = await running(workload(1))
    before_first_patch(cluster, lambda same_request: same_request())
    assert (await set_image(cluster, app(), {"app": "app:9"})).rollback == "done"
    assert await image(cluster) == "app:1"


@virtual
async def test_someone_elses_template_is_never_rolled_back():
    cluster = await running(workload(1))
    editing = asyncio.create_task(set_image(cluster, app(), {"app": "app:6"}))
    await cluster.sleep(5)
    await cluster.apply(workload(3), force=True)
    assert ((await editing).exit_code, await image(cluster)) == (5, "app:3")


@pytest.mark.parametrize(
    ("arguments", "name", "said"),
    [
        (["deploy/app", "deploy/none"], "app", "Deployment/none was not found"),
        (["deploy/app"], "ap", 'unable to find container named "ap"'),
        (["sts"], "app", "nothing matches"),
    ],
)
@virtual
async def test_bad_input_changes_nothing(arguments, name, said):
    cluster = await running(workload(1))
    report = await edit(cluster, Workloads(arguments), WorkloadEdit.of_images([f"{name}=app:2"]))
    assert (report.exit_code, await image(cluster)) == (2, "app:1")
    assert said in report.cause.summary


@virtual
async def test_one_failure_takes_back_every_object_of_the_edit():
    cluster, other = await running(workload(1)), workload(1, name="other")
    other["spec"]["template"]["spec"]["containers"][0]["name"] = "other"
    await settled(cluster, other, obj("ConfigMap"))
    files = Workloads(manifests=[Manifest(one) for one in (workload(), other, obj("ConfigMap"))])
    report = await edit(cluster, files, WorkloadEdit.of_images(["app=app:2", "other=app:8"]))
    assert (report.cause.object, len(report.restored)) == ("Deployment/other", 2)
    assert await image(cluster) == await image(cluster, name="other") == "app:1"


@virtual
async def test_an_edit_waits_for_the_releases_lock_and_an_undo_does_not():
    cluster = await running()
    for tag in (1, 2):
        await deploy(cluster, [Manifest(workload(tag))])
    async with Lock(Context(cluster), Release("app", "default"), "ci"):
        assert (
            (await set_image(cluster, app(), {"app": "app:3"})).exit_code,
            await image(cluster),
        ) == (4, "app:2")
        assert (await undo(cluster, app(), wait=True)).ok


@pytest.mark.parametrize(("tag", "is_ok"), [(2, True), (8, False)])
@virtual
async def test_staged_edits_roll_out_together_or_go_back_together(tag, is_ok):
    cluster, heard = await running(workload(1)), Heard()
    await pause(cluster, app())
    staged = await set_image(cluster, app(), {"app": f"app:{tag}"}, on_event=heard)
    await set_resources(cluster, app(), requests={"cpu": "10m"})
    assert (staged.exit_code, staged.verdict, heard[-1].report) == (0, "unknown", staged)
    both = f"rollsure set image app=app:{tag}; rollsure set resources --requests=cpu=10m"
    assert await cause(cluster) == both
    outcome = await resume(cluster, app(), wait=True)
    assert (outcome.ok, outcome.report.warnings) == (is_ok, ())
    assert len(cluster.objects(kinds.REPLICA_SET)) == 2
    assert (await image(cluster), await cause(cluster)) == (
        ("app:2", both) if is_ok else ("app:1", None)
    )
    assert not (await cluster.get(ref("Deployment")))["spec"].get("paused")


@virtual
async def test_a_staged_edit_that_is_taken_out_again_leaves_the_running_cause():
    cluster = await running(workload(1))
    await set_image(cluster, app(), {"app": "app:2"})
    await pause(cluster, app())
    for tag in (3, 2):
        await set_image(cluster, app(), {"app": f"app:{tag}"})
    assert await cause(cluster) == "rollsure set image app=app:2"


@virtual
async def test_staging_an_old_revision_keeps_the_rollback_state():
    cluster = await running(*versions(8, 1))
    await pause(cluster, app())
    await set_image(cluster, app(), {"app": "app:8"})
    await cluster.sleep(5)
    assert (await resume(cluster, app(), wait=True)).report.rollback == "done"
    assert await image(cluster) == "app:1"


@virtual
async def test_no_credential_reaches_the_change_cause_or_the_report():
    cluster, with_secret = await running(), workload()
    with_secret["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [
        {"secretRef": {"name": "app"}}
    ]
    await settled(cluster, obj("Secret", stringData={"k": "copied1"}), with_secret)
    env = {"MODE": "fast", "DB_PASSWORD": "swordfish", "URL": "db://u:marlin@h", "COPY": "copied1"}
    report = await set_env(cluster, app(), env)
    assert (
        await cause(cluster) == "rollsure set env MODE=fast DB_PASSWORD=*** URL=*** COPY=[redacted]"
    )
    assert "swordfish" not in json.dumps(report.to_json())


@virtual
async def test_scaling_keeps_the_change_cause_and_goes_back_when_a_quota_stops_it():
    cluster = await running(workload(1))
    await settled(cluster, obj("ResourceQuota", spec={"hard": {"pods": "3"}}))
    assert (await scale(cluster, app(), 3)).verdict == "ready"
    report = await scale(cluster, app(), 5)
    assert (report.cause.code, report.rollback) == ("QuotaExceeded", "done")
    assert (await size(cluster), await cause(cluster)) == (3, None)


@pytest.mark.parametrize(("policy", "code", "left"), [("Retain", 1, 2), ("Delete", 3, 5)])
@virtual
async def test_a_failed_scale_up_loses_no_claim(policy, code, left):
    template = {"metadata": {"name": "data"}, "spec": claim()["spec"]}
    cluster = await running(
        workload(
            1,
            "StatefulSet",
            volumeClaimTemplates=[template],
            persistentVolumeClaimRetentionPolicy={"whenScaled": policy},
        )
    )
    await settled(cluster, obj("ResourceQuota", spec={"hard": {"pods": "3"}}))
    report = await scale(cluster, app("StatefulSet"), 5)
    await cluster.sleep(60)
    assert (report.exit_code, await size(cluster, "StatefulSet")) == (code, left)
    assert "data-app-2" in [one["metadata"]["name"] for one in cluster.objects(kinds.CLAIM)]


@virtual
async def test_scaling_down_what_is_broken_is_not_undone():
    cluster = await running(workload(8, replicas=4))
    report = await scale(cluster, app(), 1)
    assert (report.exit_code, await size(cluster)) == (0, 1)
    assert "not healthy before" in report.warnings[0]


@virtual
async def test_a_precondition_is_checked_against_what_is_written_over():
    cluster = await running(workload(1))
    before_first_patch(cluster, lambda _: cluster.apply(workload(1, replicas=4)))
    report = await scale(cluster, app(), 3, current_replicas=2)
    assert (report.cause.summary, await size(cluster)) == ("Expected replicas to be 2, was 4", 4)


@virtual
async def test_a_second_restart_in_one_second_is_refused():
    cluster = await running(workload(1))
    assert (await restart(cluster, app())).ok
    assert "within the past second" in (await restart(cluster, app())).errors[0].summary
