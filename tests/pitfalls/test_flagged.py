"""The rules flag each manifest that goes wrong on the real cluster, and pass its fix."""

import pytest

from tests.checks.support import apart, only, rules, sound
from tests.lab.cue import Cue
from tests.pitfalls import cases
from tests.pitfalls.cases import ONE, USES_CLAIM, app, front, versions

HOST_PORT = cases.host_port(10_300)


def flagged(apps):
    return {name: rules(one, front(name)) for name, one in apps.items()}


@pytest.mark.parametrize("name", cases.SLOW_STARTS)
def test_what_loses_requests_in_a_slow_start_is_flagged(tmp_path, name):
    rule, flawed, fixed = cases.SLOW_STARTS[name]
    after = versions(2, flawed, fixed, **cases.starts_on(Cue(tmp_path)))
    assert flagged(after) == {"flawed": [rule], "fixed": []}


@pytest.mark.parametrize("name", cases.EARLY_STOPS)
def test_an_early_stop_is_flagged(name):
    rule, flawed, fixed = cases.EARLY_STOPS[name]
    after = versions(2, flawed, fixed, command=cases.answers_in(0))
    assert flagged(after) == {"flawed": [rule], "fixed": []}


def test_a_lack_of_min_ready_seconds_is_flagged():
    flawed, fixed = cases.briefly_ready()
    assert rules(flawed, front("flawed")) == ["no-min-ready-seconds"]
    assert rules(fixed, front("fixed")) == []


def test_a_service_aimed_amiss_is_flagged():
    flawed, fixed = cases.services_amiss()
    assert rules(sound(spec=ONE), *flawed) == list(cases.AMISS)
    assert rules(sound(spec=ONE), *fixed) == []


def test_a_host_port_that_blocks_the_surge_pod_is_flagged():
    flawed, fixed = cases.surging(**HOST_PORT)
    assert (rules(flawed), rules(fixed)) == (["surge-blocked-by-host-port"], [])


def test_a_host_port_in_a_surging_daemonset_is_an_error():
    flawed, fixed = cases.surging_daemons(**HOST_PORT)
    assert only("surge-blocked-by-host-port", flawed).severity == "error"
    assert rules(fixed) == []


def test_required_anti_affinity_is_flagged():
    flawed, fixed = cases.surging(pod=apart())
    assert (rules(flawed), rules(fixed)) == (["surge-blocked-by-anti-affinity"], [])


def test_anti_affinity_within_one_revision_is_not_flagged():
    assert rules(app(pod=cases.APART_WITHIN_A_REVISION)) == []


def test_a_claim_for_one_pod_is_an_error():
    data = cases.claim_for("ReadWriteOncePod", "local")
    flawed, fixed = cases.surging_on_a_claim()
    assert only("surge-blocked-by-volume", flawed, data).severity == "error"
    assert rules(fixed, data) == []


def test_a_claim_for_one_node_is_only_a_warning():
    data = cases.claim_for("ReadWriteOnce", "local")
    assert only("surge-blocked-by-volume", app(**USES_CLAIM), data).severity == "warning"


@pytest.mark.parametrize(("rule", "probe", "port"), [case[:3] for case in cases.WRONG_PORTS])
def test_a_probe_of_the_wrong_port_is_flagged(rule, probe, port):
    flawed, fixed = cases.probing(probe, port)
    assert (rules(flawed), rules(fixed)) == ([rule], [])


def test_a_liveness_probe_that_cannot_run_is_only_a_warning():
    assert only("unknown-probe-port", cases.unrunnable_liveness_probe()).severity == "warning"


def test_liveness_that_kills_a_slow_start_is_offered_a_startup_probe():
    flawed, fixed = cases.early_liveness()
    assert "failureThreshold: 9" in only("liveness-before-readiness", flawed).fix
    assert rules(fixed) == []


def test_a_probe_delay_beyond_the_progress_deadline_is_an_error():
    flawed, fixed = cases.short_deadline()
    finding = only("startup-exceeds-deadline", flawed)
    assert (finding.severity, rules(fixed)) == ("error", [])
    assert "to 70" in finding.fix
