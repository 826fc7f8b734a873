"""A chart in waves, with the real Helm reading and continuing each target's history."""

import json

import pytest

from rollsure.core.errors import ChartError
from tests.builders import config_map
from tests.cluster.helm import HelmRelease, hook
from tests.cluster.survival import JSON, app, assert_serves
from tests.cluster.waves.fleet import NO_IMAGE, READY, SKIPPED, UNDONE, results
from tests.lab.waiting import eventually
from tests.small_charts import write_chart

WAVES = "staging eu-1"
BOTH_READY = {"staging": READY, "eu-1": READY}


@pytest.fixture(autouse=True)
def chart(fleet, tmp_path):
    """Each render has another pod template, and each run of its hook makes a new ConfigMap."""
    deployment = app("{{ .Values.tag }}")
    deployment["spec"]["template"]["metadata"]["annotations"] = {"roll": "{{ randAlphaNum 8 }}"}
    migration = config_map("migration", hook("pre-install,pre-upgrade"))
    objects = (deployment, config_map(region="{{ .Values.region }}"), migration)
    template = "".join(f"---\n{json.dumps(obj, indent=2)}\n" for obj in objects)
    (tmp_path / "eu.yaml").write_text("region: eu")
    fleet.table("eu-1", values="eu.yaml")
    return write_chart(tmp_path / "shop", template, {"values.yaml": "{tag: 1, region: none}"})


@pytest.fixture
def helms(rollsure, chart, staging, eu_1):
    """Helm itself, on each of the two targets."""
    found = [HelmRelease(rollsure, target) for target in (staging, eu_1)]
    for release in found:
        release.chart = chart
    return found


def upgrade(fleet, *flags, **options):
    words = ("helm", "upgrade", "--install", "shop", "./shop", "--soak", "0s", *JSON, *flags)
    return fleet.start(*words, waves=WAVES, **options)


def test_each_target_gets_its_values_and_a_rerun_changes_nothing(fleet, helms, staging, eu_1):
    assert results(upgrade(fleet)) == BOTH_READY
    assert_serves(staging, 1, region="none")
    assert_serves(eu_1, 1, region="eu")
    before = fleet.versions(), staging.pods(), eu_1.pods()
    assert "configmaps/migration" in staging.versions()

    assert results(upgrade(fleet)) == BOTH_READY
    assert (fleet.versions(), staging.pods(), eu_1.pods()) == before
    assert [release.statuses() for release in helms] == [["deployed"], ["deployed"]]


def test_helm_goes_on_from_what_rollback_waves_leaves(fleet, tmp_path, helms, staging, eu_1):
    for release in helms:
        release.helm("install", "--set", "region=first")
    for target in fleet.targets:
        target.rolled_out()
    template = helms[0].template()
    (tmp_path / "all.yaml").write_text("tag: 2")
    (tmp_path / "eu.yaml").write_text("tag: 9")

    run = upgrade(fleet, "-f", "all.yaml", "--rollback-waves")
    assert results(run, exits=1) == {"staging": UNDONE, "eu-1": NO_IMAGE}
    assert helms[0].template() == template
    for release in helms:
        assert_serves(release.kubectl, 1, region="first")
        assert [row[1] for row in release.history()] == ["superseded", "failed", "deployed"]

    helms[0].helm("upgrade", "--reuse-values", "--set", "tag=3")
    assert (staging.tag(), helms[0].data("cm/settings")) == (3, {"region": "first"})
    helms[0].helm("rollback")
    assert helms[0].template() == template


@pytest.mark.extended
def test_rollback_and_uninstall_take_every_target(fleet, helms, staging, eu_1):
    for tag in (1, 2):
        assert results(upgrade(fleet, "--set", f"tag={tag}")) == BOTH_READY
    back = ("helm", "rollback", "shop", *JSON)
    assert results(fleet.start(*back, waves="eu-1 staging")) == {"eu-1": UNDONE, "staging": UNDONE}
    assert_serves(staging, 1, region="none")
    assert_serves(eu_1, 1, region="eu")
    assert results(fleet.start(*back, waves="*")) == {"eu-1": SKIPPED, "staging": SKIPPED}
    for release in helms:
        assert release.history()[-1] == (3, "deployed", "Rollback to 1")

    assert results(fleet.start("helm", "uninstall", "shop", *JSON, waves=WAVES)) == BOTH_READY
    for release in helms:
        # Helm leaves a hook's object behind too.
        assert list(release.kubectl.versions()) == ["configmaps/migration"]
        assert "not found" in release.helm("status", fails=True)


