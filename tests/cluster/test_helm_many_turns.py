"""What a Helm release meets over many turns of Helm, rollsure, its own hooks and people."""

import base64

import pytest

from tests.builders import config_map, crd, job, obj, pod, secret, sh, workload
from tests.cluster.applying import idle
from tests.cluster.helm import HelmRelease, each_helm, hook

pytestmark = pytest.mark.extended
KEEP = {"helm.sh/resource-policy": "keep"}


def app(tag=1, **fields):
    return workload(tag=tag, spec={"replicas": 1}, **fields)


def plain(shop, name="credentials"):
    return {k: base64.b64decode(v).decode() for k, v in shop.data(f"secret/{name}").items()}


@pytest.mark.parametrize("is_read", [False, True])
def test_an_object_may_become_a_hook_and_an_ordinary_object_again(shop, is_read):
    reader = idle(envFrom=[{"secretRef": {"name": "credentials"}}] if is_read else None)
    shop.with_objects(reader, secret(a="one")).helm("install")
    shop.with_objects(reader, secret(annotations=hook("pre-upgrade"), a="one")).rollsure("upgrade")
    assert plain(shop) == {"a": "one"}
    shop.rollsure("upgrade")
    assert plain(shop) == {"a": "one"}
    shop.with_objects(reader, secret(a="two")).rollsure("upgrade")
    shop.with_objects(reader, secret(a="three")).helm("upgrade")
    assert plain(shop) == {"a": "three"}


def test_a_chart_may_render_nothing(shop):
    shop.with_objects().rollsure("install")
    shop.with_objects(config_map(a="1")).rollsure("upgrade")
    shop.with_objects().rollsure("upgrade")
    assert shop.names("configmaps") == set()
    shop.rollsure("rollback")
    assert shop.names("configmaps") == {"settings"}
    shop.rollsure("rollback", "1")
    assert shop.names("configmaps") == set()
    shop.rollsure("uninstall")
    assert shop.secrets() == []


@pytest.mark.parametrize("kind", ["Pod", "Job"])
def test_a_hook_is_judged_by_how_it_ends_even_if_it_is_removed_at_once(shop, kind):
    def chart(tag, code):
        script, marks = f"sleep 1; exit {code}", hook("pre-upgrade,post-upgrade")
        spec = {"backoffLimit": 0, "ttlSecondsAfterFinished": 0}
        alone = pod(
            "m", 2, {"restartPolicy": "Never"}, marks, command=sh(script), readinessProbe=None
        )
        run = alone if kind == "Pod" else job(script, spec, annotations=marks)
        return shop.with_objects(idle(tag), run)

    chart(1, 0).helm("install")
    chart(2, 3).rollsure("upgrade", exits=1)
    assert shop.tag() == 1
    assert chart(2, 0).rollsure("upgrade").stderr.count("running the hook") == 2


def test_a_hook_may_have_a_generated_name(shop):
    run = job("true", annotations=hook("pre-install,pre-upgrade", "hook-failed"))
    run["metadata"]["generateName"] = run["metadata"].pop("name") + "-"
    shop.with_objects(config_map(), run)
    HelmRelease(shop.command, shop.kubectl, "3.19").helm("install")
    shop.rollsure("upgrade")
    assert len(shop.names("jobs")) == 2


def test_a_hook_that_never_started_does_not_block_the_fix(shop):
    marks = hook("pre-upgrade")
    shop.with_objects(idle()).helm("install")
    shop.with_objects(idle(2), job("true", tag=9, annotations=marks)).rollsure("upgrade", exits=1)
    shop.with_objects(idle(2), job("true", annotations=marks)).rollsure("upgrade")
    assert shop.tag() == 2


def test_what_is_marked_keep_is_rolled_back_only_on_request(shop):
    asked = KEEP | {"rollsure/rollback": "true"}
    shop.with_objects(app(1, annotations=KEEP)).rollsure("install")
    shop.with_objects(app(9, annotations=asked)).rollsure("upgrade", exits=1)
    assert shop.tag() == 1
    shop.with_objects(app(9, annotations=KEEP)).rollsure("upgrade", exits=3)
    assert (shop.tag(), shop.statuses()[-1]) == (9, "failed")


def test_another_releases_hook_is_not_taken_unasked(shop):
    shop.with_objects(secret(annotations=hook("pre-install"), a="theirs")).helm("install")
    shop.name = "other"
    shop.with_objects(secret(a="mine")).rollsure("install", exits=5)
    shop.with_objects(secret(annotations=hook("pre-install"), a="mine"))
    assert "--force-conflicts" in shop.rollsure("install", exits=5).report["cause"]["fix"]
    assert plain(shop) == {"a": "theirs"}
    shop.rollsure("install", "--force-conflicts")
    assert plain(shop) == {"a": "mine"}


