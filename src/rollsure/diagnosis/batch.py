"""Jobs and bare pods, which are meant to end."""

from dataclasses import replace

from rollsure.core import kinds, objects, pods
from rollsure.core.causes import Code
from rollsure.core.objects import Object, dig
from rollsure.diagnosis.symptom import Certainty, Symptom
from rollsure.readiness.status import State, Status


def diagnose(obj: Object, status: Status, found: list[Symptom]) -> list[Symptom]:
    """A Job's own limits decide how many failures it may have."""
    if status.state is not State.FAILED or not has_ended(obj):
        return [
            replace(symptom, certainty=Certainty.AT_DEADLINE)
            if symptom.certainty is Certainty.THIRD_FAILURE and symptom.failures
            else symptom
            for symptom in found
        ]
    last = min(found, key=lambda symptom: symptom.rank, default=None)
    # The deadline itself kills the pods that are running, so only more failures are crashes.
    running = dig(obj, "spec", "parallelism", default=1)
    has_crashed = dig(obj, "status", "failed", default=0) > running or (last and last.failures > 1)
    failed = Symptom(
        Code.JOB_FAILED,
        Certainty.AT_ONCE,
        f"the {obj['kind']} {status.message}",
        status.evidence,
        "Raise activeDeadlineSeconds, or find why it is slow."
        if "DeadlineExceeded" in status.message and not has_crashed
        else "Its log should say why. The next deploy runs it again.",
    )
    if last is None:
        return [failed]
    how = () if last.code is Code.CRASH_LOOP else (last.summary,)
    evidence = (*status.evidence, *how, *last.evidence)
    return [
        replace(failed, evidence=evidence, output=last.output, pod=last.pod, log_of=last.log_of)
    ]


def has_ended(obj: Object) -> bool:
    if objects.group_kind(obj) == kinds.JOB:
        return objects.is_true(obj, "Failed") or objects.is_true(obj, "FailureTarget")
    return objects.group_kind(obj) == kinds.POD and pods.is_finished(obj)
