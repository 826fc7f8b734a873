import asyncio

import pytest

from rollsure.api import policy_file
from tests import harness
from tests.builders import config_map, workload
from tests.waves.support import READY, RESTORED, SKIPPED, app, verdicts, with_fleet


@pytest.mark.parametrize("during", ["staging", "eu"])
@with_fleet
async def test_an_earlier_wave_that_breaks_stops_the_next_and_rolls_itself_back(fleet, during):
    await fleet.deploy([workload(tag=1)])
    run = asyncio.ensure_future(fleet.deploy(app(2), wave_soak=300, exits=1))
    await fleet.until_stage(during, "soaking")
    await fleet.break_pods("staging")
    report = await run
    assert (verdicts(report)["staging"], report.cause.code) == (RESTORED, "MissingConfig")
    assert await fleet.tags() == {"staging": 1, "eu": 2 if during == "eu" else 1, "us": 1}


@with_fleet
async def test_a_short_fault_starts_the_soak_again_even_long_after_the_timeout(fleet):
    run = asyncio.ensure_future(
        fleet.deploy(app(1), waves=["staging", "eu"], wave_soak=600, timeout=60)
    )
    await fleet.until_stage("staging", "soaking")
    await asyncio.sleep(500)
    await fleet.break_pods("staging")
    await asyncio.sleep(8)
    await fleet["staging"].cluster.apply(config_map("outside"))
    await run
    assert next(at for at, name, _ in fleet.writes() if name == "eu") > 1100


@with_fleet
async def test_a_scale_up_does_not_start_the_soak_again(fleet):
    run = asyncio.ensure_future(fleet.deploy(app(1), waves=["staging", "eu"], wave_soak=600))
    await fleet.until_stage("staging", "soaking")
    await asyncio.sleep(500)
    await fleet["staging"].patch("Deployment/app", {"spec": {"replicas": 5}})
    await run
    assert next(at for at, name, _ in fleet.writes() if name == "eu") < 640


@pytest.mark.parametrize("change", ["deploy", "configuration", "image", "delete"])
@with_fleet
async def test_another_version_in_an_earlier_wave_proves_nothing_and_is_left(fleet, change):
    await fleet.deploy(app(1))
    run = asyncio.ensure_future(fleet.deploy(app(2), wave_soak=300, rollback_waves=True, exits=5))
    await fleet.until_stage("staging", "soaking")
    staging = fleet["staging"]
    if change == "deploy":
        await staging.deploy(*app(3))
    elif change == "configuration":
        await staging.deploy(app(2)[0], config_map(version="other"))
    elif change == "image":
        await harness.set_image(staging.cluster, "deploy/app", {"app": "registry.test/app:3"})
    else:
        await staging.remove("Deployment/app")
    report = await run
    assert verdicts(report) == {"staging": ("unknown", "none"), "eu": SKIPPED, "us": SKIPPED}


async def outage(fleet, name):
    """All its pods are lost, and their replacements cannot start for a few seconds."""
    await fleet.break_pods(name)
    await asyncio.sleep(8)
    await fleet[name].cluster.apply(config_map("outside"))


@with_fleet
async def test_a_target_that_keeps_losing_its_pods_never_ends_its_soak(fleet):
    run = asyncio.ensure_future(fleet.deploy(app(1), wave_soak=600, exits=5))
    await fleet.until_stage("staging", "soaking")
    for _ in range(4):
        await asyncio.sleep(100)
        await outage(fleet, "staging")
    assert "did not stay ready for 10m" in (await run).cause.summary
    assert await fleet.tags() == {"staging": 1, "eu": None, "us": None}


@with_fleet
async def test_configuration_that_was_put_back_proves_nothing(fleet):
    await fleet.deploy(app(1))
    release = [app(1)[0], config_map(version="new")]
    run = asyncio.ensure_future(fleet.deploy(release, wave_soak=300, exits=5))
    await fleet.until_stage("staging", "soaking")
    await fleet["staging"].patch("ConfigMap/settings", {"data": {"version": "1"}})
    assert (await run).cause.object == "ConfigMap/settings"


@with_fleet
async def test_a_scale_to_zero_stops_the_run_and_undoes_nothing_even_under_strict(fleet):
    await fleet.deploy(app(1))
    ignored = policy_file.check_names()
    settings = {"strict": True, "ignore_checks": ignored, "rollback_waves": True}
    run = asyncio.ensure_future(fleet.deploy(app(2), exits=5, **settings))
    await fleet.until_stage("eu", "running")
    await harness.scale(fleet["staging"].cluster, "deploy/app", 0)
    assert "scaled it to zero" in (await run).cause.summary
    assert await fleet.tags() == {"staging": 2, "eu": 2, "us": 1}


@with_fleet
async def test_each_target_of_a_wave_that_breaks_rolls_itself_back(fleet):
    await fleet.deploy([workload(tag=1)])
    run = asyncio.ensure_future(
        fleet.deploy(app(2), waves=["staging,eu", "us"], wave_soak=600, exits=1)
    )
    await fleet.until_stage("staging", "soaking")
    for name in ("staging", "eu"):
        await fleet.break_pods(name)
        await asyncio.sleep(2)
    assert verdicts(await run) == {"staging": RESTORED, "eu": RESTORED, "us": SKIPPED}


@with_fleet
async def test_a_rerun_does_not_count_a_target_that_someone_has_stopped(fleet):
    release = [workload(spec={"replicas": None})]
    await fleet.deploy(release, waves=["staging"])
    await harness.scale(fleet["staging"].cluster, "deploy/app", 0)
    assert "scaled it to zero" in (await fleet.deploy(release, exits=5)).cause.summary
    assert fleet.writes() == []


@with_fleet
async def test_a_drain_that_moves_each_workload_once_fails_nothing(fleet):
    release = [workload(name=f"w{number}", spec={"replicas": 1}) for number in range(5)]
    run = asyncio.ensure_future(fleet.deploy(release, waves=["staging", "eu"], wave_soak=600))
    await fleet.until_stage("staging", "soaking")
    for pod in fleet["staging"].cluster.objects(("", "Pod")):
        await asyncio.sleep(100)
        await fleet["staging"].remove(f"Pod/{pod['metadata']['name']}")
    assert verdicts(await run) == {"staging": READY, "eu": READY}