@pytest.mark.extended
def test_helm_can_install_after_rollback_waves_undid_a_first_install(fleet, tmp_path, helms):
    (tmp_path / "eu.yaml").write_text("tag: 9")
    run = upgrade(fleet, "--rollback-waves")
    assert results(run, exits=1) == {"staging": UNDONE, "eu-1": NO_IMAGE}
    assert fleet.tags() == {"staging": None, "eu-1": None}
    for release in helms:
        release.helm("upgrade", "--install")
        assert (release.tag(), release.statuses()[-1]) == (1, "deployed")


@pytest.mark.extended
def test_a_random_annotation_restarts_the_pods_for_a_new_commit(fleet, helms, staging):
    pods = []
    for commit in "aab":
        assert results(upgrade(fleet, env={"GIT_COMMIT": commit * 40})) == BOTH_READY
        pods.append(staging.pods())
    assert pods[0] == pods[1] != pods[2]
    assert [release.statuses() for release in helms] == [["superseded", "deployed"]] * 2


@pytest.mark.extended
@pytest.mark.parametrize("name", ["eu.yaml", "shop/values.yaml"])
def test_values_that_change_during_the_run_reach_no_target(fleet, tmp_path, staging, eu_1, name):
    run = upgrade(fleet, "--wave-soak", "8s")
    eventually(staging.tag)
    (tmp_path / name).write_text("{tag: 3, region: eu}")
    assert results(run, exits=1)["eu-1"] == ("failed", ChartError.code, "none")
    assert fleet.tags() == {"staging": 1, "eu-1": None}


@pytest.mark.extended
def test_a_rollback_after_a_new_chart_version_keeps_the_image(fleet, chart, helms, tmp_path):
    (chart / "templates/t.yaml").write_text(json.dumps(app("{{ .Values.tag }}"), indent=2))
    for tag in (1, 2):
        (tmp_path / "all.yaml").write_text(f"tag: {tag}")
        assert results(upgrade(fleet, "-f", "all.yaml")) == BOTH_READY
    (chart / "Chart.yaml").write_text("{apiVersion: v2, name: shop, version: 1.0.1}")
    (tmp_path / "eu.yaml").write_text("tag: 9")
    run = upgrade(fleet, "-f", "all.yaml")
    assert results(run, exits=1) == {"staging": READY, "eu-1": NO_IMAGE}
    back = fleet.start("rollback", "shop", *JSON, waves=WAVES)
    assert results(back)["eu-1"] == SKIPPED
    assert fleet.tags() == {"staging": 2, "eu-1": 2}
    assert helms[0].history()[-1] == (4, "deployed", "Rollback to 2")


@pytest.mark.extended
def test_the_report_of_a_dry_run_calls_nothing_ready(fleet, tmp_path, helms):
    assert upgrade(fleet, "--dry-run", "--report", "r.json").wait().returncode == 0
    report = json.loads((tmp_path / "r.json").read_text())
    assert [one["verdict"] for one in (report, *report["targets"])] == ["unknown"] * 3


@pytest.mark.extended
@pytest.mark.parametrize(
    ("command", "tag"),
    [(("upgrade", "--set", "tag=3"), 3), (("uninstall", "--keep-history"), None)],
)
def test_what_helm_does_to_a_later_target_during_the_run_stands(
    fleet, helms, staging, command, tag
):
    assert results(upgrade(fleet)) == BOTH_READY
    run = upgrade(fleet, "--set", "tag=2", "--wave-soak", "20s")
    eventually(lambda: staging.tag() == 2)
    helms[1].helm(*command)
    assert results(run, exits=5)["eu-1"] == ("unknown", "Superseded", "none")
    assert fleet.tags() == {"staging": 2, "eu-1": tag}
