import asyncio
import json

from rollsure import WaveTarget
from rollsure.embedded.cluster import START, EmbeddedCluster
from tests import harness
from tests.waves.support import app, with_fleet


def notes(report):
    return {target.name: target.note for target in report.targets if target.verdict == "skipped"}


@with_fleet
async def test_after_a_partial_rollout_only_the_targets_that_got_it_go_back(fleet):
    for tag in (1, 2):
        await fleet.deploy(app(tag))
    await fleet.deploy(app(4), waves=["staging", "us", "eu"], exits=1)
    report = await fleet.rollback()
    assert await fleet.tags() == {"staging": 2, "eu": 2, "us": 2}
    assert "never reached" in notes(report)["eu"]
    assert "rolled back already" in notes(report)["us"]
    assert len(notes(await fleet.rollback())) == 3
    assert await fleet.tags() == {"staging": 2, "eu": 2, "us": 2}


@with_fleet
async def test_a_target_that_the_last_run_did_not_change_stays(fleet):
    await fleet.deploy(app(1))
    await fleet["eu"].deploy(*app(2))
    await fleet.deploy(app(2))
    assert list(notes(await fleet.rollback())) == ["eu"]
    assert await fleet.tags() == {"staging": 1, "eu": 2, "us": 1}


@with_fleet
async def test_two_runs_that_each_changed_one_target_are_not_taken_for_one(fleet, tmp_path):
    async def deploy(**tags):
        for name, tag in tags.items():
            (tmp_path / name).write_text("\n---\n".join(map(json.dumps, app(tag))))
        await fleet.deploy(None, waves=[WaveTarget(name, files=tmp_path / name) for name in tags])

    await deploy(staging=1, eu=1)
    await deploy(staging=2, eu=1)
    await deploy(staging=2, eu=2)
    await fleet.rollback(waves=["staging", "eu"])
    assert await fleet.tags() == {"staging": 2, "eu": 1, "us": None}


@with_fleet
async def test_a_resumed_run_is_rolled_back_as_one(fleet):
    await fleet.deploy(app(1))
    run = asyncio.ensure_future(fleet.deploy(app(2)))
    await fleet.until_stage("eu", "running")
    run.cancel()
    await asyncio.wait([run])
    await fleet.deploy(app(2))
    await fleet.rollback()
    assert await fleet.tags() == {"staging": 1, "eu": 1, "us": 1}


@with_fleet
async def test_targets_that_were_deployed_apart_each_go_back_one_deploy(fleet):
    for tag in (1, 2):
        await fleet["staging"].deploy(*app(tag))
        await fleet.deploy(app(tag), waves=["eu"])
        await fleet.deploy(app(tag), waves=["us"])
    report = await fleet.rollback(dry_run=True)
    assert (report.is_dry_run, await fleet.tags()) == (True, {"staging": 2, "eu": 2, "us": 2})
    assert all(target.report.restored for target in report.targets)
    await fleet.rollback()
    assert await fleet.tags() == {"staging": 1, "eu": 1, "us": 1}


@with_fleet
async def test_a_target_that_cannot_go_back_stops_all_before_any_write(fleet):
    await fleet.deploy(app(1), waves=["staging", "eu"])
    await fleet.deploy(app(2))
    report = await fleet.rollback(exits=2)
    assert report.causes[0].targets == ("us",)
    assert await fleet.tags() == {"staging": 2, "eu": 2, "us": 2}
    assert not any(target.report.restored for target in report.targets)


@with_fleet
async def test_a_number_must_be_the_same_deploy_on_every_target(fleet):
    await fleet.deploy(app(5), waves=["us"])
    for tag in (1, 2, 3):
        await fleet.deploy(app(tag))
    report = await fleet.rollback(to=2, exits=2)
    assert "number 2 is not the same deploy" in report.cause.summary
    await fleet.rollback(to=1, waves=["staging", "eu"])
    assert await fleet.tags() == {"staging": 1, "eu": 1, "us": 3}


@with_fleet
async def test_a_cluster_whose_clock_is_ahead_is_not_taken_for_the_latest(fleet):
    fleet["eu"].cluster = EmbeddedCluster(namespace="shop", start=START + 600)
    await fleet.begin()
    for tag in (1, 2):
        await fleet.deploy(app(tag))
    await fleet.deploy(app(4), waves=["staging", "us", "eu"], exits=1)
    await fleet.rollback()
    assert await fleet.tags() == {"staging": 2, "eu": 2, "us": 2}


@with_fleet
async def test_a_hotfix_after_a_run_that_never_reached_its_target_is_rolled_back(fleet):
    await fleet.deploy(app(1))
    await fleet.deploy(app(4), waves=["us", "eu"], exits=1)
    await fleet["eu"].deploy(*app(2))
    await fleet.rollback(waves=["us", "eu"])
    assert await fleet.tags() == {"staging": 1, "eu": 1, "us": 1}


@with_fleet
async def test_two_rollbacks_at_once_go_back_only_one_deploy(fleet):
    for tag in (1, 2, 3):
        await fleet.deploy(app(tag))
    first = asyncio.ensure_future(fleet.rollback())
    await asyncio.sleep(0.5)
    await fleet.rollback(exits=5)
    await first
    assert await fleet.tags() == {"staging": 2, "eu": 2, "us": 2}


@with_fleet
async def test_without_the_first_target_nobody_knows_whether_a_run_stopped_there(fleet):
    for tag in (1, 2):
        await fleet.deploy(app(tag))
    fleet.cut_off("staging")
    await fleet.rollback(skip_unreachable=True, exits=4)
    assert await fleet.tags() == {"staging": 2, "eu": 2, "us": 2}
    assert harness.warned(await fleet.rollback(waves=["eu"]), "began on staging")


@with_fleet
async def test_a_deploy_that_brought_no_new_version_does_not_split_the_targets(fleet):
    for tag in (1, 2):
        await fleet.deploy(app(tag))
    await fleet["eu"].patch("ConfigMap/settings", {"data": {"version": "edited"}})
    await fleet.deploy(app(2))
    await fleet["us"].deploy(*app(9), exits=1)
    await fleet.rollback()
    assert await fleet.tags() == {"staging": 1, "eu": 1, "us": 1}
    await fleet.rollback(to=2)
    await fleet.rollback()
    assert await fleet.tags() == {"staging": 1, "eu": 1, "us": 1}


@with_fleet
async def test_twice_is_safe_for_targets_that_were_deployed_without_waves(fleet):
    for tag in (1, 2, 3):
        await fleet["eu"].deploy(*app(tag))
    for _ in range(2):
        await fleet.rollback(waves=["eu"])
    assert await fleet["eu"].tag() == 2
