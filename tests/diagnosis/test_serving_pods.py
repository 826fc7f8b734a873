"""DaemonSets and StatefulSets whose status counts a pod that has been deleted."""

import pytest

from rollsure.cluster.protocol import Listed, Query
from rollsure.cluster.snapshot import Snapshot
from rollsure.core.objects import format_time
from rollsure.diagnosis.judge import judge
from rollsure.diagnosis.target import GateSettings, ObjectHistory, Outcome, Target
from tests.builders import pod, workload

NOW = 1_800_000_000
COUNTS = {
    "DaemonSet": (
        *("desiredNumberScheduled", "currentNumberScheduled"),
        *("updatedNumberScheduled", "numberAvailable"),
    ),
    "StatefulSet": ("replicas", "availableReplicas"),
}
BY_LABEL = Query("v1", "Pod", "shop", labels="app=app")
DELETED = {"deletionTimestamp": format_time(NOW)}


def outcome(kind, pod_metadata, query=BY_LABEL):
    """Judges a workload that counts two available pods, beside the pods that it really has."""
    owner = workload(kind, spec={"updateStrategy": {"type": "OnDelete"}})
    owner["metadata"] |= {"namespace": "shop", "uid": "1"}
    owner["status"] = dict.fromkeys(COUNTS[kind], 2)
    link = {"apiVersion": "apps/v1", "kind": kind, "name": "app", "uid": "1", "controller": True}
    pods = []
    for index, metadata in enumerate(pod_metadata):
        one = pod(f"app-{index}") | {
            "status": {"conditions": [{"type": "Ready", "status": "True"}]}
        }
        one["metadata"] |= {"namespace": "shop", "ownerReferences": [link], **metadata}
        pods.append(one)
    snapshot = Snapshot([owner])
    snapshot.replace(query, Listed(pods, "1"))
    return judge(Target(owner, NOW), ObjectHistory(NOW), snapshot, GateSettings(0), NOW).outcome


@pytest.mark.parametrize("kind", COUNTS)
@pytest.mark.parametrize(
    ("pods", "expected"),
    [
        pytest.param([{}, {}], Outcome.PASSED, id="both-serve"),
        pytest.param([{}, DELETED], Outcome.WAITING, id="one-is-shutting-down"),
        pytest.param([{}], Outcome.WAITING, id="one-is-gone"),
        pytest.param([], Outcome.WAITING, id="both-are-gone"),
        pytest.param([{}, {}, DELETED], Outcome.PASSED, id="it-has-been-replaced"),
    ],
)
def test_only_pods_that_stay_are_counted(kind, pods, expected):
    assert outcome(kind, pods) is expected


@pytest.mark.parametrize("kind", COUNTS)
@pytest.mark.parametrize(
    "query",
    [Query("v1", "Pod", "other"), Query("v1", "Pod", "shop", fields="metadata.name=hook")],
    ids=["another-namespace", "one-pod-by-name"],
)
def test_the_status_is_believed_where_its_pods_could_not_be_listed(kind, query):
    assert outcome(kind, [], query) is Outcome.PASSED
