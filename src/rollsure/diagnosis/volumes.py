"""Causes in which a claim is not bound, or a volume cannot be mounted."""

from dataclasses import replace

from rollsure.cluster.snapshot import Snapshot
from rollsure.core import kinds, objects, pods, references
from rollsure.core.causes import Code
from rollsure.core.objects import Object, Ref, dig
from rollsure.diagnosis import configuration
from rollsure.diagnosis.symptom import Certainty, Signs, Symptom, last_messages
from rollsure.readiness import built_in
from rollsure.readiness.status import Status

_REASONS = ("ProvisioningFailed", "FailedBinding", "ExternalProvisioning", "VolumeMismatch")
# Provisioning takes a while when all is well.
_USUAL = 10


def claims_of(pod: Object) -> list[Ref]:
    found = references.of(pod.get("spec") or {})
    return [i.ref(objects.namespace(pod)) for i in found if i.kind == "PersistentVolumeClaim"]


def _needs(pod: Object, snapshot: Snapshot, now: float) -> list[Ref]:
    is_unscheduled = objects.condition(pod, "PodScheduled").get("status") == "False"
    return claims_of(pod) if is_unscheduled else []


def _unready_claim(obj: Object, status: Status, snapshot: Snapshot, now: float) -> Symptom | None:
    return _pending_claim(obj, snapshot) if objects.group_kind(obj) == kinds.CLAIM else None


def _pending_claim(claim: Object, snapshot: Snapshot) -> Symptom:
    name, class_ref = objects.name(claim), built_in.storage_class(claim)
    evidence = last_messages(snapshot.events(claim, *_REASONS))
    is_lost = dig(claim, "status", "phase") == "Lost"
    usual_until = 0.0
    if is_lost:
        summary = f"claim {name} has lost its volume"
        fix = "Restore the PersistentVolume that it was bound to."
    elif class_ref and _is_absent(class_ref, evidence, snapshot):
        summary = f"claim {name} asks for the storage class {class_ref.name}, which does not exist"
        fix = "Use a class from `kubectl get storageclass`. A claim's class cannot be changed: "
        fix += "delete the unbound claim first."
    else:
        wanted = f"of the storage class {class_ref.name}" if class_ref else "and no storage class"
        summary = f"claim {name} has no volume {wanted}"
        fix = "Check the class's provisioner, or create a PersistentVolume that matches the claim."
        usual_until = objects.created(claim) + _USUAL
    certainty = Certainty.AT_ONCE if is_lost else Certainty.AT_DEADLINE
    return Symptom(
        Code.VOLUME_UNAVAILABLE, certainty, summary, evidence, fix, usual_until=usual_until
    )


def _is_absent(storage_class: Ref, evidence: tuple[str, ...], snapshot: Snapshot) -> bool:
    if snapshot.knows(storage_class):
        return snapshot.get(storage_class) is None
    return any(f'"{storage_class.name}" not found' in text for text in evidence[:1])


def unbound(pod: Object, message: str, snapshot: Snapshot) -> Symptom:
    for ref in claims_of(pod):
        claim = snapshot.get(ref)
        if claim is None and f'persistentvolumeclaim "{ref.name}" not found' in message:
            summary = f"claim {ref.name} does not exist in namespace {ref.namespace}"
            fix = "Create the claim, add it to the release, or correct the name."
            return Symptom(Code.VOLUME_UNAVAILABLE, Certainty.AT_DEADLINE, summary, (message,), fix)
        if claim and dig(claim, "status", "phase") != "Bound":
            found = _pending_claim(claim, snapshot)
            return replace(found, evidence=(*found.evidence, message))
    return Symptom(
        Code.VOLUME_UNAVAILABLE,
        Certainty.AT_DEADLINE,
        "the pod cannot be placed until its volumes are available",
        (message,),
        "Check that each claim exists and is bound, in a zone where the pod may run.",
        usual_until=objects.created(pod) + _USUAL,
    )


def _unmounted(pod: Object, snapshot: Snapshot, now: float) -> Symptom | None:
    if objects.is_true(pod, "PodReadyToStartContainers") or pods.has_run(pod):
        return None
    events = snapshot.events(pod, "FailedMount", "FailedAttachVolume", "FailedMapVolume")
    evidence = last_messages(
        e for e in events if not configuration.is_about_config(e.get("message", ""))
    )
    if not evidence:
        return None
    return Symptom(
        Code.VOLUME_UNAVAILABLE,
        Certainty.AT_DEADLINE,
        "a volume cannot be mounted",
        evidence,
        "Use the Recreate strategy: the old pod holds the volume on another node."
        if any("Multi-Attach" in text for text in evidence)
        else "Correct what the message names, or check the volume's driver.",
        usual_until=objects.created(pod) + _USUAL / 2,
    )


SIGNS = Signs(of_object=[_unready_claim], of_pod=[_unmounted], pod_needs=[_needs])
