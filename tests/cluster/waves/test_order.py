"""Which targets get a release, in what order, and with which manifests."""

import pytest

from tests.builders import config_map
from tests.cluster.survival import JSON, app, assert_serves, await_pods, held_back, let_go
from tests.cluster.waves.fleet import NO_IMAGE, READY, SKIPPED, results


def test_a_wave_starts_once_all_of_the_one_before_are_ready(fleet, staging, eu_1, eu_2, us):
    run = fleet.deploy(held_back(), waves="staging eu-* us")
    await_pods(staging)
    assert [target.versions() for target in (eu_1, eu_2, us)] == [{}, {}, {}]
    let_go(staging)

    await_pods(eu_1)
    await_pods(eu_2)
    assert fleet.locked() == {"eu-1", "eu-2"}
    let_go(eu_2)
    run.wait_for("eu-2: ready")
    assert (fleet.locked(), us.versions()) == ({"eu-1"}, {})
    let_go(eu_1)

    let_go(us)
    assert results(run) == dict.fromkeys(["staging", "eu-1", "eu-2", "us"], READY)
    assert [one["wave"] for one in run.report["targets"]] == [1, 2, 2, 3]
    for target, one in zip(fleet.targets, run.report["targets"], strict=True):
        assert_serves(target, 1)
        where = [one["report"][key] for key in ("context", "server", "namespace")]
        assert where == [target.name, target.lab.server, target.namespace]


@pytest.mark.extended
def test_a_failure_is_tolerated_only_after_the_first_wave(fleet, staging, eu_1, us):
    fleet.give(eu_1, app(9))
    flags = ("--max-failures", 1)
    run = fleet.deploy(app(1), waves="eu-1 staging us", flags=flags)
    assert results(run, exits=1) == {"eu-1": NO_IMAGE, "staging": SKIPPED, "us": SKIPPED}
    assert (staging.versions(), us.versions()) == ({}, {})

    run = fleet.deploy(app(1), waves="staging eu-1 us", flags=flags)
    assert results(run, exits=1) == {"staging": READY, "eu-1": NO_IMAGE, "us": READY}
    assert fleet.tags() == {"staging": 1, "eu-1": None, "us": 1}


@pytest.mark.extended
def test_a_table_gives_a_target_its_own_overlay_and_namespace(fleet, rollsure, staging, eu_1, us):
    rollsure.write(app(1, replicas=0), config_map(region="none"), name="base/all.yaml")
    rollsure.write({"resources": ["all.yaml"]}, name="base/kustomization.yaml")
    for region, tag in (("eu", "2"), ("us", "3")):
        rollsure.write(config_map(region=region), name=f"{region}/settings.yaml")
        overlay = {
            "resources": ["../base"],
            "patches": [{"path": "settings.yaml"}],
            "images": [{"name": "registry.test/app", "newTag": tag}],
        }
        rollsure.write(overlay, name=f"{region}/kustomization.yaml")
    fleet.table("eu-1", kustomize="eu")
    fleet.table("america", context="eu-1", namespace=us.namespace, kustomize="us")

    run = fleet.start("deploy", "-k", "base", "--soak", "0s", *JSON, waves="staging eu-1,america")
    assert results(run) == {"staging": READY, "eu-1": READY, "america": READY}
    assert fleet.tags() == {"staging": 1, "eu-1": 2, "us": 3}
    regions = [target.get("cm/settings")["data"]["region"] for target in fleet.targets]
    assert regions == ["none", "eu", "us"]
