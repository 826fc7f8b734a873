"""Finds out whether a canary has room, and whether it is only the old pods that take it."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from rollsure.changes import room
from rollsure.changes.canary import TemplateChange
from rollsure.cluster.protocol import ApiError, Query
from rollsure.core import objects, pods, workloads
from rollsure.core.causes import Code
from rollsure.core.errors import ForbiddenError
from rollsure.core.objects import Object, Ref, dig
from rollsure.diagnosis import deadlines, diagnose
from rollsure.diagnosis.symptom import Symptom
from rollsure.diagnosis.target import Target
from rollsure.operations import reading
from rollsure.operations.canary.access import Access
from rollsure.operations.concurrency import each
from rollsure.readiness import revisions, rollouts
from rollsure.readiness.assess import assess

_INTERVAL = 1.0
_NO_ROOM = (Code.QUOTA_EXCEEDED, Code.UNSCHEDULABLE)
# The cluster autoscaler and Karpenter give a pod these events when they add a node for it.
_NODE_IS_COMING = ("TriggeredScaleUp", "Nominated")
_MOST_NODES = 20


class Shortage(NamedTuple):
    symptom: Symptom
    placed: int
    """How many of the canary's pods did find room."""

    def __str__(self) -> str:
        return f"{self.symptom.summary} ({self.symptom.evidence[0]})"


async def await_shortages(access: Access, canaries: Mapping[Ref, Target]) -> dict[Ref, Shortage]:
    """Returns the shortage of each canary that has one. Any other fault is the gate's to judge."""
    pending = {ref: _Placement(access, target) for ref, target in canaries.items()}
    placements = dict(pending)

    async def are_settled() -> bool:
        for ref, placement in list(pending.items()):
            if await placement.is_settled():
                del pending[ref]
        return not pending

    await access.tracker.wait_until(are_settled, math.inf, interval=_INTERVAL)
    return {ref: one.shortage for ref, one in placements.items() if one.shortage}


class _Placement:
    def __init__(self, access: Access, canary: Target) -> None:
        self._tracker, self._cluster, self._canary = (
            access.tracker,
            access.context.cluster,
            canary,
        )
        self._patience = {**access.context.policy.patience, **canary.directives.patience}
        self._since = canary.began
        self.shortage: Shortage | None = None

    async def is_settled(self) -> bool:
        canary, tracker, snapshot = self._canary, self._tracker, self._tracker.snapshot
        obj, now = snapshot.get(canary.ref) or canary.applied, self._cluster.now()
        if not tracker.is_in_contact:
            return False
        needs = diagnose.needs(obj, snapshot, now, since=tracker.since)
        await tracker.look_up(needs, max_age=_INTERVAL)
        on_nodes = [p for p in revisions.active_pods(obj, snapshot) if dig(p, "spec", "nodeName")]
        # The status counts the pods for an account that may not list them.
        placed = max(len(on_nodes), rollouts.counts(obj).available)
        seen = diagnose.symptoms(obj, assess(obj, snapshot), snapshot, now)
        symptom = next((item for item in seen if item.code in _NO_ROOM), None)
        ends = canary.deadline.at if canary.deadline else canary.began + deadlines.WITHOUT_PROGRESS
        if placed >= workloads.replicas(obj) or symptom is None:
            self.shortage = None
            ends = min(ends, self._since + deadlines.UNCHANGED_FOR)
            return placed >= workloads.replicas(obj) or now >= ends
        is_coming = symptom.grace or (
            symptom.pod and snapshot.events(symptom.pod, *_NODE_IS_COMING)
        )
        if self.shortage is None or is_coming:
            self._since = now
        self.shortage = Shortage(symptom, placed)
        patience = self._patience.get(symptom.code, deadlines.UNCHANGED_FOR)
        return now >= ends or (not is_coming and now >= self._since + patience)


async def would_rollout_fit(access: Access, change: TemplateChange, shortage: Shortage) -> bool:
    """Whether the real rollout makes the room that the canary lacks."""
    live, symptom = change.live, shortage.symptom
    # The rollout first removes the unready pods of an earlier one that is stuck.
    if not (rollouts.counts(live).old or room.lets_old_pod_go_first(change.wanted, live)):
        return False
    old = [p for p in revisions.pods(live, access.tracker.snapshot) if not pods.is_finished(p)]
    replicas = workloads.replicas(change.wanted)
    if symptom.pod is None:
        # Without the right to list pods, the old template stands in for them.
        old = old or [workloads.template(live)] * workloads.replicas(live)
        return room.fits_quota_without(symptom.evidence[0], old, replicas)
    names = sorted({name for pod in old if (name := dig(pod, "spec", "nodeName"))})
    nodes = await each(names[:_MOST_NODES], lambda name: _read_node(access, name))
    known = {objects.name(node.object): node for node in nodes if node}
    return room.fits_node_without(symptom.pod, old, replicas, known)


async def _read_node(access: Access, name: str) -> room.Node | None:
    if (node := await _if_allowed(access, Ref("", "Node", "", name))) is None:
        return None
    query = Query("v1", "Pod", fields=f"spec.nodeName={name}")
    return room.Node(node, await reading.try_list(access.context, query))


async def claim_in_the_way(access: Access, change: TemplateChange) -> Ref | None:
    """Returns a claim that only one node can mount, which the rollout hands from old pod to new.

    On another node a canary would never start, and on the same node it would be a second writer.
    """
    if room.lets_old_pod_go_first(change.wanted, change.live):
        for ref in room.shared_claims(change.wanted, change.live):
            if (claim := await _if_allowed(access, ref)) and room.is_for_one_node(claim):
                return ref
    return None


async def _if_allowed(access: Access, ref: Ref) -> Object | None:
    try:
        return await access.context.cluster.get(ref)
    except (ApiError, ForbiddenError):
        return None
