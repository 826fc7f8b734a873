"""--verify in larger releases, beside other writers, and around a run that is killed."""

import asyncio
import random
from functools import partial

import pytest

from rollsure.cluster.protocol import Contact
from rollsure.cluster.proxy import ProxyReply
from rollsure.core import workloads
from tests import harness
from tests.builders import claim, config_map, job, mount, obj, quota, secret, service, workload
from tests.harness import names, warned, with_scenario
from tests.operations.test_verify import READS, READS_SECRET, RECREATE, leftovers, serving, steps
from tests.operations.traffic import app
from tests.simulation import seeds
from tests.simulation.faulty import Faulty

KINDS = pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])


async def killed_in_its_canary(shop, operation):
    assert await Faulty(shop.cluster, random.Random(0)).run(operation, kill_after_seconds=9) is None
    await shop.cluster.sleep(20)
    assert leftovers(shop.cluster)


async def edit_container(shop, target, **fields):
    (container,) = workloads.pod_spec(await shop.get(target))["containers"]
    await shop.patch(target, {"spec": {"template": {"spec": {"containers": [container | fields]}}}})


@KINDS
@with_scenario
async def test_another_releases_canary_is_left_alone(shop, kind):
    await serving(shop, app(1, kind=kind))
    run = shop.start(app(2, kind=kind), verify=True)
    await shop.cluster.sleep(10)
    rival = await harness.deploy(shop.cluster, [app(3, kind=kind)], release="other")
    assert rival.cause.code == "OwnedElsewhere"
    assert steps(await run)[0][3] == "no-worse"


@KINDS
@with_scenario
async def test_adopting_a_workload_removes_its_leftover_canary(shop, kind):
    await serving(shop, app(1, kind=kind))
    await killed_in_its_canary(shop, lambda c: harness.deploy(c, [app(2, kind=kind)], verify=True))
    await shop.deploy(app(3, kind=kind), release="other", adopt=True)
    assert leftovers(shop.cluster) == []


@KINDS
@with_scenario
async def test_a_rollback_removes_the_canary_of_a_killed_edit(shop, kind):
    await serving(shop, app(1, kind=kind))
    await shop.deploy(app(2, kind=kind))
    edit = partial(harness.set_env, verify=True)
    await killed_in_its_canary(shop, lambda c: edit(c, f"{kind}/app", {"ERRORS": "0.3"}))
    await shop.rollback()
    assert leftovers(shop.cluster) == []


@KINDS
@with_scenario
async def test_delete_is_not_held_up_by_a_leftover_canary(shop, kind):
    volumes = [{"name": "a", "configMap": {"name": "settings"}}, *READS_SECRET["pod"]["volumes"]]
    reader = app(1, kind=kind, pod={"volumes": volumes})
    await serving(shop, config_map(size="1"), secret(ERRORS="0"), reader)
    release = [config_map(size="1"), secret(ERRORS="0.0"), reader]
    await killed_in_its_canary(shop, lambda c: harness.deploy(c, release, verify=True))
    report = await shop.delete(release[0], reader)
    await shop.cluster.sleep(20)
    assert (report.kept, leftovers(shop.cluster), shop.pods()) == ((), [], set())


@pytest.mark.parametrize("wait", [False, True])
@with_scenario
async def test_an_undo_reaches_the_pods_behind_a_leftover_partition(shop, wait):
    await serving(shop, app(1, kind="StatefulSet"))
    await shop.deploy(app(2, kind="StatefulSet"))
    await shop.deploy(app(3, 0.3, "StatefulSet"), verify=True, rollback=False, exits=3)
    await harness.undo(shop.cluster, "statefulset/app", to_revision=1, wait=wait)
    await shop.cluster.sleep(60)
    assert [await shop.tag(f"Pod/app-{n}") for n in range(3)] == [1, 1, 1]
    assert leftovers(shop.cluster) == []


@with_scenario
async def test_an_edit_of_one_workload_leaves_the_copies_that_another_reads(shop):
    other, reader = app(1, name="other"), app(1, kind="StatefulSet", **READS)
    await shop.deploy(config_map(ERRORS="0"), reader, other, release="app")
    await serving(shop, config_map(ERRORS="0"), reader, other)
    bad = [config_map(ERRORS="0.3"), reader, other]
    await shop.deploy(*bad, verify=True, rollback=False, exits=3)
    left = leftovers(shop.cluster)
    await harness.set_env(shop.cluster, "deployment/other", {"A": "b"}, verify=True)
    assert leftovers(shop.cluster) == left


