"""The test of whether a symptom is a fault, for `why`.

The gate can wait to see whether a symptom goes away. `why` looks only once, so it must decide from
timestamps and counts.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from rollsure.cluster.snapshot import Snapshot
from rollsure.core import kinds, objects, pods
from rollsure.core.causes import Code
from rollsure.core.objects import Object, dig
from rollsure.core.pods import ContainerStatus
from rollsure.diagnosis.deadlines import WITHOUT_PROGRESS
from rollsure.diagnosis.symptom import Certainty, Symptom
from rollsure.readiness import revisions, vocabulary
from rollsure.readiness.status import State, Status
from rollsure.readiness.vocabulary import Tone

# These fields hold past times. A deletion or a certificate's expiry can lie in the future.
_PAST = frozenset(
    {"creationTimestamp", "time", "renewTime", "startTime", "completionTime"}
    | {"lastTransitionTime", "lastUpdateTime", "lastProbeTime", "lastHeartbeatTime"}
    | {"startedAt", "finishedAt", "lastTimestamp", "eventTime", "lastObservedTime"}
)
_NO_TIMES = frozenset({"fieldsV1", "data", "template", "containers", "labels", "annotations"})
_SLOW_START, _SLOW_INIT, _UNCLAIMED, _SETTLING = 20.0, 120.0, 5.0, 30.0
_ABSENT = re.compile(r"missing|not ?found|not exist", re.I)
_ANSWERS_WRONGLY = re.compile(r"statuscode: 4\d\d|executable file not found|no such file")


class ObservationTime(NamedTuple):
    """The time at which the cluster was observed."""

    now: float
    is_exact: bool = True
    """False for a dump, which was saved at some time after its newest timestamp."""


def newest(known: Iterable[Object]) -> float:
    """The latest timestamp of anything that has happened to these objects."""
    texts = {text for obj in known for text in _times(obj)}
    return max(map(objects.parse_time, texts), default=0.0)


def _times(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _times(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key in _PAST and isinstance(item, str):
                yield item
            elif key not in _NO_TIMES and (key != "spec" or value.get("kind") == "Lease"):
                yield from _times(item)


def is_fault(
    symptom: Symptom, obj: Object, status: Status, snapshot: Snapshot, moment: ObservationTime
) -> bool:
    if status.state is State.FAILED or symptom.code in (Code.NO_ENDPOINTS, Code.PAUSED):
        return True
    if status.state in (State.UNKNOWN, State.SUSPENDED) and symptom.pod is None:
        return False
    # An old pod with a fault blocks a StatefulSet and is never replaced, so it gets no grace.
    is_held = objects.group_kind(obj) == kinds.STATEFUL_SET and symptom.pod is not None
    if symptom.grace and not (is_held and symptom.pod not in revisions.new_pods(obj, snapshot)):
        return False
    if symptom.failures and symptom.certainty is not Certainty.AT_ONCE:
        return _keeps_failing(symptom, obj, moment)
    return not symptom.is_recovered and _usual_until(symptom, obj, snapshot, moment) <= moment.now


def may_recur(symptom: Symptom, moment: ObservationTime) -> bool:
    """Whether a container runs again, but has not yet run longer than the run that failed."""
    container = _container(symptom)
    if container is None or not symptom.failures or not container.is_running:
        return False
    if container.last_run > WITHOUT_PROGRESS:
        return False
    # Timestamps drop their fraction, so a run that ended at once may show as a second long.
    outlast = 1.5 * container.last_run if container.last_run > 1 else 0.0
    margin = 10.0 if symptom.failures >= 3 and moment.is_exact else 0.0
    return moment.now - container.started < outlast + margin


def has_been_ready(pod: Object) -> bool:
    started = objects.parse_time(dig(pod, "status", "startTime"))
    return pods.is_ready(pod) or 0 < started < pods.readiness_changed(pod) - 2


def _container(symptom: Symptom) -> ContainerStatus | None:
    found = pods.containers(symptom.pod) if symptom.pod else []
    return next((item for item in found if item.name == symptom.log_of), None)


def _keeps_failing(symptom: Symptom, obj: Object, moment: ObservationTime) -> bool:
    if objects.group_kind(obj) == kinds.JOB:
        failures = max(symptom.failures, dig(obj, "status", "failed", default=0))
        return failures >= 3 and not dig(obj, "status", "succeeded")
    container = _container(symptom)
    if container is None:
        return symptom.failures >= 2 and not symptom.is_recovered
    if container.waiting.get("reason") == "CrashLoopBackOff":
        return True
    return symptom.failures >= 2 and (symptom.is_down or may_recur(symptom, moment))


def _usual_until(
    symptom: Symptom, obj: Object, snapshot: Snapshot, moment: ObservationTime
) -> float:
    """The time until which a healthy rollout may show the same symptom."""
    code, pod = symptom.code, symptom.pod
    if code is Code.READINESS_FAILING and pod and symptom.log_of:
        return _starting_until(symptom, pod, obj, snapshot)
    if code is Code.TIMEOUT:
        return symptom.usual_until + _SLOW_INIT
    if code is Code.UNSCHEDULABLE and pod and snapshot.events(pod, "TriggeredScaleUp", "Nominated"):
        return objects.created(pod) + WITHOUT_PROGRESS
    if code is Code.NO_LOAD_BALANCER and symptom.usual_until:
        is_taken_up = dig(obj, "metadata", "finalizers") or snapshot.children(obj, kinds.EVENT)
        return _after(newest([obj]), WITHOUT_PROGRESS if is_taken_up else _UNCLAIMED, moment)
    if code is Code.CONDITION_NOT_MET:
        return _converging_until(symptom, obj, moment)
    if code is Code.VOLUME_UNAVAILABLE:
        is_refused = any(map(_ABSENT.search, symptom.evidence))
        return symptom.usual_until if moment.is_exact and not is_refused else 0.0
    return symptom.usual_until


def _converging_until(symptom: Symptom, obj: Object, moment: ObservationTime) -> float:
    """`_usual_until` for a condition. It depends on whether the controller reports a failure.

    A failure counts at once. A plain False gets a short wait, and work in progress a long one.
    """
    said = " ".join(symptom.evidence)
    tones = {vocabulary.tone(word) for line in symptom.evidence for word in vocabulary.words(line)}
    is_busy = Tone.BUSY in tones or "=Unknown" in said
    if Tone.BROKEN in tones or (_ABSENT.search(said) and not is_busy):
        return 0.0
    is_refusal = "False" in said and not is_busy
    return _after(newest([obj]), _SETTLING if is_refusal else WITHOUT_PROGRESS, moment)


def _after(since: float, seconds: float, moment: ObservationTime) -> float:
    """The end of a wait. A dump has no exact time, so there a short wait counts as over."""
    if not moment.is_exact and seconds <= _SETTLING:
        return 0.0
    return since + seconds if since else float("inf")


def _starting_until(symptom: Symptom, pod: Object, obj: Object, snapshot: Snapshot) -> float:
    """`_usual_until` for a failing probe. The workload's ready pods show how slow a start is."""
    container = _container(symptom)
    if container is None or _ANSWERS_WRONGLY.search(" ".join(symptom.output)):
        return symptom.usual_until
    if pods.readiness_changed(pod) > container.started + 1:
        return 0.0  # this run of it was ready
    starts = [
        pods.readiness_changed(other) - max(item.started for item in pods.containers(other))
        for other in revisions.pods(obj, snapshot)
        if pods.is_ready(other)
    ]
    took = min(min(starts, default=0.0), WITHOUT_PROGRESS / 2)
    return max(symptom.usual_until + _SLOW_START, container.started + 2 * took)
