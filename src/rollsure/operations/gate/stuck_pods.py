"""Removes the pods that keep a rollout, or a rollback, from taking effect."""

from collections.abc import Collection, Mapping
from functools import partial

from rollsure.changes import destruction, restarts, stuck_pods
from rollsure.changes.destruction import Deletable
from rollsure.cluster.protocol import ApiError
from rollsure.core import kinds, objects, pods
from rollsure.core.causes import Code
from rollsure.core.errors import ForbiddenError
from rollsure.core.objects import Object, Ref
from rollsure.diagnosis import diagnose
from rollsure.diagnosis.target import ObjectResult, Outcome
from rollsure.operations.context import Context
from rollsure.operations.gate import termination
from rollsure.operations.gate.termination import Guard
from rollsure.operations.gate.tracker import Tracker
from rollsure.readiness import revisions, rollouts
from rollsure.readiness.status import State

_GRACE = 15
_PATIENCE = 120.0


class StuckPodRemover:
    """The gate's `assist`."""

    def __init__(
        self,
        context: Context,
        tracker: Tracker,
        guard: Guard,
        members: Collection[Ref],
        *,
        tainted: Collection[str] = (),
        floors: Mapping[Ref, int] | None = None,
        is_rollback: bool = False,
    ) -> None:
        """`members`: the workloads whose pods this run may remove.

        `tainted`: the UIDs of pods that started with configuration since taken back.

        `floors`: how many pods were available, for the workloads that were not whole to begin with.
        """
        self._context, self._tracker, self._guard = context, tracker, guard
        self._tainted, self._floors = set(tainted), floors or {}
        self._members, self._is_rollback = members, is_rollback
        self._removed: set[str] = set()
        self._disturbed: set[Ref] = set()
        self._held_since: dict[Ref, float] = {}
        self._is_allowed = True

    def still_tainted(self, workload: Object) -> list[Object]:
        present = revisions.new_pods(workload, self._tracker.snapshot)
        return [pod for pod in present if objects.uid(pod) in self._tainted - self._removed]

    async def __call__(self, obj: Object, judgement: ObjectResult) -> bool:
        if objects.group_kind(obj) not in kinds.SERVING or not self._is_allowed:
            return False
        try:
            if judgement.status.state is not State.READY and await self._free(obj):
                return True
            return bool(self._tainted) and await self._evict(obj, judgement)
        except ForbiddenError as error:
            self._is_allowed = False
            self._context.warn(f"{Ref.of(obj)} needs a pod removed by hand: {error.summary}")
            return False

    async def _free(self, obj: Object) -> bool:
        reported = self._context.objects.get(Ref.of(obj))
        is_blamed = self._is_rollback and bool(reported and reported.cause)
        snapshot, has_fault = self._tracker.snapshot, partial(self._has_fault, is_blamed=is_blamed)
        pod = stuck_pods.pod_in_the_way(obj, snapshot, has_fault)
        if pod is None and is_blamed:
            pod = stuck_pods.pod_below_partition(obj, snapshot, has_fault)
        if pod is None or objects.uid(pod) in self._removed:
            return False
        if not (allowed := destruction.replaceable([pod], Ref.of(obj), self._members)):
            return False
        ref, uid = Ref.of(pod), objects.uid(pod)
        self._context.note(f"{Ref.of(obj)} is held by {ref}, a broken pod of a superseded revision")
        self._removed.add(uid)
        await termination.delete(self._context, self._guard, allowed)
        self._context.wrote(ref, "deleted")
        return True

    def _has_fault(self, pod: Object, *, is_blamed: bool) -> bool:
        now = self._context.cluster.now()
        found = diagnose.of_pod(pod, self._tracker.snapshot, now)
        # The failed gate has diagnosed the very revision that the pod belongs to.
        if is_blamed and (found or not pods.has_run(pod)):
            return True
        # A database that is still starting, or recovering, is not to be cut short.
        return any(
            not symptom.is_recovered
            and symptom.code is not Code.TIMEOUT
            and symptom.usual_until + _GRACE * (symptom.code is Code.READINESS_FAILING) <= now
            for symptom in found
        )

    async def _evict(self, obj: Object, judgement: ObjectResult) -> bool:
        ref = Ref.of(obj)
        present = revisions.new_pods(obj, self._tracker.snapshot)
        left = [pod for pod in present if objects.uid(pod) in self._tainted]
        if judgement.outcome is Outcome.FAILED and judgement.clock:
            return False
        # Until the watch shows the last eviction, the workload only looks whole.
        if any(objects.uid(pod) in self._removed for pod in left):
            return True
        desired = rollouts.counts(obj).desired
        # By its pods, since its status may not yet show one that was just removed.
        has_pods = sum(map(pods.is_ready, present)) >= min(desired, self._floors.get(ref, desired))
        is_whole = has_pods and (judgement.status.state is State.READY or ref in self._floors)
        now = self._context.cluster.now()
        if judgement.outcome is Outcome.FAILED:
            self._held_since.setdefault(ref, now)
        due = restarts.next_to_evict(left, is_available=is_whole)
        for pod in destruction.replaceable(due, ref, self._members):
            if await self._evict_one(pod):
                self._disturbed.add(ref)
                self._held_since.pop(ref, None)
            else:
                self._held_since.setdefault(ref, now)
        patience = self._context.policy.rollback_timeout or _PATIENCE
        if now - self._held_since.get(ref, now) > patience:
            return False
        # Once its status shows the gap, the gate waits for the replacement by itself.
        is_passing = judgement.outcome is Outcome.PASSED
        return bool(left) or (ref in self._disturbed and not has_pods and is_passing)

    async def _evict_one(self, pod: Deletable) -> bool:
        ref, uid = Ref.of(pod), objects.uid(pod)
        try:
            is_evicted = await termination.evict(self._context, self._guard, pod)
        except ApiError:
            is_evicted = False
        # A budget protects what serves, and counts an unready pod as lost already.
        if not is_evicted and not pods.is_ready(pod):
            await termination.delete(self._context, self._guard, [pod])
            is_evicted = True
        if is_evicted:
            self._removed.add(uid)
            self._context.wrote(ref, "evicted")
        else:
            self._context.warn(f"a disruption budget holds {ref}, which has the bad configuration")
        return is_evicted