def test_a_rollback_undoes_only_the_last_upgrade_or_uninstall(shop):
    for value in "122":
        shop.with_objects(config_map(a=value)).rollsure("upgrade", "--install")
    shop.rollsure("rollback")
    assert (shop.data("configmap/settings"), shop.history()[-1][2]) == ({"a": "2"}, "Rollback to 2")
    shop.rollsure("uninstall", "--keep-history")
    assert not shop.rollsure("rollback").report["warnings"]
    assert shop.data("configmap/settings") == {"a": "2"}


@each_helm
def test_a_password_that_was_rotated_and_looked_up_survives_a_rollback(rollsure, kubectl, version):
    shop = HelmRelease(rollsure, kubectl, version).with_shop(crds=False)
    quick = ("--set", "replicas=0,hooks=false")
    shop.helm("install", *quick)
    kubectl("patch", "secret/db", "-p", '{"stringData":{"password":"rotated"}}')
    shop.helm("upgrade", *quick, "--set", "tag=2")
    shop.rollsure("upgrade", *quick, "--set", "tag=3")
    shop.rollsure("rollback", "1")
    assert (plain(shop, "db")["password"], shop.tag()) == ("rotated", 1)


def test_rollsures_verbs_between_turns(shop, kubectl):
    shop.with_objects(idle()).rollsure("install")
    for words in (
        ("restart", "deploy/app"),
        ("set", "image", "deploy/app", "app=registry.test/app:2"),
    ):
        assert shop.command(*words).returncode == 0
    shop.with_objects(idle(3)).rollsure("upgrade")
    shop.with_objects(idle(1)).helm("upgrade")
    assert shop.command("undo", "deploy/app").returncode == 0
    shop.rollsure("rollback")
    shop.with_objects(idle(2)).helm("upgrade")
    assert shop.tag() == 2


def test_a_release_leaves_helm_and_returns(shop, kubectl):
    shop.with_objects(idle(), config_map(a="1")).helm("install")
    file = shop.command.write(idle(2), config_map(a="2", b="2"), config_map("more"))
    assert shop.command("deploy", "-f", file, "--adopt", "--release", "shop").returncode == 0
    shop.with_objects(idle(3), config_map(a="3")).rollsure("upgrade")
    assert shop.data("configmap/settings") == {"a": "3"}
    shop.with_objects(idle(1), config_map(a="4")).helm("upgrade")
    shop.command("rollback", "--release", "shop")
    assert (shop.tag(), shop.data("configmap/settings")) == (3, {"a": "3"})
    file = shop.command.folder / "manifest.yaml"
    file.write_text(shop.helm("get manifest"))
    assert shop.command("wait", "-f", file, "--soak", "0s").returncode == 0


def test_a_kind_that_is_no_longer_served_blocks_nothing(shop, kubectl):
    kubectl.apply(crd(shop.group))
    kubectl("wait", f"crd/widgets.{shop.group}", "--for=condition=Established")
    shop.with_objects(config_map(a="1"), obj(f"{shop.group}/v1", "Widget", "w")).helm("install")
    kubectl("delete", f"crd/widgets.{shop.group}")
    shop.with_objects(config_map(a="2")).rollsure("upgrade")
    shop.rollsure("rollback")
    assert shop.data("configmap/settings") == {"a": "1"}
    shop.rollsure("uninstall")


def test_helm_goes_on_after_an_autoscaler_has_come_and_gone(shop, kubectl):
    def scaler(version):
        target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "app"}
        spec = {"scaleTargetRef": target, "minReplicas": 2, "maxReplicas": 2}
        return obj(f"autoscaling/{version}", "HorizontalPodAutoscaler", "app", spec=spec)

    free = workload(tag=1, spec={"replicas": None})
    shop.with_objects(app()).helm("install")
    shop.with_objects(free, scaler("v1")).rollsure("upgrade")
    kubectl.eventually(lambda: kubectl.get("deploy/app")["spec"]["replicas"] == 2)
    shop.with_objects(free, scaler("v2")).rollsure("upgrade")
    assert shop.names("hpa") == {"app"}
    shop.with_objects(app()).rollsure("upgrade")
    shop.with_objects(idle()).helm("upgrade")


def test_helm_goes_on_after_a_stateful_sets_canary(shop, kubectl):
    def chart(tag):
        return shop.with_objects(workload("StatefulSet", tag, spec={"replicas": 2}))

    canary = ("--canary", "1", "--canary-for", "1s")
    chart(1).helm("install", "--wait")
    chart(9).rollsure("upgrade", *canary, exits=1)
    chart(2).rollsure("upgrade", *canary)
    chart(3).helm("upgrade")
