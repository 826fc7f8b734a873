"""A few pods of the new template, in a Deployment of their own behind the same Service."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from rollsure.changes import content
from rollsure.changes.ownership import Release
from rollsure.changes.steps import Step
from rollsure.core import kinds, objects, workloads
from rollsure.core.errors import InputError
from rollsure.core.objects import Object, Ref, dig

LABEL = "rollsure/canary-of"


@dataclass(frozen=True, slots=True)
class Canary:
    pods: int = 1
    seconds: float = 30.0
    """How long they must stay ready."""

    def __post_init__(self) -> None:
        if self.pods < 1 or self.seconds <= 0:
            raise InputError("a canary needs at least one pod, and some time to run")


def replaces_pods(step: Step) -> bool:
    return step.rolls and step.live is not None and workloads.replicas(step.live) > 0


def rerouted(ordered: Sequence[Step]) -> set[Ref]:
    """The Services that wait for the canary, since changing them would cut off the stable pods."""
    first = next((index for index, step in enumerate(ordered) if replaces_pods(step)), 0)
    return {
        step.ref
        for step in ordered[:first]
        if step.ref.group_kind == kinds.SERVICE and step.live
        if any(
            dig(step.live, "spec", key) != dig(step.result, "spec", key)
            for key in ("selector", "ports")
        )
    }


def obstacle(step: Step) -> str:
    """Why this workload can have no canary; empty if it can."""
    if step.ref.group_kind != kinds.DEPLOYMENT:
        return "only a Deployment can have one"
    if dig(step.result, "spec", "strategy", "type") == "Recreate":
        return "its Recreate strategy says that two versions must not run at once"
    return ""


def mark(release: Release) -> str:
    """A label value for the release, whose name alone may be another namespace's too."""
    return hashlib.sha256(f"{release.namespace}/{release.name}".encode()).hexdigest()[:12]


def deployment(step: Step, release: Release, canary: Canary) -> Object:
    """The stable pods lack its label, so its selector can never take one of them."""
    assert step.live is not None
    suffix = hashlib.sha256(objects.uid(step.live).encode()).hexdigest()[:5]
    name = f"{step.ref.name[:36].rstrip('-.')}-canary-{suffix}"
    template = workloads.template(step.body)
    selector = dig(step.body, "spec", "selector", default={})
    patience = dig(step.result, "spec", "progressDeadlineSeconds", default=600)
    # It goes with the stable Deployment, if that is deleted while a killed run's canary remains.
    owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": step.ref.name}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {
            "name": name,
            "namespace": step.ref.namespace,
            "labels": {LABEL: mark(release)},
            "ownerReferences": [{**owner, "uid": objects.uid(step.live)}],
        },
        "spec": {
            "replicas": canary.pods,
            "progressDeadlineSeconds": patience,
            "selector": content.with_value(selector, ("matchLabels", "rollsure/canary"), name),
            "template": content.with_value(
                template, ("metadata", "labels", "rollsure/canary"), name
            ),
        },
    }
