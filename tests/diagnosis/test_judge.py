"""The soak, on a node whose reports come late."""

import pytest

from rollsure.cluster.snapshot import Snapshot
from rollsure.core.objects import format_time
from rollsure.diagnosis.judge import judge
from rollsure.diagnosis.target import GateSettings, ObjectHistory, Outcome, Target
from tests.builders import pod

BEGAN = 1_800_000_000


def running(since, restarts=0):
    at = format_time(BEGAN + since)
    container = {"name": "app", "ready": True, "restartCount": restarts}
    return {
        "phase": "Running",
        "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": at}],
        "containerStatuses": [container | {"state": {"running": {"startedAt": at}}}],
    }


PENDING = {"phase": "Pending"}


def last_of(looks, soak=10):
    """The judgement after each look, given as seconds into the wait and the pod's status."""
    target, history = Target(pod(), BEGAN), ObjectHistory(BEGAN)
    for at, status in looks.items():
        snapshot = Snapshot([pod() | {"status": status}])
        found = judge(target, history, snapshot, GateSettings(soak=soak), BEGAN + at)
        history = found.history
    return found


@pytest.mark.parametrize(
    ("looks", "ends"),
    [
        pytest.param({3: PENDING, 7: running(4)}, 17, id="on-time"),
        pytest.param({3: PENDING, 7: running(4), 15: running(4)}, 17, id="old-news"),
        pytest.param({18: PENDING, 21: running(4)}, 47, id="late"),
        pytest.param({18: PENDING, 21: running(4), 40: running(4)}, 47, id="late-once"),
        pytest.param({18: PENDING, 21: running(4), 30: running(29, 1)}, 56, id="lag-is-remembered"),
        pytest.param({12: running(4), 15: running(7, 1)}, 32, id="late-restart"),
        pytest.param({497: PENDING, 500: running(4)}, 600, id="bounded"),
        pytest.param({3: PENDING, 60: running(4)}, 70, id="not-looked-at"),
        pytest.param({15: PENDING, 60: running(4)}, 80, id="late-then-not-looked-at"),
        pytest.param({12: running(4)}, 15, id="ready-before-the-first-look"),
        pytest.param({0: PENDING, 3: running(-900)}, 13, id="ready-before-the-wait"),
    ],
)
def test_the_soak_is_longer_by_the_lag_seen(looks, ends):
    found = last_of(looks)
    assert (found.outcome, found.due) == (Outcome.SOAKING, BEGAN + ends)


def test_the_lag_is_named_while_it_holds_the_soak():
    looks = {18: PENDING, 21: running(4)}
    assert last_of(looks).status.message.endswith(", reported 16s late")
    passed = last_of(looks | {47: running(4)})
    assert passed.outcome is Outcome.PASSED and "late" not in passed.status.message


def test_lag_adds_no_soak_where_none_was_asked_for():
    assert last_of({18: PENDING, 21: running(4)}, soak=0).outcome is Outcome.PASSED
