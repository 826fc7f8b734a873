"""Removes the pods that keep a rollout, or a rollback, from taking effect."""

from collections.abc import Collection

from rollsure.changes import restarts, stuck
from rollsure.cluster.errors import ApiError
from rollsure.core import kinds, objects, pods
from rollsure.core.causes import Code
from rollsure.core.errors import ForbiddenError
from rollsure.core.objects import Object, Ref
from rollsure.diagnosis import diagnose
from rollsure.diagnosis.target import Judgement, Outcome
from rollsure.operations.removal import Guard
from rollsure.operations.run import Run
from rollsure.operations.tracker import Tracker
from rollsure.readiness import revisions
from rollsure.readiness.status import State

_GRACE = 15


class Unblocker:
    """The gate's `assist`."""

    def __init__(
        self,
        run: Run,
        tracker: Tracker,
        guard: Guard,
        *,
        tainted: Collection[str] = (),
        is_rollback: bool = False,
    ) -> None:
        """`tainted`: the UIDs of pods that started with configuration since taken back."""
        self._run, self._tracker, self._guard = run, tracker, guard
        self._tainted = set(tainted)
        self._is_rollback = is_rollback
        self._removed: set[str] = set()
        self._disturbed: set[Ref] = set()
        self._is_allowed = True

    async def __call__(self, obj: Object, judgement: Judgement) -> bool:
        if objects.group_kind(obj) not in kinds.SERVING or not self._is_allowed:
            return False
        try:
            if judgement.status.state is not State.READY and await self._free(obj):
                return True
            return bool(self._tainted) and await self._evict(obj, judgement)
        except ForbiddenError as error:
            self._is_allowed = False
            self._run.warn(f"{Ref.of(obj)} needs a pod removed by hand: {error.summary}")
            return False

    async def _free(self, obj: Object) -> bool:
        pod = stuck.pod_in_the_way(obj, self._tracker.snapshot, self._has_fault)
        if pod is None or objects.uid(pod) in self._removed:
            return False
        ref, uid = Ref.of(pod), objects.uid(pod)
        self._run.note(f"{Ref.of(obj)} is held by {ref}, a broken pod of a superseded revision")
        self._removed.add(uid)
        await self._guard(lambda: self._run.cluster.delete(ref, uid=uid))
        self._run.wrote(ref, "deleted")
        return True

    def _has_fault(self, pod: Object) -> bool:
        now = self._run.cluster.now()
        found = diagnose.of_pod(pod, self._tracker.snapshot, now)
        # A rollback follows a diagnosis of the very revision that the pod belongs to.
        if self._is_rollback:
            return bool(found) or not pods.has_run(pod)
        # A database that is still starting, or recovering, is not to be cut short.
        return any(
            not symptom.is_recovered
            and symptom.code is not Code.TIMEOUT
            and symptom.usual_until + _GRACE * (symptom.code is Code.READINESS_FAILING) <= now
            for symptom in found
        )

    async def _evict(self, obj: Object, judgement: Judgement) -> bool:
        ref = Ref.of(obj)
        present = revisions.new_pods(obj, self._tracker.snapshot)
        left = [pod for pod in present if objects.uid(pod) in self._tainted]
        if judgement.outcome is Outcome.FAILED and judgement.clock:
            return False
        # Until the watch shows the last eviction, the workload only looks whole.
        if any(objects.uid(pod) in self._removed for pod in left):
            return True
        is_whole = judgement.status.state is State.READY and stuck.is_whole(obj, present)
        for pod in restarts.next_to_evict(left, is_available=is_whole):
            if await self._evict_one(pod):
                self._disturbed.add(ref)
        return bool(left) or (ref in self._disturbed and not stuck.is_whole(obj, present))

    async def _evict_one(self, pod: Object) -> bool:
        ref, uid, cluster = Ref.of(pod), objects.uid(pod), self._run.cluster
        try:
            is_evicted = await self._guard(lambda: cluster.evict(ref, uid=uid))
        except ApiError:
            is_evicted = False
        # A budget protects what serves, and counts an unready pod as lost already.
        if not is_evicted and not pods.is_ready(pod):
            await self._guard(lambda: cluster.delete(ref, uid=uid))
            is_evicted = True
        if is_evicted:
            self._removed.add(uid)
            self._run.wrote(ref, "evicted")
        else:
            self._run.warn(f"a disruption budget holds {ref}, which has the bad configuration")
        return is_evicted
