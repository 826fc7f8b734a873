"""What a failure leaves on each target, and what --rollback-waves and `rollback` then undo."""

import pytest

from tests.builders import config_map
from tests.cluster.survival import (
    JSON,
    app,
    assert_serves,
    await_pods,
    held_back,
    let_go,
    patch,
    release,
)
from tests.cluster.waves.fleet import NO_IMAGE, READY, SKIPPED, UNDONE, entry, results


def test_rollback_waves_returns_each_target_to_what_it_had(fleet, staging, eu_1, eu_2, us):
    """staging is upgraded, eu-1 is a first install, eu-2 has the version already, and us fails."""
    new = release(2, colour="green")
    fleet.give(staging, release(1, colour="blue"), config_map("dropped", kept="in git"))
    assert results(fleet.deploy(new, waves="staging,eu-2")) == {"staging": READY, "eu-2": READY}
    fleet.table("staging")
    patch(staging, staging.get("cm/settings"), {"data": {"hotfix": "by hand"}})
    staging("set", "image", "deploy/app", "app=registry.test/app:3")
    staging.rolled_out()
    template, pods = staging.get("deploy/app")["spec"]["template"], eu_2.pods()
    unchanged = eu_2.versions()

    fleet.give(us, held_back(9))
    run = fleet.deploy(new, waves="staging eu-* us", flags=("--prune", "--rollback-waves"))
    await_pods(us)
    assert (staging.tag(), eu_1.tag(), staging.get("cm/dropped")) == (2, 2, None)
    let_go(us)

    expected = {"staging": UNDONE, "eu-1": UNDONE, "eu-2": READY, "us": NO_IMAGE}
    assert results(run, exits=1) == expected
    assert run.stderr.index("eu-1: rolled back") < run.stderr.index("rolling back wave 1")
    assert_serves(staging, 3, colour="blue", hotfix="by hand")
    assert staging.get("deploy/app")["spec"]["template"] == template
    assert staging.get("cm/dropped")["data"] == {"kept": "in git"}
    assert (eu_1.tag(), eu_1.get("cm/settings"), us.tag()) == (None, None, None)
    assert (eu_2.versions(), eu_2.pods()) == (unchanged, pods)
    assert fleet.locked() == set()


def test_a_failure_stops_the_waves_and_rollback_undoes_only_that_run(fleet, staging, eu_1, us):
    # With two good deploys, a rollback that went too far would have somewhere to go.
    fleet.install(release(1, replicas=0, colour="red"))
    fleet.install(release(2, colour="blue"))
    never_reached = us.versions()

    fleet.give(eu_1, release(9, colour="green"))
    run = fleet.deploy(release(3, colour="green"), waves="staging eu-1 us")
    assert results(run, exits=1) == {"staging": READY, "eu-1": NO_IMAGE, "us": SKIPPED}
    assert [one["targets"] for one in run.report["causes"]] == [["eu-1"]]
    assert_serves(staging, 3, colour="green")
    assert_serves(eu_1, 2, colour="blue")
    assert us.versions() == never_reached

    back = ("rollback", "shop", *JSON)
    restored = eu_1.versions()
    run = fleet.start(*back, waves="us,eu-1 staging")
    assert results(run) == {"us": SKIPPED, "eu-1": SKIPPED, "staging": UNDONE}
    assert "never reached" in entry(run, "us")["note"]
    assert_serves(staging, 2, colour="blue")
    assert (eu_1.versions(), us.versions()) == (restored, never_reached)

    before = fleet.versions()
    assert set(results(fleet.start(*back, waves="*")).values()) == {SKIPPED}
    assert fleet.versions() == before


@pytest.mark.extended
def test_rollback_waves_leaves_what_someone_else_has_deployed_since(fleet, rollsure, staging, eu_1):
    fleet.install(app(1))
    fleet.give(eu_1, held_back(9))
    run = fleet.deploy(app(2), waves="staging eu-1", flags=["--rollback-waves"])
    await_pods(eu_1, 2)
    urgent = rollsure("deploy", "-f", rollsure.write(app(3)), "--release", "shop", "--soak", "0s")
    assert urgent.returncode == 0, urgent
    let_go(eu_1, 2)
    assert results(run, exits=5)["eu-1"] == NO_IMAGE
    assert_serves(staging, 3)
    assert_serves(eu_1, 1)
