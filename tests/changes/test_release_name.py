"""A release is joined on purpose, and shares what another holds with the same content."""

import pytest

from tests.builders import config_map, job, obj, service, workload
from tests.changes.stage import names, staged, warned

COMMON = config_map("common", region="north")


@staged
async def test_the_name_is_the_flag_then_that_of_the_live_workloads_then_the_first_workload(stage):
    release = [config_map("a"), workload(name="z"), workload(name="b")]
    assert (await stage.deploy(*release)).release == "b"
    assert (await stage.deploy(*release, workload(name="a"))).release == "b"
    assert (await stage.deploy(workload(name="c"), release="given")).release == "given"
    assert (await stage.deploy(workload(name="c"))).release == "given"
    report = await stage.deploy(workload(name="d"), release="Not Valid", exits=2)
    assert "cannot name a release" in report.cause.summary


@staged
async def test_two_apps_that_ship_one_config_map_are_two_releases(stage):
    await stage.deploy(workload(name="web"), COMMON)
    assert (await stage.deploy(workload(name="api"), COMMON)).release == "api"
    assert stage.written == ["created Deployment/api"]

    report = await stage.deploy(workload(name="web"), release="web", prune=True)
    assert [reason for _, reason in report.kept] == ["the release api has it too"]
    # From now on it is the other release's, to change and to prune.
    await stage.deploy(workload(name="api"), config_map("common", region="south"))
    assert stage.written == ["configured ConfigMap/common"]
    report = await stage.deploy(workload(name="api"), release="api", prune=True)
    assert names(report.removed) == {"ConfigMap/common"}


@staged
async def test_a_shared_object_goes_with_the_last_release_that_is_deleted(stage):
    for name in ("web", "api"):
        await stage.deploy(workload(name=name), COMMON)
    assert names((await stage.delete(workload(name="web"), COMMON)).kept) == {"ConfigMap/common"}
    assert "ConfigMap/common" in names((await stage.delete(workload(name="api"), COMMON)).removed)


@staged
async def test_an_app_joins_a_release_of_configuration_only_if_the_name_agrees_too(stage):
    await stage.deploy(COMMON)
    assert (await stage.deploy(workload(name="web"), COMMON)).release == "web"
    assert not (await stage.deploy(COMMON, release="common", prune=True)).removed
    await stage.deploy(config_map("api"))
    assert (await stage.deploy(workload(name="api"), config_map("api"))).number == 2


@pytest.mark.parametrize("theirs", [config_map("common", region="south"), job("true")])
@staged
async def test_other_content_or_a_job_is_not_shared(stage, theirs):
    await stage.deploy(workload(name="web"), COMMON, job("true"))
    report = await stage.deploy(workload(name="api"), theirs, exits=5)
    assert (report.cause.code, stage.written) == ("OwnedElsewhere", [])


@staged
async def test_an_equal_name_does_not_join_a_release(stage):
    await stage.deploy(workload("Deployment"), service())
    report = await stage.deploy(obj("v1", "ServiceAccount", "app"))
    assert report.release == "app-serviceaccount"
    assert warned(report, "add --release app")


@staged
async def test_one_file_of_a_release_joins_it(stage):
    await stage.deploy(workload(), config_map(a="1"))
    assert (await stage.deploy(config_map(a="2"))).release == "app"


@staged
async def test_a_release_whose_workload_was_deleted_is_known_by_its_records(stage):
    await stage.deploy(workload(), config_map(), release="shop")
    await stage.remove("Deployment/app")
    assert (await stage.deploy(workload(), config_map())).release == "shop"


@staged
async def test_a_release_with_no_workload_is_known_through_new_numbers_in_its_names(stage):
    for number in (1, 2):
        report = await stage.deploy(config_map(sql=str(number)), job("", name=f"migrate-{number}"))
        assert (report.release, report.number) == ("migrate-1", number)
    assert (await stage.deploy(config_map(sql="2"), job("", name="report"))).release == "report"


@staged
async def test_two_apps_with_one_workload_in_common_need_a_name_once(stage):
    cache = workload(name="cache")
    await stage.deploy(workload(name="api"), cache)
    await stage.deploy(workload(name="web"), cache, release="web")
    assert (await stage.deploy(workload(tag=3, name="web"), cache)).release == "web"
    assert warned(await stage.deploy(workload(name="jobs"), cache), "lack its Deployment/api")
