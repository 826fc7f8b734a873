"""What stops a run before it writes to any target."""

import pytest

from tests.builders import obj, rule, service
from tests.cluster.survival import JSON, app, warned
from tests.cluster.waves.fleet import READY, SKIPPED, entry, results

IDLE = app(replicas=0)


def test_an_unreachable_target_stops_the_run_unless_it_may_be_skipped(
    fleet, proxy, staging, eu_1, eu_2
):
    fleet.connect(eu_2, proxy.kubeconfig())
    skip = ["--skip-unreachable"]
    with proxy.refusing():
        stopped = fleet.deploy(IDLE, waves="staging eu-*")
        untested = fleet.deploy(IDLE, waves="eu-2 staging,eu-1", flags=skip)
        lost = ("unknown", "Unreachable", "none")
        assert results(stopped, exits=4) == {"staging": SKIPPED, "eu-1": SKIPPED, "eu-2": lost}
        assert untested.wait().returncode == 4
        assert "no target of the first wave" in untested.report["cause"]["summary"]
        assert fleet.versions() == {"staging": {}, "eu-1": {}, "eu-2": {}}

        run = fleet.deploy(IDLE, waves="staging eu-*", flags=skip)
        assert [result[0] for result in results(run).values()] == ["ready", "ready", "skipped"]
    assert warned(run, "eu-2 is skipped")
    assert fleet.tags() == {"staging": 1, "eu-1": 1, "eu-2": None}

    assert set(results(fleet.deploy(IDLE, waves="staging eu-*")).values()) == {READY}
    assert eu_2.tag() == 1


def test_a_target_that_refuses_its_dry_run_is_never_skipped(fleet, staging, us):
    us("create", "quota", "none", "--hard", "services=0")
    trial = ("create", "service", "clusterip", "trial", "--tcp", 80, "--dry-run=server")
    us.eventually(lambda: "exceeded quota" in us.run(*trial).stderr, every=0.5)

    run = fleet.deploy(IDLE, service(), waves="staging us", flags=["--skip-unreachable"])
    assert results(run, exits=1) == {"staging": SKIPPED, "us": ("failed", "Rejected", "none")}
    assert "exceeded quota" in str(entry(run, "us")["cause"])
    assert fleet.versions() == {"staging": {}, "us": {}}


def test_one_namespace_under_two_addresses_is_refused(
    fleet, rollsure, proxy, lab, ns, staging, eu_1
):
    fleet.connect(fleet.add("alias", lab, ns), proxy.kubeconfig())
    run = fleet.deploy(IDLE, waves="staging eu-1 alias")
    assert set(results(run, exits=2).values()) == {SKIPPED}
    assert f"staging and alias are both the namespace {ns}" in run.report["cause"]["summary"]
    assert (staging.versions(), eu_1.versions()) == ({}, {})

    plan = fleet.start("plan", "-f", rollsure.write(IDLE), *JSON, waves="staging eu-1 alias")
    assert plan.wait().returncode == 2
    assert (plan.report["verdict"], run.report["verdict"]) == ("failed", "failed")


@pytest.mark.extended
def test_plan_and_deploy_agree_on_a_cluster_wide_object(fleet, rollsure, ns, eu_1, us):
    def release(verb):
        role = obj("rbac.authorization.k8s.io/v1", "ClusterRole", ns, rules=[rule(verb, "pods")])
        return IDLE, role

    def exit_codes(*objects, waves):
        words = ("-f", rollsure.write(*objects), "--release", "shop", *JSON)
        runs = (fleet.start(verb, *words, waves=waves).wait() for verb in ("plan", "deploy"))
        return [run.returncode for run in runs]

    assert exit_codes(*release("get"), waves="eu-1 us") == [0, 0]
    assert exit_codes(*release("list"), waves="us eu-1") == [5, 5]
    assert exit_codes(*release("list"), waves="eu-1 us") == [0, 0]
    fleet.give(us, *release("watch"))
    assert exit_codes(*release("get"), waves="eu-1 us") == [2, 2]
    eu_1("delete", "clusterrole", ns)
