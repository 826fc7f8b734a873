import pytest

from rollsure.verification.readings import Reading, Reply, StatusClass
from rollsure.verification.warm_up import WarmUp

IDLE = Reading(seconds=5, log_lines=0)
SERVING = Reading(seconds=5, requests={Reply("200", "/", StatusClass.SUCCESS): 3})
LOGGING = Reading(seconds=5, log_lines=2)


def after(*intervals, seconds=15):
    """A pod that is ready at 98, is first seen at 100, and is then read every 5 seconds."""
    warm_up = WarmUp(seconds).after(100, {"a": (98, [])})
    for index, readings in enumerate(intervals):
        warm_up = warm_up.after(105 + 5 * index, {"a": (98, readings)})
    return warm_up


@pytest.mark.parametrize(
    ("intervals", "counts_from"),
    [
        pytest.param([[SERVING], [SERVING]], 113, id="traffic at once"),
        pytest.param([[IDLE, SERVING]], 113, id="traffic in one source"),
        pytest.param([[], [SERVING]], 113, id="first reading failed"),
        pytest.param([[IDLE], [IDLE], [SERVING], [SERVING]], 130, id="late requests"),
        pytest.param([[IDLE], [LOGGING], [IDLE], [LOGGING]], 125, id="late log lines"),
        pytest.param([[IDLE]] * 6, 113, id="no traffic"),
        pytest.param([[]] * 6, 113, id="no source"),
    ],
)
def test_warm_up_runs_from_the_first_traffic(intervals, counts_from):
    warm_up = after(*intervals)
    assert not warm_up.counts("a", counts_from - 1)
    assert warm_up.counts("a", counts_from)


def test_an_idle_pod_stops_counting_when_its_traffic_begins():
    assert after(*[[IDLE]] * 5).counts("a", 125)
    assert not after(*[[IDLE]] * 5, [SERVING]).counts("a", 125)


def test_a_pod_that_was_never_seen_counts_only_without_a_warm_up():
    assert not WarmUp().counts("a", 1000)
    assert WarmUp(0).counts("a", 0)
    assert after([IDLE], [SERVING], seconds=0).counts("a", 105)


def test_a_pod_that_is_not_read_for_a_while_does_not_warm_up_again():
    warm_up = after([SERVING]).after(110, {}).after(200, {"a": (98, [SERVING])})
    assert warm_up.counts("a", 195)
