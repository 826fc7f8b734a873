"""A chart's hook may stop or delete the release's objects, and count on the upgrade to mend that.

Each test makes the hook's change itself, while the hook's pod waits.
"""

import pytest

from tests.builders import config_map, job, service, workload
from tests.cluster.helm import HelmRelease, hook

extended = pytest.mark.extended
WAITING = "until [ -s /tmp/code ]; do sleep 0.2; done; exit $(cat /tmp/code)"
STOP = [
    ("scale", "deploy/app", "--replicas=0"),
    ("patch", "cm/settings", "-p", '{"data":{"open":"no"}}'),
    ("patch", "service/app", "-p", '{"spec":{"ports":[{"port":80,"targetPort":9}]}}'),
]
DELETE = [("delete", "deploy/app", "service/app", "cm/settings")]
each_edit = pytest.mark.parametrize("edits", [STOP, DELETE], ids=["stopped", "deleted"])


def migration(event="pre-upgrade"):
    return job(WAITING, {"backoffLimit": 0}, annotations=hook(event))


def chart(shop, tag, event="pre-upgrade", replicas=1, **fields):
    app = workload(tag=tag, spec={"replicas": replicas}, **fields)
    return shop.with_objects(app, service(), config_map(open="yes"), migration(event))


def assert_serves(shop, tag):
    ready = shop.kubectl.get("deploy/app")["status"].get("readyReplicas")
    ports = shop.kubectl.get("service/app")["spec"]["ports"]
    assert (shop.tag(), ready, [port["targetPort"] for port in ports]) == (tag, 1, [8080])
    assert shop.data("configmap/settings")["open"] == "yes"
    assert shop.statuses()[-1] == "deployed"


def upgrade(shop, edits, *flags, hook_exits=0):
    kubectl, run = shop.kubectl, shop.start("upgrade", *flags)
    run.wait_for("Job/migrate created")
    kubectl("wait", "job/migrate", "--for=jsonpath={.status.ready}=1")
    for words in edits:
        kubectl(*words)
    kubectl.run(
        "exec", "job/migrate", "--", "sh", "-c", f"mkdir -p /tmp; echo {hook_exits} >/tmp/code"
    )
    return run.wait()


@each_edit
@pytest.mark.parametrize(
    ("version", "tag", "hook_exits", "exits", "serving"),
    [
        pytest.param("4.2", 1, 0, 0, 1, id="unchanged"),
        pytest.param("4.2", 9, 0, 1, 1, id="bad-image"),
        pytest.param("4.2", 2, 3, 1, 1, id="failed-hook", marks=extended),
        pytest.param("4.2", 2, 0, 0, 2, id="new-image", marks=extended),
        pytest.param("3.19", 1, 0, 0, 1, id="helm-3-unchanged", marks=extended),
        pytest.param("3.19", 9, 0, 1, 1, id="helm-3-bad-image", marks=extended),
    ],
)
def test_the_release_serves_again_however_the_upgrade_ends(
    rollsure, kubectl, edits, version, tag, hook_exits, exits, serving
):
    shop = HelmRelease(rollsure, kubectl, version)
    chart(shop, 1).helm("install")
    kubectl.rolled_out()
    run = upgrade(chart(shop, tag), edits, hook_exits=hook_exits)
    assert run.returncode == exits, run
    assert_serves(shop, serving)
    chart(shop, 3).helm("upgrade", "--no-hooks")


@extended
@each_edit
def test_a_canary_does_not_mind(shop, kubectl, edits):
    chart(shop, 1).rollsure("install")
    run = upgrade(chart(shop, 2), edits, "--canary", "1", "--canary-for", "1s")
    assert run.returncode == 0, run
    assert_serves(shop, 2)


@extended
@pytest.mark.parametrize(("hook_exits", "exits", "serving"), [(0, 0, 2), (3, 1, 1)])
def test_a_post_hook_may_restart_a_workload_and_change_a_value(
    shop, kubectl, hook_exits, exits, serving
):
    chart(shop, 1, "post-upgrade").rollsure("install")
    edits = [("rollout", "restart", "deploy/app"), STOP[1]]
    run = upgrade(chart(shop, 2, "post-upgrade"), edits, hook_exits=hook_exits)
    assert run.returncode == exits, run
    status = kubectl.get("deploy/app")["status"]
    assert (shop.tag(), status["updatedReplicas"], status["replicas"]) == (serving, 1, 1)
    assert ("annotations" in shop.template()["metadata"]) == (exits == 0)
    assert shop.data("configmap/settings") == {"open": "yes" if exits else "no"}


@extended
@pytest.mark.parametrize("event", ["pre-upgrade", "post-upgrade"])
def test_a_new_image_during_a_hook_is_still_someone_elses_deploy(shop, event):
    chart(shop, 1, event).rollsure("install")
    edits = [("set", "image", "deploy/app", "app=registry.test/app:3")]
    run = upgrade(chart(shop, 2, event), edits)
    assert (run.returncode, shop.tag()) == (5, 3), run


@extended
@each_edit
def test_a_rollback_undoes_its_own_hooks_edits(shop, kubectl, edits):
    chart(shop, 1, "pre-rollback").rollsure("install")
    run = upgrade(chart(shop, 9, "pre-rollback"), edits)
    assert run.returncode == 1, run
    assert_serves(shop, 1)


@extended
@each_edit
def test_a_rollback_brings_back_what_the_chart_had_dropped(shop, edits):
    chart(shop, 1).rollsure("install")
    run = upgrade(shop.with_objects(workload(tag=9, name="next"), migration()), edits)
    assert (run.returncode, shop.names("deployments")) == (1, {"app"}), run
    assert_serves(shop, 1)


@extended
@each_edit
def test_what_the_chart_has_dropped_goes_all_the_same(shop, edits):
    chart(shop, 1).rollsure("install")
    run = upgrade(shop.with_objects(workload(name="next"), migration()), edits)
    assert (run.returncode, shop.names("deployments")) == (0, {"next"}), run


@extended
@pytest.mark.parametrize(("event", "replicas"), [("pre-upgrade", None), ("post-upgrade", 1)])
def test_a_failed_hooks_scale_down_is_undone_and_its_data_stays(shop, event, replicas):
    chart(shop, 1, event, replicas).rollsure("install")
    edits = [STOP[0], ("patch", "cm/settings", "-p", '{"data":{"open":"no","schema":"7"}}')]
    run = upgrade(chart(shop, 2, event, replicas), edits, hook_exits=3)
    assert run.returncode == 1, run
    assert_serves(shop, 1)
    assert shop.data("configmap/settings")["schema"] == "7"


@extended
def test_a_kept_workload_that_stays_stopped_is_no_rollback(shop):
    keep = {"helm.sh/resource-policy": "keep"}
    chart(shop, 1, annotations=keep).rollsure("install")
    run = upgrade(chart(shop, 2, annotations=keep), STOP[:1], hook_exits=3)
    assert (run.returncode, shop.statuses()[-1]) == (3, "failed"), run
