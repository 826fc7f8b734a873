"""Prune and delete, on the embedded cluster."""

import pytest

from tests.builders import claim, config_map, crd, job, obj, rule, secret, workload
from tests.changes.stage import names, staged
from tests.cluster.applying import namespace, within

PRUNE = {"release": "shop", "prune": True}


def reading(name):
    return {"envFrom": [{"configMapRef": {"name": name}}]}


@staged
async def test_prune_needs_a_named_release(stage):
    assert "--release" in (await stage.deploy(workload(), prune=True, exits=2)).cause.summary


@staged
async def test_prune_comes_last_and_remembers_kinds_that_earlier_deploys_dropped(stage):
    await stage.deploy(workload(), workload(name="old"), config_map(), release="shop")
    await stage.deploy(workload(), release="shop")
    await stage.deploy(workload(tag=3), **PRUNE)
    done = ["configured Deployment/app", "deleted Deployment/old", "deleted ConfigMap/settings"]
    assert stage.written == done


@pytest.mark.parametrize("release", ["shop", None])
@staged
async def test_a_namesake_in_another_namespace_is_another_release(stage, release):
    role = obj("rbac.authorization.k8s.io/v1", "ClusterRole", "reader")
    await stage.deploy(workload(), config_map(), role, namespace("other"), release="shop")
    stage.cluster.namespace = "other"
    wider = role | {"rules": [rule("get", "pods")]}
    report = await stage.deploy(workload(), wider, release=release, exits=5)
    assert "the release shop in namespace shop" in report.cause.summary
    assert (await stage.deploy(workload(), **PRUNE)).removed == ()
    stage.cluster.namespace = "shop"
    report = await stage.deploy(workload(), within("other", secret(a="something")), **PRUNE)
    assert names(report.removed) == {"ConfigMap/settings", "ClusterRole/reader"}
    assert await stage.get("Deployment/app", "other")


@staged
async def test_prune_keeps_what_holds_data_or_cannot_be_undone(stage):
    lasting = [claim("standard"), job(""), namespace("extra"), crd("x.test")]
    lasting.append(obj("x.test/v1", "Widget", "w", {"rollsure/skip-await": "true"}))
    await stage.deploy(workload(), *lasting, **PRUNE)
    report = await stage.deploy(workload(), **PRUNE)
    assert (report.removed, len(report.kept)) == ((), len(lasting))


@pytest.mark.parametrize(("partition", "is_kept"), [(0, False), (1, True)])
@staged
async def test_prune_keeps_what_pods_left_on_the_old_revision_read(stage, partition, is_kept):
    spec = {"updateStrategy": {"rollingUpdate": {"partition": partition}}}
    for name in ("old", "new"):
        app = workload("StatefulSet", spec=spec, **reading(name))
        report = await stage.deploy(app, config_map(name), **PRUNE)
    assert names(report.kept if is_kept else report.removed) == {"ConfigMap/old"}
    assert bool(await stage.get("ConfigMap/old")) == is_kept


@pytest.mark.parametrize(
    "metadata",
    [
        {"labels": {"rollsure/release": "other"}},
        {"annotations": {"helm.sh/resource-policy": "keep"}},
    ],
)
@staged
async def test_prune_spares_what_was_claimed_during_the_rollout(stage, metadata):
    await stage.deploy(workload(), config_map(), **PRUNE)
    slow = stage.start(workload(tag=7), **PRUNE)
    await stage.cluster.sleep(10)
    await stage.patch("ConfigMap/settings", {"metadata": metadata})
    assert (await slow).removed == ()


@staged
async def test_delete_reverses_the_order_and_leaves_nothing(stage):
    first = {"config.kubernetes.io/depends-on": "apps/namespaces/shop/Deployment/db"}
    release = [config_map(), workload(name="db"), workload(annotations=first)]
    await stage.deploy(*release)
    await stage.delete(*release)
    order = ["Deployment/app", "Deployment/db", "ConfigMap/settings"]
    assert stage.written == [f"deleted {name}" for name in order]
    assert [stage.cluster.objects(("", kind)) for kind in ("Pod", "Secret")] == [[], []]
    assert (await stage.delete(*release)).removed == ()


@staged
async def test_the_records_stay_until_the_last_object_has_gone(stage):
    await stage.deploy(workload(), config_map())
    await stage.delete(config_map())
    assert stage.cluster.objects(("", "Secret"))
    await stage.remove("Deployment/app")
    await stage.delete(workload(), config_map())
    assert stage.cluster.objects(("", "Secret")) == []


@staged
async def test_delete_refuses_another_releases_object(stage):
    await stage.deploy(workload(), release="one")
    await stage.deploy(config_map(), release="two")
    report = await stage.delete(workload(), config_map(a="b"), exits=5)
    assert (report.cause.object, stage.written) == ("ConfigMap/settings", [])
    report = await stage.delete(workload(), config_map())
    assert (names(report.removed), names(report.kept)) == (
        {"Deployment/app"},
        {"ConfigMap/settings"},
    )


@staged
async def test_delete_keeps_the_password_to_claims_that_outlive_it(stage):
    reads = [{"secretRef": {"name": "credentials"}}]
    spec = {"volumeClaimTemplates": [claim("standard")]}
    release = [workload("StatefulSet", spec=spec, envFrom=reads), secret(key="only-copy")]
    await stage.deploy(*release)
    assert (await stage.delete(*release, exits=2)).cause.object == "Secret/credentials"
    report = await stage.delete(*release, consent=lambda holding: False)
    assert names(report.kept) == {"Secret/credentials"}
    assert len(stage.cluster.objects(("", "PersistentVolumeClaim"))) == 2
