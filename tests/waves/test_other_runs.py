"""Someone else deploys to a target between its dry run and its turn."""

import asyncio

import pytest

from tests import harness
from tests.waves.support import WAVES, app, with_fleet


async def soaking(fleet, tag):
    arguments = {"waves": WAVES, "wave_soak": 600, "on_event": fleet.heard}
    run = asyncio.ensure_future(fleet.run(harness.deploy, app(tag), **arguments))
    await fleet.until_stage("staging", "soaking")
    return run


@pytest.mark.parametrize("waves", [["eu"], ["eu", "us"]])
@with_fleet
async def test_a_hotfix_in_waves_is_not_overwritten(fleet, waves):
    await fleet.deploy(app(1))
    run = await soaking(fleet, 2)
    await fleet.deploy(app(3), waves=waves)
    report = await run
    assert (report.exit_code, await fleet["eu"].tag()) == (5, 3)
    assert "made deploy 2 of the release app since this run began" in report.cause.summary
    await fleet.deploy(app(2))
    assert await fleet.tags() == {"staging": 2, "eu": 2, "us": 2}


@pytest.mark.parametrize(
    ("tag", "own_exit", "exits", "left"), [(3, 0, 5, 3), (2, 0, 0, 2), (9, 1, 0, 2)]
)
@with_fleet
async def test_only_another_version_that_is_still_live_stops_the_run(
    fleet, tag, own_exit, exits, left
):
    await fleet.deploy(app(1))
    run = await soaking(fleet, 2)
    await fleet["us"].deploy(*app(tag), exits=own_exit)
    assert ((await run).exit_code, await fleet["us"].tag()) == (exits, left)


@pytest.mark.parametrize("had_it", [True, False])
@with_fleet
async def test_a_rollback_from_this_version_stands(fleet, had_it):
    await fleet.deploy(app(1))
    await fleet["eu"].deploy(*app(2 if had_it else 1))
    run = await soaking(fleet, 2)
    await fleet["eu"].deploy(*app(2))
    await fleet["eu"].rollback()
    assert (await run).exit_code == 5
    assert await fleet.tags() == {"staging": 2, "eu": 1, "us": 1}


@with_fleet
async def test_a_release_that_was_deleted_is_not_installed_again(fleet):
    await fleet.deploy(app(1))
    run = await soaking(fleet, 2)
    await fleet["eu"].delete(*app(1))
    assert (await run).exit_code == 5
    assert await fleet.tags() == {"staging": 2, "eu": None, "us": 1}


@with_fleet
async def test_what_an_earlier_run_writes_after_the_dry_run_is_replaced(fleet):
    await fleet.deploy(app(1))
    turns = {"waves": ["staging", ["eu", "us"]], "max_parallel": 1, "soak": 100}
    earlier = asyncio.ensure_future(fleet.deploy(app(2), **turns))
    await fleet.until_stage("eu", "running")
    later = asyncio.ensure_future(fleet.deploy(app(3), waves=["staging", "us"], wave_soak=600))
    await earlier
    assert await fleet.tags() == {"staging": 3, "eu": 2, "us": 2}
    await later
    assert await fleet["us"].tag() == 3


@pytest.mark.parametrize("tags", [(3,), (5, 3), (5, 2, 3)])
@with_fleet
async def test_a_release_that_was_deleted_and_installed_again_stands(fleet, tags):
    for tag in (5, 1):
        await fleet.deploy(app(tag))
    run = await soaking(fleet, 2)
    await fleet["eu"].delete(*app(1))
    for tag in tags:
        await fleet["eu"].deploy(*app(tag))
    assert ((await run).exit_code, await fleet["eu"].tag()) == (5, 3)


@with_fleet
async def test_a_hotfix_that_finishes_an_older_run_stands(fleet, tmp_path):
    await fleet.deploy(app(1))
    await fleet.deploy(app(4), exits=1)
    run = await soaking(fleet, 2)
    await fleet.deploy_own(tmp_path, eu=4, us=3)
    assert ((await run).exit_code, await fleet["us"].tag()) == (5, 3)


@pytest.mark.parametrize(
    ("template", "exits", "tag"),
    [
        ({"spec": {"containers": [{"name": "app", "image": "registry.test/app:3"}]}}, 5, 3),
        ({"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": "now"}}}, 0, 2),
    ],
)
@with_fleet
async def test_an_image_that_was_set_by_hand_stands_but_a_restart_stops_nothing(
    fleet, template, exits, tag
):
    await fleet.deploy(app(1))
    run = await soaking(fleet, 2)
    await fleet["eu"].patch("Deployment/app", {"spec": {"template": template}})
    assert ((await run).exit_code, await fleet["eu"].tag()) == (exits, tag)
