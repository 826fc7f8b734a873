"""Causes in which a pod waits for a missing ConfigMap, Secret or key."""

import re

from rollsure.cluster.snapshot import Snapshot, event_time
from rollsure.core import objects, pods, references, words, workloads
from rollsure.core.causes import Code
from rollsure.core.objects import Object, Ref
from rollsure.core.references import Reference
from rollsure.diagnosis.symptom import Certainty, Signs, Symptom

_ABSENT = re.compile(r'(secret|configmap)s? "[^"]+" not found|find key|non-existent \w+ key', re.I)
# A pod that was scheduled a moment ago is probably just starting, so nothing is read for it.
_SUSPECT_AFTER = 4


def is_about_config(message: str) -> bool:
    return bool(_ABSENT.search(message))


def _needs(pod: Object, snapshot: Snapshot, now: float) -> list[Ref]:
    """The ConfigMaps and Secrets to read before the pod is judged."""
    is_slow = _is_held_up(pod) and now - objects.created(pod) > _SUSPECT_AFTER
    if not is_slow and not _complaints(pod, snapshot):
        return []
    return [item.ref(objects.namespace(pod)) for item in _required(pod)]


def _waits_for_config(pod: Object, snapshot: Snapshot, now: float) -> Symptom | None:
    if not _is_held_up(pod):
        return None
    namespace, required = objects.namespace(pod), _required(pod)
    complaints = _complaints(pod, snapshot)
    evidence = tuple(text for text, _ in complaints[-1:])
    for item in required:
        ref = item.ref(namespace)
        if snapshot.knows(ref) and not item.is_met_by(snapshot.get(ref)):
            return _missing(item, snapshot.get(ref), namespace, evidence)
    unread = [item for item in required if not snapshot.knows(item.ref(namespace))]
    if not evidence or not any(item.name in evidence[0] for item in unread):
        return None
    # The object cannot be read, so the kubelet's message is believed.
    return Symptom(
        Code.MISSING_CONFIG,
        Certainty.UNCHANGED,
        "the pod waits for configuration that does not exist",
        evidence,
        "Create what the message names, or correct the pod's reference to it.",
        at=complaints[-1][1],
    )


def _missing(
    item: Reference, found: Object | None, namespace: str, evidence: tuple[str, ...]
) -> Symptom:
    if found is None:
        summary = f"{item.kind} {item.name} does not exist in namespace {namespace}"
        fix = f"Create the {item.kind}, add it to the release, or correct the name."
    else:
        keys = sorted({*(found.get("data") or ()), *(found.get("binaryData") or ())})
        summary = f"{item.kind} {item.name} has no key {item.key}"
        evidence = (*evidence, f"its keys: {words.listing(keys, most=12) or 'none'}")
        fix = "Add the key, or correct the pod's reference to it."
    return Symptom(Code.MISSING_CONFIG, Certainty.UNCHANGED, summary, evidence, fix)


def _required(pod: Object) -> list[Reference]:
    """The references of the containers that start next. An init container may create the rest."""
    spec = pod.get("spec") or {}
    if spec.get("initContainers") and not objects.is_true(pod, "Initialized"):
        spec = {**spec, "containers": []}
    # The kubelet does not set up a volume that no container mounts.
    mounted = {
        mount.get("name")
        for container in workloads.containers(pod.get("spec") or {})
        for mount in container.get("volumeMounts") or ()
    }
    volumes = [volume for volume in spec.get("volumes") or () if volume.get("name") in mounted]
    found = references.of({**spec, "volumes": volumes})
    return [item for item in found if item.kind in ("ConfigMap", "Secret") and not item.optional]


def _is_held_up(pod: Object) -> bool:
    reasons = {item.waiting.get("reason") for item in pods.containers(pod)}
    is_creating = not reasons.isdisjoint(("ContainerCreating", "PodInitializing"))
    return "CreateContainerConfigError" in reasons or (is_creating and not pods.has_run(pod))


def _complaints(pod: Object, snapshot: Snapshot) -> list[tuple[str, float | None]]:
    found: list[tuple[str, float | None]] = []
    if not objects.is_true(pod, "PodReadyToStartContainers") and not pods.has_run(pod):
        mounts = snapshot.events(pod, "FailedMount")
        found += [(event.get("message") or "", event_time(event)) for event in mounts]
    found += [(item.waiting.get("message") or "", None) for item in pods.containers(pod)]
    return [(text, at) for text, at in found if is_about_config(text)]


SIGNS = Signs(of_pod=[_waits_for_config], pod_needs=[_needs])
