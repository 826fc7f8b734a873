"""The probe's verdicts, with the embedded cluster and an endpoint that fails on cue."""

import random
from contextlib import asynccontextmanager

import pytest

from rollsure import Canary, Probe
from rollsure.core.objects import Ref
from rollsure.diagnosis.traffic_budget import Answer
from rollsure.embedded import clock
from rollsure.embedded.cluster import EmbeddedCluster
from rollsure.operations.traffic import probe_url
from tests.builders import workload
from tests.harness import deploy


@pytest.fixture
def probed(monkeypatch):
    """Upgrades under a probe. `answer(cluster, number)` gives each request's status or fault."""

    async def both(answer, options, settings):
        cluster, sent = EmbeddedCluster(), []

        @asynccontextmanager
        async def sender(_settings):
            async def send():
                sent.append(cluster.now())
                got = await answer(cluster, len(sent))
                return Answer(got) if isinstance(got, int) else Answer(fault=got)

            yield send

        monkeypatch.setattr(probe_url, "sender", sender)
        await deploy(cluster, workload(tag=1))
        probe = Probe("http://shop.test", **settings)
        return await deploy(cluster, workload(), probe=probe, **options)

    return lambda answer, options=(), **settings: clock.run(both(answer, dict(options), settings))


APP = Ref.of(workload())


def by_version(old, new):
    """Answers as `new` once the Deployment has the new template."""

    async def answer(cluster, number):
        return old if (await cluster.get(APP))["metadata"]["generation"] == 1 else new

    return answer


def failing(numbers):
    async def answer(cluster, number):
        return "connection reset" if number in numbers else 200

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
        return 200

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
        return "timed out" if number >= 100 else 200

    report = probed(cut_off)
    assert (report.exit_code, report.rollback) == (4, "none")


@pytest.mark.parametrize(
    ("old", "new", "expect", "exit_code"),
    [
        (200, 204, None, 0),
        (200, 404, None, 1),
        (200, 403, None, 1),
        (200, 302, None, 1),
        (302, 301, None, 0),
        (200, 302, "2xx,302", 0),
        (200, 204, 200, 1),
        (403, 403, None, 5),
        (403, 403, 403, 0),
        (404, 200, None, 0),
        (404, 500, None, 1),
        (404, "connection refused", None, 1),
        (500, 200, None, 0),
        (500, 403, None, 5),
        ("connection refused", 302, None, 0),
        ("connection refused", "connection refused", None, 5),
    ],
)
def test_the_baseline_says_which_status_succeeds(probed, old, new, expect, exit_code):
    report = probed(by_version(old, new), expect=expect, rate=10)
    assert (report.exit_code, report.rollback) == (exit_code, "done" if exit_code == 1 else "none")


def test_a_probe_that_never_succeeded_stops_the_run_at_its_canary(probed):
    report = probed(by_version(403, 200), {"canary": Canary(seconds=5)}, rate=10)
    assert (report.exit_code, report.cause.code, report.rollback) == (5, "EndpointFailing", "none")
    assert "HTTP 403" in report.cause.evidence[0]
    assert [one.message for one in report.objects] == ["not applied"]


def test_a_failure_during_a_canary_is_the_canarys_and_says_what_changed(probed):
    report = probed(failing({200}), {"canary": Canary(seconds=20)})
    assert report.cause.summary.startswith("in its canary, 1 of")
    [change] = report.cause.changed
    assert "app:1" in change and "app:2" in change


@pytest.mark.parametrize("errors", [1, 0.15])
@pytest.mark.parametrize("rate", [2, 20])
def test_a_long_healthy_start_does_not_hide_errors_at_the_end(probed, errors, rate):
    chance, began = random.Random(1), []

    async def answer(cluster, number):
        began.append(cluster.now())
        return 500 if cluster.now() - began[0] > 200 and chance.random() < errors else 200

    report = probed(answer, {"soak": 200}, max_failed="1%" if rate == 2 else "5%", rate=rate)
    assert report.cause.code == "ProbeFailed"


def test_a_few_unlucky_requests_do_not_break_a_percentage(probed):
    assert probed(failing({7, 8}), max_failed="5%", rate=2).verdict == "ready"
