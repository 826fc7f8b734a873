"""What one look at an object hands on to the next."""

from collections.abc import Mapping
from dataclasses import replace

from rollsure.cluster.snapshot import Snapshot
from rollsure.core import kinds, objects, pods
from rollsure.core.causes import Code
from rollsure.core.objects import Object
from rollsure.diagnosis.crashes import MAY_BE_MEMORY
from rollsure.diagnosis.symptom import Symptom
from rollsure.diagnosis.target import ObjectHistory
from rollsure.readiness import revisions
from rollsure.readiness.status import Status

_PULL_ERRORS = (Code.IMAGE_NOT_FOUND, Code.IMAGE_PULL_DENIED)


def recall(symptom: Symptom, history: ObjectHistory, excuses: Mapping[Code, str]) -> Symptom:
    # An older kubelet's back-off message does not repeat the error that it backs off from.
    is_bare = symptom.code is Code.IMAGE_PULL_FAILING and symptom.evidence[0].count('"') == 2
    if is_bare and history.pull_error and symptom.evidence[0].startswith("Back-off"):
        symptom = history.pull_error
    # The runtime can miss the kernel's notice on a short run; then only the signal is left.
    earlier = history.out_of_memory
    if earlier and any(line.startswith(MAY_BE_MEMORY) for line in symptom.evidence):
        symptom = replace(symptom, code=earlier.code, summary=earlier.summary, fix=earlier.fix)
    return replace(symptom, hope=excuses[symptom.code]) if symptom.code in excuses else symptom


def remember(
    history: ObjectHistory,
    obj: Object,
    status: Status,
    found: list[Symptom],
    snapshot: Snapshot,
    now: float,
    excuses: Mapping[Code, str],
) -> ObjectHistory:
    is_new = status.message not in history.messages
    is_working = objects.group_kind(obj) in (kinds.JOB, kinds.POD) and any(
        item.is_running and item.is_meant_to_exit
        for pod in revisions.new_pods(obj, snapshot)
        for item in pods.containers(pod)
    )
    # Each pod that gets through starts a refusal's clock again.
    restarted = (Code.QUOTA_EXCEEDED, Code.PODS_REJECTED) if is_new else ()
    first_seen = {
        symptom.code: now
        if symptom.hope or symptom.code in restarted
        else history.first_seen.get(symptom.code, now)
        for symptom in found
    }
    return replace(
        history,
        progressed_at=now if is_new or is_working else history.progressed_at,
        messages=history.messages | {status.message} if is_new else history.messages,
        first_seen=first_seen,
        excused_at={**history.excused_at, **dict.fromkeys(excuses, now)},
        pull_error=next((symptom for symptom in found if symptom.code in _PULL_ERRORS), None),
        out_of_memory=next(
            (s for s in found if s.code is Code.OUT_OF_MEMORY), history.out_of_memory
        ),
    )
