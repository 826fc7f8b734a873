"""When pods that a kubelet turns out fail the gate before its deadline."""

from dataclasses import replace

import pytest

from rollsure.cluster.snapshot import Snapshot
from rollsure.core.objects import parse_time
from rollsure.diagnosis import scheduling
from rollsure.diagnosis.symptom import Certainty
from tests.builders import pod

MADE = "2026-01-01T00:00:00Z"


@pytest.mark.parametrize(
    ("reason", "count", "desired", "age", "certainty"),
    [
        ("SysctlForbidden", 40, 2, 1, Certainty.UNCHANGED),
        ("OutOfcpu", 2, 2, 1, Certainty.AT_DEADLINE),
        ("OutOfcpu", 40, 200, 1, Certainty.AT_DEADLINE),
        ("OutOfcpu", 40, 2, 20, Certainty.AT_DEADLINE),
        ("Evicted", 40, 2, 1, Certainty.AT_DEADLINE),
    ],
)
def test_only_a_flood_that_goes_on_is_a_refusal(reason, count, desired, age, certainty):
    refused = pod() | {"status": {"phase": "Failed", "reason": reason}}
    refused["metadata"]["creationTimestamp"] = MADE
    now = parse_time(MADE) + age
    symptom = replace(
        scheduling.evicted_or_rejected(refused, Snapshot(), now), pod=refused, pods=count
    )
    assert scheduling.with_repeated_rejections(symptom, desired, now).certainty is certainty