@KINDS
@with_scenario
async def test_an_interrupt_at_any_write_leaves_nothing(shop, kind):
    reader = app(1, kind=kind, **READS_SECRET)
    await serving(shop, secret(ERRORS="0"), reader)
    for writes in range(1, 7):
        link, release = Faulty(shop.cluster, random.Random(0)), [secret(ERRORS="0.4"), reader]
        write = link._write

        async def slowly_answered(*arguments, write=write, **options):
            result = await write(*arguments, **options)
            await shop.cluster.sleep(0.1)
            return result

        link.apply, link.patch = (partial(slowly_answered, verb) for verb in ("apply", "patch"))
        run = partial(harness.deploy, verify=True, warm_up=0)
        await link.run(lambda c: run(c, release), kill_after_writes=writes, is_interrupt=True)  # noqa: B023
        await shop.cluster.sleep(30)
        assert leftovers(shop.cluster) == [], writes


@with_scenario
async def test_a_hand_edit_during_a_stateful_sets_canary_stays(shop):
    await serving(shop, app(1, kind="StatefulSet"))
    run = shop.start(app(2, kind="StatefulSet"), verify=True, exits=5)
    await shop.cluster.sleep(10)
    await edit_container(shop, "StatefulSet/app", image="registry.test/app:5")
    report = await run
    assert (report.cause.code, await shop.tag("StatefulSet/app")) == ("Superseded", 5)
    assert warned(report, "behind a partition")


@pytest.mark.parametrize(("errors", "exits"), [(0, 0), (0.3, 1)])
@with_scenario
async def test_reloaders_variable_outlasts_a_stateful_sets_canary(shop, errors, exits):
    await serving(shop, app(1, kind="StatefulSet"))
    run = shop.start(app(2, errors, "StatefulSet"), verify=True, steps="1,2", exits=exits)
    await shop.cluster.sleep(10)
    reload = {"name": "STAKATER_OTHER_SECRET", "value": "a1"}
    env = workloads.pod_spec(await shop.get("StatefulSet/app"))["containers"][0]["env"]
    await edit_container(shop, "StatefulSet/app", env=[*env, reload])
    lost = []
    shop.cluster.observe(
        lambda _, __, new: lost.append(
            new and new["kind"] == "StatefulSet" and "a1'" not in str(new)
        )
    )
    await run
    assert not any(lost) and leftovers(shop.cluster) == []


@pytest.mark.parametrize("replicas", [1, 2, 5])
@pytest.mark.parametrize("policy", ["OrderedReady", "Parallel"])
@with_scenario
async def test_a_stateful_set_that_is_resized_during_its_canary(shop, replicas, policy):
    def version(tag, errors):
        return app(tag, errors, "StatefulSet", None, {"podManagementPolicy": policy})

    await serving(shop, version(1, 0))
    for tag, errors, exits in ((2, 0.4, 1), (3, 0, 0)):
        await shop.patch("StatefulSet/app", {"spec": {"replicas": 3}})
        await shop.cluster.sleep(30)
        run = shop.start(version(tag, errors), verify=True, exits=exits, timeout=30)
        await shop.cluster.sleep(10)
        await shop.patch("StatefulSet/app", {"spec": {"replicas": replicas}})
        await run
        tags = {await shop.tag(f"Pod/app-{n}") for n in range(replicas)}
        assert (tags, leftovers(shop.cluster)) == ({1 if exits else 3}, [])


@with_scenario
async def test_a_scale_down_after_the_verdict_starts_no_further_step(shop):
    spec = {
        "volumeClaimTemplates": [claim("standard")],
        "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"},
    }
    await serving(shop, app(1, 0, "StatefulSet", 3, spec))
    running = asyncio.all_tasks()
    report = await shop.deploy(app(2, 0, "StatefulSet", 2, spec), verify=True)
    assert [step[0] for step in steps(report)] == ["canary", "rollout"]
    assert not [task for task in asyncio.all_tasks() - running if "Verifier" in str(task)]


@with_scenario
async def test_a_later_barrier_waits_for_the_verification_before_it(shop):
    marks = {"helm.sh/hook": "post-upgrade", "rollsure/rollback": "barrier"}
    await serving(shop, app(1, spec=RECREATE))
    cleanup = job("drop the old column", annotations=marks)
    report = await shop.deploy(app(2, 0.3, spec=RECREATE), cleanup, verify=True, exits=1)
    assert (report.rollback, await shop.get("Job/migrate")) == ("done", None)
    await shop.deploy(app(3, spec=RECREATE), cleanup, verify=True, timeout=30)


