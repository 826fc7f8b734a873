"""A release is joined on purpose, and shares what another holds with the same content."""

import pytest

from tests.builders import config_map, job, obj, service, workload
from tests.harness import names, warned, with_scenario

COMMON = config_map("common", region="north")


@with_scenario
async def test_the_name_is_the_flag_then_that_of_the_live_workloads_then_the_first_workload(
    scenario,
):
    release = [config_map("a"), workload(name="z"), workload(name="b")]
    assert (await scenario.deploy(*release)).release == "b"
    assert (await scenario.deploy(*release, workload(name="a"))).release == "b"
    assert (await scenario.deploy(workload(name="c"), release="given")).release == "given"
    assert (await scenario.deploy(workload(name="c"))).release == "given"
    report = await scenario.deploy(workload(name="d"), release="Not Valid", exits=2)
    assert "cannot name a release" in report.cause.summary


@with_scenario
async def test_two_apps_that_ship_one_config_map_are_two_releases(scenario):
    await scenario.deploy(workload(name="web"), COMMON)
    assert (await scenario.deploy(workload(name="api"), COMMON)).release == "api"
    assert scenario.written == ["created Deployment/api"]

    report = await scenario.deploy(workload(name="web"), release="web", prune=True)
    assert [reason for _, reason in report.kept] == ["the release api has it too"]
    # From now on it is the other release's, to change and to prune.
    await scenario.deploy(workload(name="api"), config_map("common", region="south"))
    assert scenario.written == ["configured ConfigMap/common"]
    report = await scenario.deploy(workload(name="api"), release="api", prune=True)
    assert names(report.removed) == {"ConfigMap/common"}


@with_scenario
async def test_a_shared_object_goes_with_the_last_release_that_is_deleted(scenario):
    for name in ("web", "api"):
        await scenario.deploy(workload(name=name), COMMON)
    assert names((await scenario.delete(workload(name="web"), COMMON)).kept) == {"ConfigMap/common"}
    assert "ConfigMap/common" in names(
        (await scenario.delete(workload(name="api"), COMMON)).removed
    )


@with_scenario
async def test_an_app_joins_a_release_of_configuration_only_if_the_name_agrees_too(scenario):
    await scenario.deploy(COMMON)
    assert (await scenario.deploy(workload(name="web"), COMMON)).release == "web"
    assert not (await scenario.deploy(COMMON, release="common", prune=True)).removed
    await scenario.deploy(config_map("api"))
    assert (await scenario.deploy(workload(name="api"), config_map("api"))).number == 2


@pytest.mark.parametrize("theirs", [config_map("common", region="south"), job("true")])
@with_scenario
async def test_other_content_or_a_job_is_not_shared(scenario, theirs):
    await scenario.deploy(workload(name="web"), COMMON, job("true"))
    report = await scenario.deploy(workload(name="api"), theirs, exits=5)
    assert (report.cause.code, scenario.written) == ("OwnedElsewhere", [])


@with_scenario
async def test_an_equal_name_does_not_join_a_release(scenario):
    await scenario.deploy(workload("Deployment"), service())
    report = await scenario.deploy(obj("v1", "ServiceAccount", "app"))
    assert report.release == "app-serviceaccount"
    assert warned(report, "add --release app")


@with_scenario
async def test_one_file_of_a_release_joins_it(scenario):
    await scenario.deploy(workload(), config_map(a="1"))
    assert (await scenario.deploy(config_map(a="2"))).release == "app"


@with_scenario
async def test_a_release_whose_workload_was_deleted_is_known_by_its_records(scenario):
    await scenario.deploy(workload(), config_map(), release="shop")
    await scenario.remove("Deployment/app")
    assert (await scenario.deploy(workload(), config_map())).release == "shop"


@with_scenario
async def test_a_release_with_no_workload_is_known_through_new_numbers_in_its_names(scenario):
    for number in (1, 2):
        report = await scenario.deploy(
            config_map(sql=str(number)), job("", name=f"migrate-{number}")
        )
        assert (report.release, report.number) == ("migrate-1", number)
    assert (await scenario.deploy(config_map(sql="2"), job("", name="report"))).release == "report"


@with_scenario
async def test_two_apps_with_one_workload_in_common_need_a_name_once(scenario):
    cache = workload(name="cache")
    await scenario.deploy(workload(name="api"), cache)
    await scenario.deploy(workload(name="web"), cache, release="web")
    assert (await scenario.deploy(workload(tag=3, name="web"), cache)).release == "web"
    assert warned(await scenario.deploy(workload(name="jobs"), cache), "lack its Deployment/api")
