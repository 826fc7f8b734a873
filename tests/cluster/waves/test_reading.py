"""`plan`, `why` and `releases` read every target that answers, and write to none."""

import pytest

from tests.cluster.survival import JSON, app
from tests.cluster.waves.fleet import READY, results

WAVES = "staging eu-* us"


@pytest.mark.extended
def test_alike_targets_are_shown_once_and_a_lost_one_hides_no_other(
    fleet, rollsure, proxy, staging, eu_1, eu_2, us
):
    fleet.install(app(1, replicas=0))
    assert results(fleet.deploy(app(2, replicas=0), waves="staging")) == {"staging": READY}
    before, manifest = fleet.versions(), rollsure.write(app(2, replicas=0))

    plan = fleet.start("plan", "-f", manifest, "--release", "shop", waves=WAVES).wait()
    assert plan.returncode == 0
    assert "=== eu-1 (wave 2), and the same on eu-2, us" in plan.stdout
    assert plan.stdout.count("1 of 1 object to change") == 3
    assert fleet.versions() == before

    for target in (eu_1, us):
        target.apply(app(9))
    for target in (eu_1, us):
        target.eventually(lambda target=target: "not found" in str(target.items("pods")))
    why = fleet.start("why", *JSON, waves=WAVES)
    broken = ("failed", "ImageNotFound", "none")
    assert results(why, exits=1) == {"staging": READY, "eu-1": broken, "eu-2": READY, "us": broken}
    assert [one["targets"] for one in why.report["causes"]] == [["eu-1", "us"]]

    fleet.connect(eu_2, proxy.kubeconfig())
    with proxy.refusing():
        listed = fleet.start("releases", "shop", *JSON, waves=WAVES)
        assert results(listed, exits=4)["eu-2"] == ("unknown", "Unreachable", "none")
    counts = {one["target"]: len(one["deploys"]) for one in listed.report["releases"]}
    assert counts == {"staging": 2, "eu-1": 1, "us": 1}
