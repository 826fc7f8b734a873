"""How long a liveness probe that has not run yet holds the soak."""

import pytest

from rollsure.core.objects import parse_time
from rollsure.diagnosis import soak
from tests.builders import http, pod

STARTED, READY = "2026-01-01T00:00:00Z", "2026-01-01T00:00:40Z"


@pytest.mark.parametrize(
    ("probes", "seconds"),
    [
        ({"livenessProbe": http("/alive", initialDelaySeconds=30)}, 34),
        ({"livenessProbe": http("/alive"), "startupProbe": http("/started")}, 44),
        ({"livenessProbe": http("/alive", initialDelaySeconds=300)}, None),
        ({"livenessProbe": http(initialDelaySeconds=30)}, None),
        ({"livenessProbe": http("/alive"), "startupProbe": http("/alive")}, None),
    ],
)
def test_only_a_probe_that_asks_something_new_soon_is_awaited(probes, seconds):
    ready = pod(readinessProbe=http(), **probes)
    ready["status"] = {
        "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": READY}],
        "containerStatuses": [{"name": "app", "state": {"running": {"startedAt": STARTED}}}],
    }
    until = soak.untried_until([ready])
    assert until == (parse_time(STARTED) + seconds if seconds else 0)
