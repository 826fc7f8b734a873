"""Prune and delete, on the embedded cluster."""

import pytest

from tests.builders import claim, config_map, crd, job, obj, rule, secret, workload
from tests.cluster.applying import namespace, within
from tests.harness import names, with_scenario

PRUNE = {"release": "shop", "prune": True}


def reading(name):
    return {"envFrom": [{"configMapRef": {"name": name}}]}


@with_scenario
async def test_prune_needs_a_named_release(scenario):
    assert "--release" in (await scenario.deploy(workload(), prune=True, exits=2)).cause.summary


@with_scenario
async def test_prune_comes_last_and_remembers_kinds_that_earlier_deploys_dropped(scenario):
    await scenario.deploy(workload(), workload(name="old"), config_map(), release="shop")
    await scenario.deploy(workload(), release="shop")
    await scenario.deploy(workload(tag=3), **PRUNE)
    done = ["configured Deployment/app", "deleted Deployment/old", "deleted ConfigMap/settings"]
    assert scenario.written == done


@pytest.mark.parametrize("release", ["shop", None])
@with_scenario
async def test_a_namesake_in_another_namespace_is_another_release(scenario, release):
    role = obj("rbac.authorization.k8s.io/v1", "ClusterRole", "reader")
    await scenario.deploy(workload(), config_map(), role, namespace("other"), release="shop")
    scenario.cluster.namespace = "other"
    wider = role | {"rules": [rule("get", "pods")]}
    report = await scenario.deploy(workload(), wider, release=release, exits=5)
    assert "the release shop in namespace shop" in report.cause.summary
    assert (await scenario.deploy(workload(), **PRUNE)).removed == ()
    scenario.cluster.namespace = "shop"
    report = await scenario.deploy(workload(), within("other", secret(a="something")), **PRUNE)
    assert names(report.removed) == {"ConfigMap/settings", "ClusterRole/reader"}
    assert await scenario.get("Deployment/app", "other")


@with_scenario
async def test_prune_keeps_what_holds_data_or_cannot_be_undone(scenario):
    lasting = [claim("standard"), job(""), namespace("extra"), crd("x.test")]
    lasting.append(obj("x.test/v1", "Widget", "w", {"rollsure/skip-await": "true"}))
    await scenario.deploy(workload(), *lasting, **PRUNE)
    report = await scenario.deploy(workload(), **PRUNE)
    assert (report.removed, len(report.kept)) == ((), len(lasting))


@pytest.mark.parametrize(("partition", "is_kept"), [(0, False), (1, True)])
@with_scenario
async def test_prune_keeps_what_pods_left_on_the_old_revision_read(scenario, partition, is_kept):
    spec = {"updateStrategy": {"rollingUpdate": {"partition": partition}}}
    for name in ("old", "new"):
        app = workload("StatefulSet", spec=spec, **reading(name))
        report = await scenario.deploy(app, config_map(name), **PRUNE)
    assert names(report.kept if is_kept else report.removed) == {"ConfigMap/old"}
    assert bool(await scenario.get("ConfigMap/old")) == is_kept


@pytest.mark.parametrize(
    "metadata",
    [
        {"labels": {"rollsure/release": "other"}},
        {"annotations": {"helm.sh/resource-policy": "keep"}},
    ],
)
@with_scenario
async def test_prune_spares_what_was_claimed_during_the_rollout(scenario, metadata):
    await scenario.deploy(workload(), config_map(), **PRUNE)
    slow = scenario.start(workload(tag=7), **PRUNE)
    await scenario.cluster.sleep(10)
    await scenario.patch("ConfigMap/settings", {"metadata": metadata})
    assert (await slow).removed == ()


@with_scenario
async def test_delete_reverses_the_order_and_leaves_nothing(scenario):
    first = {"config.kubernetes.io/depends-on": "apps/namespaces/shop/Deployment/db"}
    release = [config_map(), workload(name="db"), workload(annotations=first)]
    await scenario.deploy(*release)
    await scenario.delete(*release)
    order = ["Deployment/app", "Deployment/db", "ConfigMap/settings"]
    assert scenario.written == [f"deleted {name}" for name in order]
    assert [scenario.cluster.objects(("", kind)) for kind in ("Pod", "Secret")] == [[], []]
    assert (await scenario.delete(*release)).removed == ()


@with_scenario
async def test_the_records_stay_until_the_last_object_has_gone(scenario):
    await scenario.deploy(workload(), config_map())
    await scenario.delete(config_map())
    assert scenario.cluster.objects(("", "Secret"))
    await scenario.remove("Deployment/app")
    await scenario.delete(workload(), config_map())
    assert scenario.cluster.objects(("", "Secret")) == []


@with_scenario
async def test_delete_refuses_another_releases_object(scenario):
    await scenario.deploy(workload(), release="one")
    await scenario.deploy(config_map(), release="two")
    report = await scenario.delete(workload(), config_map(a="b"), exits=5)
    assert (report.cause.object, scenario.written) == ("ConfigMap/settings", [])
    report = await scenario.delete(workload(), config_map())
    assert (names(report.removed), names(report.kept)) == (
        {"Deployment/app"},
        {"ConfigMap/settings"},
    )


@with_scenario
async def test_delete_keeps_the_password_to_claims_that_outlive_it(scenario):
    reads = [{"secretRef": {"name": "credentials"}}]
    spec = {"volumeClaimTemplates": [claim("standard")]}
    release = [workload("StatefulSet", spec=spec, envFrom=reads), secret(key="only-copy")]
    await scenario.deploy(*release)
    assert (await scenario.delete(*release, exits=2)).cause.object == "Secret/credentials"
    report = await scenario.delete(*release, delete_data=False)
    assert names(report.kept) == {"Secret/credentials"}
    assert len(scenario.cluster.objects(("", "PersistentVolumeClaim"))) == 2
