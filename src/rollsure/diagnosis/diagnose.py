"""From an object down to its pods and their containers: what is wrong, most to blame first."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from rollsure.cluster import queries
from rollsure.cluster.protocol import Query
from rollsure.cluster.snapshot import Snapshot
from rollsure.core import kinds, objects, pods, workloads
from rollsure.core.objects import Object, Ref, dig
from rollsure.diagnosis import (
    admission,
    conditions,
    configuration,
    containers,
    finalizers,
    images,
    scheduling,
    volumes,
)
from rollsure.diagnosis.symptom import Certainty, Symptom, said
from rollsure.readiness import built_in, revisions, rollouts
from rollsure.readiness.status import State, Status

# One fault is usually in every pod, so a few are enough to read up on.
_SAMPLE = 3
_SETTLES_IN = 3
_AFTER_A_RUN = ("RunContainerError", "PostStartHookError")


def symptoms(obj: Object, status: Status, snapshot: Snapshot, now: float) -> list[Symptom]:
    """Fifty pods with one fault are one symptom. A ready workload may have some, too."""
    found = list(_of_object(obj, status, snapshot, now))
    if workloads.template(obj):
        found = _of_workload(obj, status, snapshot, now, found)
    return sorted(found, key=lambda symptom: symptom.rank)


def of_pod(pod: Object, snapshot: Snapshot, now: float) -> list[Symptom]:
    whole = (
        scheduling.evicted_or_rejected(pod)
        or scheduling.unscheduled(pod, snapshot)
        or configuration.diagnose(pod, snapshot)
        or volumes.unmounted(pod, snapshot)
        or containers.no_sandbox(pod, snapshot)
        or containers.closed_gates(pod)
    )
    found = [whole]
    for container in [] if dig(pod, "status", "reason") else pods.containers(pod):
        image = images.diagnose(container, snapshot)
        crash = containers.crashed(container, snapshot, now)
        is_explained = image or (crash and container.waiting.get("reason") in _AFTER_A_RUN)
        if not is_explained and not configuration.is_about_config(str(container.waiting)):
            found.append(containers.refused(container, snapshot))
        found += [image, crash, containers.unready(container, snapshot)]
    return [replace(symptom, pod=pod) for symptom in found if symptom]


def pod_activity(obj: Object, snapshot: Snapshot) -> tuple[str, ...]:
    """Where nothing is wrong, what the pods that are not done yet were last seen doing."""
    lines = []
    for pod in revisions.new_pods(obj, snapshot) if workloads.template(obj) else ():
        if pods.is_finished(pod) or (pods.is_ready(pod) and obj["kind"] != "Job"):
            continue
        node = dig(pod, "spec", "nodeName")
        if not node:
            doing = f"not yet placed by {dig(pod, 'spec', 'schedulerName')}"
        elif not dig(pod, "status", "containerStatuses"):
            doing = f"its node {node} has not reported on it"
        else:
            latest = said(snapshot.events(pod, "Scheduled", "Pulling", "Pulled", "Started"), most=1)
            doing = ": ".join((dig(pod, "status", "phase", default="Pending"), *latest))
        lines.append(f"pod {objects.name(pod)}: {doing}")
    return tuple(lines[:_SAMPLE])


def needs(obj: Object, snapshot: Snapshot, now: float, *, since: float) -> set[Ref | Query]:
    """What the rules would like read. Events from before `since` are not in the watches."""
    found: set[Ref | Query] = set()
    subjects, pending = [obj], [obj] if objects.group_kind(obj) == kinds.CLAIM else []
    if workloads.template(obj):
        found.update(admission.needs(obj, snapshot))
        subjects += filter(None, [revisions.newest(obj, snapshot)])
        unready = [pod for pod in revisions.new_pods(obj, snapshot) if not pods.is_ready(pod)]
        for pod in [pod for pod in unready if not pods.is_finished(pod)][:_SAMPLE]:
            subjects.append(pod)
            found.update(configuration.needs(pod, snapshot, now))
            if any("Image" in item.waiting.get("reason", "") for item in pods.containers(pod)):
                found.update(images.pull_secrets(pod))
            if objects.condition(pod, "PodScheduled").get("status") == "False":
                found.update(volumes.claims_of(pod))
                pending += filter(None, map(snapshot.get, volumes.claims_of(pod)))
    found.update(filter(None, map(built_in.storage_class, pending)))
    older = [item for item in (*subjects, *pending) if objects.created(item) < since - 1]
    is_stalled = now - since > _SETTLES_IN
    told = [item for item in older if _is_told_by_events(item, snapshot, is_stalled=is_stalled)]
    found.update(map(queries.for_events_of, told))
    return found


def _is_told_by_events(obj: Object, snapshot: Snapshot, *, is_stalled: bool) -> bool:
    """Listing events is slow in a busy namespace, so it is done only where nothing else tells."""
    kind = objects.group_kind(obj)
    if kind in (kinds.STATEFUL_SET, kinds.DAEMON_SET, kinds.JOB):
        return admission.lacks_pods(obj, snapshot) and is_stalled
    return kind in (kinds.POD, kinds.CLAIM) or objects.is_true(obj, "ReplicaFailure")


def _of_workload(
    obj: Object, status: Status, snapshot: Snapshot, now: float, own: list[Symptom]
) -> list[Symptom]:
    kind = objects.group_kind(obj)
    if status.state is State.READY and (kind == kinds.JOB or pods.is_finished(obj)):
        return []
    new = revisions.new_pods(obj, snapshot)
    found = _merge([symptom for pod in new for symptom in of_pod(pod, snapshot, now)])
    if kind == kinds.JOB or pods.is_finished(obj):
        found = conditions.with_job_limits(obj, status, found)
    if status.state is State.READY:
        return [replace(symptom, is_recovered=True) for symptom in found]
    if kind in kinds.SERVING:
        desired = rollouts.counts(obj).desired
        found = [scheduling.with_repeated_rejections(symptom, desired, now) for symptom in found]
    found += filter(None, [admission.diagnose(obj, snapshot, now)])
    if not found and kind != kinds.JOB:
        found = _merge(list(_of_old_pods(obj, new, snapshot, now)))
    return [*found, *own]


def _merge(found: list[Symptom]) -> list[Symptom]:
    groups = defaultdict(list)
    for symptom in found:
        groups[symptom.code, symptom.certainty, symptom.log_of].append(symptom)
    merged = []
    for group in groups.values():
        worst = max(group, key=lambda s: (s.failures, not s.is_recovered, s.at or 0, len(s.output)))
        # An evicted pod is replaced, not restarted, so its failures add up across pods.
        is_eviction = dig(worst.pod, "status", "reason") == "Evicted"
        merged.append(
            replace(
                worst,
                pods=len({objects.uid(symptom.pod or {}) for symptom in group}),
                failures=len(group) if is_eviction and worst.failures else worst.failures,
            )
        )
    return merged


def _of_old_pods(
    obj: Object, new: list[Object], snapshot: Snapshot, now: float
) -> Iterator[Symptom]:
    """Old pods can hold a rollout up, but their faults are not this revision's."""
    is_deployment = objects.group_kind(obj) == kinds.DEPLOYMENT
    if is_deployment and dig(obj, "spec", "strategy", "type") != "Recreate":
        return
    current = {objects.uid(pod) for pod in new}
    for pod in revisions.pods(obj, snapshot):
        if objects.is_terminating(pod):
            yield finalizers.diagnose(pod, snapshot, now)
        elif not is_deployment and objects.uid(pod) not in current and not pods.is_ready(pod):
            for symptom in of_pod(pod, snapshot, now):
                summary = f"in {objects.name(pod)}, of an earlier revision, {symptom.summary}"
                yield replace(
                    symptom,
                    certainty=Certainty.AT_DEADLINE,
                    summary=summary,
                    hope="this revision replaces it",
                )


def _of_object(obj: Object, status: Status, snapshot: Snapshot, now: float) -> Iterator[Symptom]:
    kind = objects.group_kind(obj)
    if status.state is State.READY or (status.state is State.FAILED and conditions.has_ended(obj)):
        return
    if objects.is_terminating(obj):
        yield finalizers.diagnose(obj, snapshot, now)
    elif kind == kinds.DEPLOYMENT and status.state is State.SUSPENDED:
        yield conditions.paused(obj)
    elif kind == kinds.CLAIM:
        yield volumes.pending_claim(obj, snapshot)
    elif kind in (kinds.SERVICE, kinds.INGRESS) and not status.evidence:
        yield conditions.no_address(obj, snapshot)
    elif status.evidence or status.state is not State.PROGRESSING or kinds.is_custom(kind):
        yield conditions.unmet(obj, status)