@with_scenario
async def test_a_new_workload_may_wait_for_the_rollout_beside_it(shop):
    await serving(shop, app(1))
    await shop.deploy(app(2), workload(tag=7, name="client"), verify=True, timeout=30)
    await shop.deploy(app(3), workload(tag=6, name="second"), verify=True, timeout=30, exits=1)


@with_scenario
async def test_time_out_of_contact_does_not_count_against_a_step(shop):
    traffic = await serving(shop, app(1))
    cluster, watch, answer = shop.cluster, shop.cluster.watch, traffic._get
    begins = cluster.now() + 3

    async def cut(query, **options):
        if query.kind != "Deployment":
            async for item in watch(query, **options):
                yield item
        items = asyncio.Queue()

        async def feed():
            async for item in watch(query, **options):
                items.put_nowait(item)

        async def outage():
            await cluster.sleep(begins - cluster.now())
            items.put_nowait(Contact(lost=True, reason="cut"))
            await cluster.sleep(50)
            items.put_nowait(Contact(lost=False))

        tasks = [asyncio.ensure_future(work()) for work in (feed, outage)]
        try:
            while True:
                yield await items.get()
        finally:
            for task in tasks:
                task.cancel()

    async def proxy_get(request):
        if cluster.now() < begins + 50:
            return ProxyReply(status=503)
        return await answer(request)

    cluster.watch, cluster.proxy_get = cut, proxy_get
    report = await shop.deploy(app(2, 0.3), verify=True, verify_for=45, warm_up=0, exits=1)
    assert steps(report) == [("canary", 2, "old-pods", "worse")]


@KINDS
@with_scenario
async def test_a_workload_that_is_not_awaited_has_no_canary(shop, kind):
    marks = {"rollsure/skip-await": "true"}
    await serving(shop, app(1, kind=kind, annotations=marks))
    await shop.cluster.sleep(30)
    await shop.deploy(app(6, kind=kind, annotations=marks), verify=True)
    assert shop.written == [f"configured {kind}/app"]


@with_scenario
async def test_a_service_is_rerouted_after_the_canary_of_its_own_workload(shop):
    def release(tag, port):
        later = {"argocd.argoproj.io/sync-wave": "1"}
        ports = [{"port": port, "targetPort": 8080}]
        return [
            app(tag),
            app(tag, name="web", annotations=later),
            service("web", selector={"app": "web"}, ports=ports),
        ]

    await shop.deploy(*release(1, 80), release="app")
    await serving(shop, *release(1, 80))
    await shop.deploy(*release(2, 81), verify=True)
    assert shop.written[-2:] == ["configured Service/web", "configured Deployment/web"]


@with_scenario
async def test_a_service_that_only_gains_a_port_is_written_before_the_canary(shop):
    ports = [{"name": name, "port": 80 + n, "targetPort": 8080} for n, name in enumerate("ab")]
    await serving(shop, app(1), service(ports=ports[:1]))
    await shop.deploy(app(2), service(ports=ports), verify=True)
    assert shop.written[0] == "configured Service/app"


@with_scenario
async def test_a_missing_key_is_said_of_the_real_config_map(shop):
    reads = mount(configMap={"name": "settings", "items": [{"key": "size", "path": "size"}]})
    await serving(shop, config_map(size="1"), app(1, **reads))
    report = await shop.deploy(config_map(other="1"), app(1, **reads), verify=True, exits=1)
    assert "settings" in report.cause.summary
    assert "-canary-" not in report.cause.summary + report.cause.fix


@with_scenario
async def test_a_service_that_a_killed_run_has_mended_stays_mended(shop):
    await serving(shop, app(1), service(selector={"app": "typo"}))
    await killed_in_its_canary(shop, lambda c: harness.deploy(c, [app(2), service()], verify=True))
    # The old pods are younger than this soak, so they do not count as healthy.
    report = await harness.deploy(shop.cluster, [app(9), service()], soak=300)
    assert report.rollback == "done"
    assert (await shop.get("Service/app"))["spec"]["selector"] == {"app": "app"}


@with_scenario
async def test_a_fix_goes_without_a_canary_if_a_stuck_pod_has_its_room(shop):
    await serving(shop, app(1), quota(4))
    await shop.deploy(app(9), quota(4), rollback=False, exits=3)
    report = await shop.deploy(app(2), quota(4), verify=True)
    assert steps(report) == [("rollout", 3, "before", "no-worse")]


