"""The probe's verdicts, with the embedded cluster and an endpoint that fails on cue."""

from contextlib import asynccontextmanager

import pytest

from rollsure import Probe
from rollsure.embedded import clock
from rollsure.embedded.cluster import EmbeddedCluster
from rollsure.operations.traffic import probe
from tests.builders import workload
from tests.harness import deploy


@pytest.fixture
def probed(monkeypatch):
    """Upgrades under a probe. `answer(cluster, number)` gives each request's fault."""

    async def both(answer, settings):
        cluster, sent = EmbeddedCluster(), []

        @asynccontextmanager
        async def sender(_settings):
            async def send():
                sent.append(cluster.now())
                return await answer(cluster, len(sent))

            yield send

        monkeypatch.setattr(probe, "sender", sender)
        await deploy(cluster, workload(tag=1))
        return await deploy(cluster, workload(), probe=Probe("http://shop.test", **settings))

    return lambda answer, **settings: clock.run(both(answer, settings))


def failing(numbers):
    async def answer(cluster, number):
        return "connection reset" if number in numbers else ""

    return answer


@pytest.mark.parametrize(
    ("max_failed", "verdict"), [(0, "failed"), (3, "ready"), ("0.1%", "failed"), ("1%", "ready")]
)
def test_the_budget_decides(probed, max_failed, verdict):
    report = probed(failing({100, 101, 400}), max_failed=max_failed)
    assert report.verdict == verdict
    assert report.rollback == ("done" if verdict == "failed" else "none")


def test_slow_replies_do_not_slow_the_rate(probed):
    async def slowly(cluster, number):
        await cluster.sleep(3)
        return ""

    probe = probed(slowly, rate=20).probe
    assert {second.sent for second in probe.timeline[1:-1]} <= {19, 20, 21}
    assert probe.latency_ms["p50"] == pytest.approx(3000, abs=1)


def test_a_flaky_endpoint_is_held_only_to_its_own_rate(probed):
    usual = set(range(0, 5000, 20))
    assert probed(failing(usual)).verdict == "ready"
    assert probed(failing(usual | set(range(300, 5000)))).cause.code == "ProbeFailed"


def test_requests_lost_along_with_contact_cause_no_rollback(probed):
    async def cut_off(cluster, number):
        if number == 100:
            listing = cluster.list

            async def late(query):
                await cluster.sleep(20)
                return await listing(query)

            cluster.list = late
        return "timed out" if number >= 100 else ""

    report = probed(cut_off)
    assert (report.exit_code, report.rollback) == (4, "none")
