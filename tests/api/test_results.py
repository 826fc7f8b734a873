"""What each function returns or raises."""

import pytest

import rollsure
from rollsure import RolloutPolicy, events
from rollsure.api.client import Connection
from tests.builders import claim, workload


def container(cluster):
    return cluster.of("Deployment")[0]["spec"]["template"]["spec"]["containers"][0]


def test_a_failed_release_is_a_report_that_can_raise(cluster, capfd):
    rollsure.deploy(workload(tag=1)).raise_for_verdict()
    report = rollsure.deploy(workload(tag=9))
    assert (report.ok, report.cause.code, report.rollback) == (False, "ImageNotFound", "done")
    with pytest.raises(rollsure.FailedError) as raised:
        report.raise_for_verdict()
    assert (raised.value.code, raised.value.report) == ("ImageNotFound", report)
    assert capfd.readouterr() == ("", "")


def test_no_verdict_is_raised_with_its_report(cluster):
    with pytest.raises(rollsure.InputError, match="needs --release") as raised:
        rollsure.deploy(workload(), prune=True)
    assert raised.value.report.exit_code == 2
    assert raised.value.__notes__ == [raised.value.fix]
    rollsure.deploy(workload(), release="one")
    with pytest.raises(rollsure.RollsureError) as raised:
        rollsure.deploy(workload(), release="two")
    assert (raised.value.code, raised.value.exit_code) == ("OwnedElsewhere", 5)


def test_lost_contact_is_raised(cluster, monkeypatch):
    async def lost(*_):
        raise rollsure.UnreachableError("no contact")

    monkeypatch.setattr("rollsure.embedded.cluster.EmbeddedCluster.resources", lost)
    for call in (lambda: rollsure.deploy(workload()), lambda: rollsure.status("deploy/app")):
        with pytest.raises(rollsure.UnreachableError):
            call()


def test_the_policy_file_holds_unless_a_policy_is_given(cluster, repository):
    (repository / "rollsure.toml").write_text("rollback = false")
    rollsure.deploy(workload(tag=1))
    assert rollsure.deploy(workload(tag=9), policy=RolloutPolicy()).exit_code == 1
    with pytest.raises(rollsure.FailedError) as raised:
        rollsure.deploy(workload(tag=9)).raise_for_verdict()
    assert raised.value.exit_code == 3


def test_a_release_is_listed_explained_and_rolled_back(cluster):
    rollsure.deploy(workload(tag=1))
    assert rollsure.plan(workload(tag=2)).workloads[0].rolls
    rollsure.deploy(workload(tag=9), policy=RolloutPolicy(rollback=False), bundle="state.yaml")
    assert [one.verdict for one in rollsure.releases("app")[0].deploys] == ["ready", "failed"]
    for report in (
        rollsure.why("deployment app").report,
        rollsure.why(dump="state.yaml").report,
        rollsure.wait(manifests=workload(tag=9)),
        rollsure.status("deploy/app"),
    ):
        assert (report.ok, report.cause.code) == (False, "ImageNotFound")
    assert rollsure.why(context="prod").entries[0].commands[0].endswith(" --context prod")
    assert rollsure.rollback("app").verdict == rollsure.status("deploy/app").verdict == "ready"
    assert container(cluster)["image"].endswith(":1")


def test_data_is_deleted_only_on_request(cluster):
    release = [workload(), claim("standard")]
    rollsure.deploy(release)
    with pytest.raises(rollsure.InputError, match="may hold data"):
        rollsure.delete(release)
    assert rollsure.delete(release, delete_data=False).ok
    assert (len(cluster.of("Deployment")), len(cluster.of("PersistentVolumeClaim"))) == (0, 1)
    assert rollsure.delete(release, delete_data=True).ok
    assert not cluster.of("PersistentVolumeClaim")


def test_staged_edits_make_one_revision_which_can_be_undone(cluster):
    rollsure.deploy(workload(tag=1))
    paused = rollsure.pause("deploy/app")
    assert (paused.ok, paused.verdict, paused.objects[0].action) == (True, "unknown", "paused")
    rollsure.set_image("deploy/app", {"app": "registry.test/app:2"})
    rollsure.set_env("deploy/app", {"A": "b=c"})
    rollsure.set_resources("deploy/app", limits={"cpu": "1"}, requests={"memory": "1Mi"})
    seen = []
    report = rollsure.resume("deploy/app", wait=True, on_event=seen.append)
    assert report.verdict == "ready"
    assert [e.report for e in seen if isinstance(e, events.Finished)] == [report]
    assert container(cluster)["env"] == [{"name": "A", "value": "b=c"}]
    assert container(cluster)["resources"]["limits"] == {"cpu": "1"}
    assert [one.number for one in rollsure.history("deploy/app")[0].revisions] == [1, 2]
    assert rollsure.undo("deploy/app", dry_run=True).is_dry_run
    assert container(cluster)["image"].endswith(":2")
    assert rollsure.undo("deploy/app", wait=True).verdict == "ready"
    assert container(cluster)["image"].endswith(":1")
    assert rollsure.scale("deploy/app", 3).verdict == "ready"
    assert cluster.of("Deployment")[0]["status"]["availableReplicas"] == 3


def test_a_verb_that_cannot_do_all_it_was_asked_raises(cluster):
    rollsure.deploy(workload())
    for call in (
        lambda: rollsure.restart(["deploy/app", "deploy/gone"]),
        lambda: rollsure.status("deploy", selector="app=none"),
        lambda: rollsure.history("deploy/gone"),
        lambda: rollsure.resume("deploy/app"),
        lambda: rollsure.undo("deploy/app"),
    ):
        with pytest.raises(rollsure.InputError):
            call()
    assert len(cluster.of("ReplicaSet")) == 1


def test_status_obeys_the_policys_timeout_or_does_not_watch(cluster):
    rollsure.deploy(workload(tag=8), policy=RolloutPolicy(timeout=5, rollback=False))
    assert rollsure.status("deploy/app", watch=False).verdict == "unknown"
    report = rollsure.status("deploy/app", policy=RolloutPolicy(timeout="1m"))
    assert (report.cause.code, round(report.seconds)) == ("ReadinessFailing", 60)


def test_check_and_rehearse_need_no_cluster(monkeypatch):
    monkeypatch.delattr(Connection, "open")
    latest = workload(tag="latest")
    assert rollsure.check(latest).verdict == "ready"
    assert rollsure.check(latest, policy=RolloutPolicy(strict=True)).exit_code == 1
    seen = []
    result = rollsure.rehearse(workload(tag=1), workload(tag=2), on_event=seen.append)
    assert [one.name for one in result.deploys] == ["version 1", "version 2"]
    assert seen[-1].report == result.report
    with pytest.raises(rollsure.InputError):
        rollsure.rehearse(workload(), prune=True)