@with_scenario
async def test_workloads_of_one_name_in_two_namespaces_have_their_own_copies(shop):
    def release(*errors):
        found = [obj("v1", "Namespace", name) for name in ("shop", "outlet")]
        for namespace, share in zip(("shop", "outlet"), errors, strict=True):
            for one in (config_map(ERRORS=share), app(1, **READS)):
                found.append(one | {"metadata": one["metadata"] | {"namespace": namespace}})
        return found

    await shop.deploy(*release("0", "0"), release="app")
    await serving(shop, *release("0", "0"))
    report = await shop.deploy(*release("0.0", "0.3"), verify=True, exits=1)
    worse = [one.ref.namespace for one in report.verification if one.result == "worse"]
    assert (worse, leftovers(shop.cluster)) == (["outlet"], [])


@KINDS
@with_scenario
async def test_one_bad_canary_leaves_a_shared_config_map_and_its_other_reader(shop, kind):
    def release(size, errors):
        readers = [app(1, kind=kind, **READS), app(1, errors, name="web", **READS)]
        return [config_map(size=size), *readers, app(1, kind="DaemonSet", name="agent", **READS)]

    await shop.deploy(*release("1", 0), release="app")
    await serving(shop, *release("1", 0))
    stored = await shop.get("ConfigMap/settings")
    report = await shop.deploy(*release("2", 0.3), verify=True, exits=1)
    assert report.cause.object == "Deployment/web"
    assert (await shop.get("ConfigMap/settings"), leftovers(shop.cluster)) == (stored, [])
    report = await shop.deploy(*release("2", 0), verify=True)
    assert [one.result.value for one in report.verification] == ["no-worse"] * 3
    assert leftovers(shop.cluster) == []


@KINDS
@with_scenario
async def test_a_config_map_named_by_its_hash_is_pruned_or_removed(shop, kind):
    def release(name, errors):
        reads = mount(configMap={"name": name})
        return [config_map(name, ERRORS=errors) | {"immutable": True}, app(1, kind=kind, **reads)]

    await serving(shop, *release("a", "0"))
    flags = {"verify": True, "prune": True, "release": "app"}
    report = await shop.deploy(*release("b", "0.3"), exits=1, **flags)
    assert names(report.removed) == {"ConfigMap/b"}
    report = await shop.deploy(*release("c", "0"), **flags)
    assert names(report.removed) == {"ConfigMap/a"}


@pytest.mark.parametrize("seed", seeds.chosen(default=8))
@with_scenario
async def test_lost_replies_and_watches_change_no_verdict(shop, seed):
    rng = random.Random(seed)
    is_edit, errors = rng.random() < 0.5, rng.choice(["0.00", "0.4"])
    reads = {} if is_edit else READS_SECRET
    readers = [app(1, name="web", **reads), app(1, kind="StatefulSet", **reads)]
    await shop.deploy(secret(ERRORS="0"), *readers, release="app")
    await serving(shop, secret(ERRORS="0"), *readers)
    link, old = Faulty(shop.cluster, rng, rate=0.1), shop.pods()
    flags = {"verify": True, "steps": "1,2", "warm_up": 0, "verify_for": 30}
    if is_edit:
        both = ["deployment/web", "statefulset/app"]
        report = await harness.set_env(link, both, {"ERRORS": errors}, **flags)
    else:
        report = await harness.deploy(link, [secret(ERRORS=errors), *readers], **flags)
    await shop.cluster.sleep(30)
    # A failure just after contact was lost is no verdict.
    assert report.exit_code in ((1, 5) if float(errors) else (0,)), report.cause
    assert leftovers(shop.cluster) == []
    assert len(old & shop.pods()) in ((4, 5) if float(errors) else (0,))


@KINDS
@pytest.mark.parametrize("is_killed", [False, True])
@with_scenario
async def test_a_bad_file_that_the_old_pods_have_too_is_not_called_no_worse(shop, kind, is_killed):
    reader, marks = app(1, kind=kind, **READS), {"helm.sh/hook": "pre-upgrade"}
    early = config_map(annotations=marks | {"helm.sh/hook": "pre-install,pre-upgrade"}, ERRORS="0")
    await serving(shop, early, reader)
    bad = [early | {"data": {"ERRORS": "0.3"}}, job("true", pod=READS["pod"], annotations=marks)]
    if is_killed:
        link = Faulty(shop.cluster, random.Random(0))
        await link.run(
            lambda c: harness.deploy(c, [*bad, reader], verify=True), kill_after_seconds=40
        )
        await shop.cluster.sleep(20)
    else:
        await shop.deploy(*bad, reader, verify=True, rollback=False, exits=3)
    report = await shop.deploy(*bad, reader, verify=True, exits=0 if is_killed else 1)
    assert warned(report, "is not verified") if is_killed else "still live" in report.cause.summary
