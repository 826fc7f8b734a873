import pytest

from rollsure.core.errors import InputError
from rollsure.diagnosis import traffic
from rollsure.diagnosis.traffic import Sample, Span
from rollsure.operations.options import ProbeSettings
from tests.builders import pod, workload

PRE_STOP = {"lifecycle": {"preStop": {"sleep": {"seconds": 5}}}}
REFUSED = "connection refused"


def failing(start, fault=REFUSED):
    return [Sample(start + step / 10, 0.01, fault) for step in range(5)]


@pytest.mark.parametrize(
    ("spans", "fault", "phase", "advice"),
    [
        (
            [Span("starting", pod(readinessProbe=None), 10)],
            REFUSED,
            "starting",
            "add a readinessProbe",
        ),
        (
            [Span("starting", pod(), 9), Span("stopping", pod(), 10, 12)],
            REFUSED,
            "stopping",
            "add a preStop",
        ),
        ([Span("stopping", pod(**PRE_STOP), 5, 10)], "connection reset", "stopping", "lengthen"),
        (
            [Span("stopping", pod(), 10), Span("outage", workload(), 10)],
            REFUSED,
            "outage",
            "maxUnavailable",
        ),
        (
            [Span("starting", pod(), 1), Span("stopping", pod(), 10)],
            "HTTP 500",
            "serving",
            "read its log",
        ),
        ([Span("stopping", pod(), 1, 3)], "timed out", None, "No pod was starting or stopping"),
    ],
)
def test_a_burst_points_to_the_missing_safeguard(spans, fault, phase, advice):
    [burst] = traffic.bursts(failing(10, fault), spans)
    assert (burst.failed, burst.phase) == (5, phase)
    assert advice in traffic.advice([burst])


def test_failures_far_apart_are_separate_bursts():
    samples = [*failing(1), Sample(3, 0.01, ""), *failing(8)]
    assert [(burst.start, burst.failed) for burst in traffic.bursts(samples, [])] == [
        (1, 5),
        (8, 5),
    ]


def test_only_an_endpoint_that_was_failing_gets_an_allowance():
    answered = [Sample(0, 0.01, "")] * 95
    assert traffic.usual_share(answered) == 0
    assert 0.05 < traffic.usual_share(answered + failing(0)) < 0.2
    assert traffic.usual_share(failing(0)) == 1


@pytest.mark.parametrize(("budget", "allowed"), [(0, 0), ("7", 7), ("0.5%", 10), ("100%", 2000)])
def test_the_budget_is_a_count_or_a_share(budget, allowed):
    assert ProbeSettings("http://shop.test", max_failed=budget).allowed(2000) == allowed


@pytest.mark.parametrize(
    "wrong",
    [
        {"url": "shop.test"},
        {"url": "http://shop.test:http"},
        {"rate": 0},
        {"rate": float("nan")},
        {"max_failed": "101%"},
        {"max_failed": -1},
        {"expect": "ok"},
        {"expect": "200,"},
        {"expect": 600},
        {"url": "service/"},
        {"url": "service/app:/"},
        {"url": "service/app/%2e%2e/secrets"},
        {"url": "service/app/", "headers": {"Authorization": "Bearer x"}},
        {"headers": {"Host": "a\r\nb"}},
    ],
)
def test_unusable_settings_are_refused(wrong):
    with pytest.raises(InputError):
        ProbeSettings(**{"url": "http://shop.test"} | wrong)
