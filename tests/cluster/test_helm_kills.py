"""A run on a Helm release that is killed after any write. The next run needs no repair by hand."""

import itertools
import signal

import pytest

from tests.builders import config_map, workload
from tests.cluster.helm import VERSIONS, HelmRelease
from tests.cluster.survival import is_killed

STRIDE = 4
HOOK = {"helm.sh/hook-delete-policy": "hook-succeeded"}
# Each case takes every fourth step. `make test` runs one for each Helm.
each_step = pytest.mark.parametrize(
    ("version", "first"),
    [
        pytest.param(version, first, marks=() if first == 2 * index else pytest.mark.extended)
        for index, version in enumerate(VERSIONS)
        for first in range(STRIDE)
    ],
)
pytestmark = pytest.mark.lengthy


def chart(shop, tag, name, replicas=0):
    """Each name brings a ConfigMap of its own, so that the last one is pruned."""
    events = ",".join(f"post-{name}" for name in ("install", "upgrade", "rollback", "delete"))
    hook = config_map("hook", HOOK | {"helm.sh/hook": events})
    return shop.with_objects(workload(tag=tag, spec={"replicas": replicas}), config_map(name), hook)


def steps_killed(shop, proxy, first, prepare, *command):
    """Yields after each kill, until the command has no write of that number."""
    for step in itertools.count(first, STRIDE):
        prepare(step)
        if not is_killed(proxy, shop.kubectl, step, lambda **to: shop.start(*command, **to)):
            assert step > 6
            return
        yield step


def assert_at(shop, tag, name):
    statuses = shop.statuses()
    assert (shop.tag(), shop.names("configmaps")) == (tag, {name})
    assert (statuses[-1], statuses.count("deployed")) == ("deployed", 1)
    assert not any(status.startswith("pending") for status in statuses)
    assert f'"{name}"' in shop.records()[-1]["manifest"]


@each_step
def test_an_install_and_an_uninstall(rollsure, kubectl, proxy, version, first):
    shop = chart(HelmRelease(rollsure, kubectl, version), 1, "one")

    def uninstall(step):
        is_killed(proxy, kubectl, step - 1, lambda **to: shop.start("uninstall", **to))
        shop.rollsure("uninstall", "--ignore-not-found")
        assert shop.names("deploy") == shop.names("configmaps") == shop.names("secrets") == set()

    for step in steps_killed(shop, proxy, first, lambda _: None, "upgrade", "--install"):
        shop.rollsure("upgrade", "--install")
        assert_at(shop, 1, "one")
        uninstall(max(step, 1))


@each_step
def test_an_upgrade(rollsure, kubectl, proxy, version, first):
    shop = chart(HelmRelease(rollsure, kubectl, version), 1, "one")
    shop.helm("install")

    def prepare(step):
        chart(shop, 1, f"old-{step}").helm("upgrade")
        chart(shop, 2, f"new-{step}")

    for step in steps_killed(shop, proxy, first, prepare, "upgrade"):
        shop.rollsure("upgrade")
        assert_at(shop, 2, f"new-{step}")


@each_step
def test_a_failing_upgrade(rollsure, kubectl, proxy, version, first):
    shop = chart(HelmRelease(rollsure, kubectl, version), 1, "good", replicas=1)
    shop.helm("install", "--wait")
    chart(shop, 9, "bad", replicas=1)
    for _ in steps_killed(shop, proxy, first, lambda _: None, "upgrade"):
        assert shop.rollsure("upgrade", exits=1).report["rollback"] == "done"
        assert_at(shop, 1, "good")
    chart(shop, 2, "next").helm("upgrade")


@each_step
def test_a_rollback(rollsure, kubectl, proxy, version, first):
    shop = chart(HelmRelease(rollsure, kubectl, version), 1, "good")
    shop.helm("install")
    back = ("rollback", "1", "--history-max", "0")

    def prepare(step):
        chart(shop, 2, f"bad-{step}").helm("upgrade", "--history-max", "0")

    for _ in steps_killed(shop, proxy, first, prepare, *back):
        shop.rollsure(*back)
        assert_at(shop, 1, "good")


def test_an_interrupted_run_leaves_no_pending_record_to_block_helm(rollsure, kubectl):
    shop = chart(HelmRelease(rollsure, kubectl), 1, "one")
    shop.helm("install")
    run = chart(shop, 2, "two", replicas=1).start("upgrade", "--soak", "10m")
    run.wait_for("Deployment/app configured")
    run.send_signal(signal.SIGTERM)
    assert (run.wait().returncode, shop.statuses()) == (143, ["deployed", "failed"])
    assert "Interrupted" in shop.history()[-1][2]
    chart(shop, 3, "three").helm("upgrade")
    assert shop.tag() == 3
