"""--verify in waves: each target has a canary of its own."""

import signal

import pytest

from tests.cluster.survival import assert_serves, expire_lock
from tests.cluster.test_verify import leftovers, release
from tests.cluster.waves.fleet import READY, SKIPPED, UNDONE, entry, results

pytestmark = [pytest.mark.extended, pytest.mark.lengthy]

VERIFY = ("--verify", "--warm-up", "0s")
ONE = {"spec": {"replicas": 1}}


def first_step(run, name):
    [found] = entry(run, name)["report"]["verification"]
    return found["steps"][0]["name"], found["steps"][0]["result"]


def test_a_bad_canary_in_a_later_wave_stops_the_run(fleet, staging, eu_1, us):
    fleet.install(release(200, **ONE))
    pods, stored, never_reached = eu_1.pods(), eu_1.get("secret/credentials"), us.versions()
    fleet.give(eu_1, release(503, tag=2, **ONE))
    flags = (*VERIFY, "--rollback-waves")
    run = fleet.deploy(release(200, tag=2, **ONE), waves="staging eu-1 us", flags=flags)

    found = results(run, exits=1)
    assert (found["staging"], found["us"]) == (UNDONE, SKIPPED)
    assert found["eu-1"][1] in ("ErrorRateUp", "ErrorLogsUp")
    assert first_step(run, "staging") == ("canary", "no-worse")
    assert first_step(run, "eu-1") == ("canary", "worse")
    assert "correct-horse" not in run.stdout + run.stderr
    assert (eu_1.pods() & pods, eu_1.get("secret/credentials")) == (pods, stored)
    assert us.versions() == never_reached
    for target in (staging, eu_1):
        assert_serves(target, 1)
        assert leftovers(target) == []


def test_the_run_after_one_killed_during_a_canary_verifies_again(fleet, staging, eu_1):
    fleet.install(release(200, **ONE))
    new, waves = release(200, tag=2, **ONE), "staging eu-1"
    assert results(fleet.deploy(new, waves="staging")) == {"staging": READY}
    finished = staging.versions(), staging.pods()
    killed = fleet.deploy(new, waves=waves, flags=(*VERIFY, "--verify-for", "5m"))
    eu_1.eventually(lambda: len(eu_1.pods()) > 1)
    killed.send_signal(signal.SIGKILL)
    assert killed.wait().returncode == -signal.SIGKILL
    assert (eu_1.tag(), bool(leftovers(eu_1))) == (1, True)
    expire_lock(eu_1)

    run = fleet.deploy(new, waves=waves, flags=(*VERIFY, "--verify-for", "2s"))
    assert results(run) == {"staging": READY, "eu-1": READY}
    assert first_step(run, "eu-1")[0] == "canary"
    assert (staging.versions(), staging.pods()) == finished
    assert_serves(eu_1, 2)
    assert leftovers(eu_1) == []
