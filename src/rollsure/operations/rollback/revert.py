"""Takes a run's changes back, and awaits the result."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from rollsure.changes import claims, content, destruction, fields, restarts, restore, stuck_pods
from rollsure.changes.destruction import Delete, Evidence, Purpose
from rollsure.changes.kept import Kept
from rollsure.changes.restore import Change, RollbackPlan
from rollsure.cluster.protocol import ApiError
from rollsure.core import kinds, objects, pods, words
from rollsure.core.causes import Cause, Code
from rollsure.core.errors import ForbiddenError, RollsureError, SupersededError
from rollsure.core.objects import Object, Ref
from rollsure.diagnosis.target import GateSettings, Target
from rollsure.operations import reading, timeouts
from rollsure.operations.concurrency import each
from rollsure.operations.context import Context
from rollsure.operations.gate import termination
from rollsure.operations.gate.gate import Gate
from rollsure.operations.gate.stuck_pods import StuckPodRemover
from rollsure.operations.gate.termination import Guard
from rollsure.operations.gate.tracker import Tracker
from rollsure.operations.release.deletions import Deletions
from rollsure.operations.release.records import Records
from rollsure.operations.report import FailedError
from rollsure.readiness import directives, revisions, rollouts
from rollsure.readiness.assess import assess, is_awaited
from rollsure.readiness.status import State

_ATTEMPTS = 12
_DRAINS_IN = 15.0


@dataclass(frozen=True, slots=True)
class FailedRelease:
    records: Records
    workloads: Sequence[Object]
    """Its objects as they were. Their pods may have read the configuration that is reverted."""
    manifests: Sequence[Object] = ()
    barrier: Ref | None = None
    """The Job that rules out an automatic rollback."""


class Restorer:
    def __init__(
        self, context: Context, tracker: Tracker, guard: Guard, release: FailedRelease | None
    ) -> None:
        self._context, self._tracker, self._guard, self._release = context, tracker, guard, release
        self._current: dict[Ref, Object] = {}
        self._errors: list[RollsureError] = []
        self._retaining: list[Change] = []

    async def restore(self, plan: RollbackPlan, *, has_served: bool = False) -> None:
        """One object's refusal does not stop the others being restored; it is raised at the end.

        New workloads go first, to make room. With `has_served`, the changes are not known to be
        bad: new workloads go once the rest is ready, and what is ready now must be ready again.
        """
        context, began = self._context, self._context.cluster.now()
        await self._read(plan)
        was_ready = {
            ref for ref, obj in self._current.items() if has_served and self._is_ready(obj)
        }
        await each(plan.configuration, self._revert)
        workloads = self._release.workloads if self._release else ()
        readers, tainted, early = await self._readers(plan, workloads)
        will_be = {
            Ref.of(obj): obj for obj in workloads if objects.group_kind(obj) in kinds.SERVING
        }
        will_be |= {change.ref: change.before for change in plan.rest if change.before}
        first = early if has_served else [*plan.created, *early]
        doomed = await self._delete(plan, first, will_be)
        await each(plan.rest, self._revert)

        # What is awaited is judged as it was before: those that changed, over those that only read.
        awaited = {Ref.of(obj): (self._tracker.snapshot.get(Ref.of(obj)), obj) for obj in readers}
        for change in plan.rest:
            if change.ref in context.restored and change.before:
                awaited[change.ref] = self._current[change.ref], change.before
        targets = [
            self._target(now, before, began, must_be_ready=ref in was_ready)
            for ref, (now, before) in awaited.items()
            if now
        ]
        await self._await(
            [item for item in targets if is_awaited(item.applied, item.directives)], tainted
        )
        await each(plan.rest, self._drain)
        await each(plan.rest, self._clear_dead_pods)
        await each(self._retaining, self._restore_retention_policy)

        if has_served and self._errors:
            raise self._errors[0]
        if has_served:
            doomed += await self._delete(plan, plan.created, {})
        timeout = context.policy.rollback_timeout or context.policy.delete_timeout
        await termination.await_gone(context, self._tracker, doomed, timeout)
        late = [change for change in plan.created_configuration if change not in early]
        await termination.await_gone(
            context, self._tracker, await self._delete(plan, late, {}), timeout
        )
        if self._errors:
            raise self._errors[0]

    async def _await(self, targets: Sequence[Target], tainted: set[str]) -> None:
        context, tracker = self._context, self._tracker
        floors = {
            target.ref: rollouts.counts(target.before).available
            for target in targets
            if target.was_unhealthy and target.before and target.ref.group_kind in kinds.SERVING
        }
        members = {target.ref for target in targets}
        unblocker = StuckPodRemover(
            context, tracker, self._guard, members, tainted=tainted, floors=floors, is_rollback=True
        )
        terms = GateSettings(rules=context.policy.kinds)
        gate = Gate(context, tracker, terms, assist=unblocker, is_recorded=False)
        await tracker.follow(target.applied for target in targets)
        for target in targets:
            gate.add(target)
        await gate.wait()
        for target in targets if tainted else ():
            current = tracker.snapshot.get(target.ref)
            if current and (left := words.listing(map(Ref.of, unblocker.still_tainted(current)))):
                summary = f"{left} started with the bad configuration, and could not be evicted"
                fix = f"Replace its pods: rollsure restart {target.ref} -n {target.ref.namespace}"
                cause = Cause(Code.TIMEOUT, str(target.ref), summary, fix=fix)
                self._errors.append(FailedError(cause, target.ref))

    async def _drain(self, change: Change) -> None:
        tracker, cluster = self._tracker, self._context.cluster
        current = tracker.snapshot.get(change.ref)
        stranded = (
            stuck_pods.stranded_revision(current, change.after, tracker.snapshot)
            if current
            else None
        )
        if stranded is None:
            return
        ref, patch = Ref.of(stranded), {"spec": {"replicas": 0}}
        try:
            await self._guard(lambda: cluster.patch(ref, patch))
        except (ApiError, ForbiddenError) as error:
            self._context.warn(f"{ref}, of the failed revision, keeps its pods: {error.summary}")
            return
        self._context.note(f"{ref}, of the failed revision, is scaled to 0")
        ends = cluster.now() + _DRAINS_IN
        while cluster.now() < ends:
            tracker.check()
            if all(map(objects.is_terminating, tracker.snapshot.children(stranded, kinds.POD))):
                return
            await tracker.wait(ends - cluster.now())

    async def _clear_dead_pods(self, change: Change) -> None:
        snapshot = self._tracker.snapshot
        current = snapshot.get(change.ref)
        dead = stuck_pods.dead_pods(current, change.after, change.at, snapshot) if current else []
        if not dead:
            return
        what = f"{change.ref}: {words.count(len(dead), 'dead pod')} of the failed revision"
        try:
            allowed = destruction.replaceable(dead, change.ref, self._current)
            await termination.delete(self._context, self._guard, allowed)
        except (ApiError, ForbiddenError) as error:
            self._context.warn(f"{what} could not be deleted: {error.summary}")
        else:
            self._context.note(f"{what} deleted")

    async def _read(self, plan: RollbackPlan) -> None:
        self._current = await reading.read(self._context, (change.ref for change in plan.changes))
        for change in plan.changes:
            if restore.is_superseded(change, self._current.get(change.ref)):
                raise SupersededError(
                    "someone changed its pod template, so nothing was rolled back",
                    subject=str(change.ref),
                    evidence=[
                        f"the deploy had failed: {c.summary}" for c in [self._context.failure] if c
                    ],
                    fix="Find out who, and whether their change should stand.",
                )

    async def _readers(
        self, plan: RollbackPlan, workloads: Iterable[Object]
    ) -> tuple[list[Object], set[str], list[Change]]:
        """Workloads with pods that started with the bad configuration, those pods, and the new
        configuration that must go before they are replaced."""
        configuration = [*plan.configuration, *plan.created_configuration]
        edited = restarts.edits((change.before, change.after) for change in configuration)
        leaving = {change.ref for change in plan.created}
        earlier = {change.ref: change.before for change in plan.rest if change.before}
        readers = {
            ref: (obj, found)
            for ref, obj in ({Ref.of(obj): obj for obj in workloads} | earlier).items()
            if ref.group_kind in kinds.SERVING and ref not in leaving
            if edited and (found := restarts.reader(obj, edited))
        }
        if not readers:
            return [], set(), []
        await self._tracker.follow(obj for obj, _ in readers.values())
        await self._tracker.refresh()
        since = min(change.at for change in configuration if change.ref in edited)
        tainted = {
            ref: restarts.started_with(self._replaceable_pods(obj), edited, since)
            for ref, (obj, _) in readers.items()
        }
        early = [
            change
            for change in plan.created_configuration
            if change.ref in edited
            and any(
                restarts.reader(obj, {change.ref: edited[change.ref]})
                for obj, _ in readers.values()
            )
        ]
        affected = [obj for ref, (obj, _) in readers.items() if tainted[ref]]
        return affected, set().union(*tainted.values()), early

    def _replaceable_pods(self, before: Object) -> list[Object]:
        """Where a rollout was stuck already, the old configuration may start no pod at all."""
        found, had = revisions.pods(before, self._tracker.snapshot), rollouts.counts(before)
        was_stuck = had.old > 0 and had.available <= had.old
        return [pod for pod in found if not (was_stuck and pods.is_ready(pod))]

    def _is_ready(self, obj: Object) -> bool:
        found = directives.read_leniently(obj)
        return assess(obj, directives=found, rules=self._context.policy.kinds).state is State.READY

    def _target(self, now: Object, before: Object, began: float, *, must_be_ready: bool) -> Target:
        return Target(
            applied=now,
            began=began,
            changed_at=self._context.cluster.now(),
            before=before,
            directives=directives.read_leniently(before),
            deadline=timeouts.after(
                began, self._context.policy.rollback_timeout, "--rollback-timeout"
            ),
            has_status=False,
            was_unhealthy=not (must_be_ready or self._is_ready(before)),
        )

    async def _revert(self, change: Change) -> None:
        try:
            await self._revert_fields(await self._retaining_claims(change))
        except (ApiError, ForbiddenError) as error:
            summary = f"{change.ref} could not be put back"
            fix = "Put it back by hand, or deploy the last good version from its files."
            cause = Cause(Code.REJECTED, str(change.ref), summary, (error.summary,), fix)
            self._errors.append(FailedError(cause, change.ref))

    async def _retaining_claims(self, change: Change) -> Change:
        """Undoing a scale-up must keep the claims, so the policy is Retain until the pods go."""
        current = self._current.get(change.ref)
        if not (current and change.before and restore.scales_claims_away(change, current)):
            return change
        patch = claims.retaining({"metadata": {"uid": objects.uid(change.after)}})
        write = partial(self._context.cluster.patch, change.ref, patch)
        self._current[change.ref] = await self._guard(write)
        self._retaining.append(change)
        self._context.warn(
            f"{change.ref} is scaled down again, and keeps the claims of the other pods"
        )
        return replace(change, before=claims.retaining(change.before))

    async def _restore_retention_policy(self, change: Change) -> None:
        assert change.before is not None
        current, tracker = self._current[change.ref], self._tracker
        ends = self._context.cluster.now() + self._context.policy.delete_timeout
        while claims.surplus_pods(current, tracker.snapshot.children(current, kinds.POD)):
            if self._context.cluster.now() >= ends:
                self._context.warn(
                    f"{change.ref} keeps whenScaled: Retain, as its pods have not gone"
                )
                return
            tracker.check()
            await tracker.wait(ends - self._context.cluster.now())
        await self._revert(replace(change, after=claims.retaining(change.before)))

    async def _revert_fields(self, change: Change) -> None:
        context, ref = self._context, change.ref
        assert change.before is not None
        for attempt in range(_ATTEMPTS):
            current = self._current.get(ref)
            if current is None or objects.uid(current) != objects.uid(change.after):
                context.warn(f"{ref} was deleted by someone else, and is not put back")
                return
            if restore.is_superseded(change, current):
                raise SupersededError("someone changed its pod template", subject=str(ref))
            patch, left = restore.reverting_patch(change.before, change.after, current)
            patch, refusal = restore.allowed_part(patch, change, current)
            if not patch or await self._patch(current, patch, is_last=attempt == _ATTEMPTS - 1):
                break
        if refusal:
            context.kept.append(Kept(ref, refusal.reason))
        if left:
            context.warn(f"{ref}: {words.listing(left)} is left as it is now, not put back")
        is_undone = content.of(change.before) != content.of(change.after) and (patch or not refusal)
        if is_undone and ref not in context.restored:
            context.restored.append(ref)
            context.wrote(ref, "restored")
        # Ownership is a courtesy: the next deploy copes without it.
        for _ in range(_ATTEMPTS if fields.entries(change.before) else 0):
            owners = {"managedFields": fields.as_before(change.before, self._current[ref])}
            if await self._patch(self._current[ref], {"metadata": owners}, is_last=False):
                break

    async def _patch(self, current: Object, patch: Object, *, is_last: bool) -> bool:
        """False where the object has moved on; it is then read again."""
        ref, cluster = Ref.of(current), self._context.cluster
        version = current["metadata"]["resourceVersion"]
        guarded = content.with_value(patch, ("metadata", "resourceVersion"), version)
        try:
            self._current[ref] = await self._guard(lambda: cluster.patch(ref, guarded))
        except ApiError as error:
            if error.status != 409 or is_last:
                raise
            self._current[ref] = await cluster.get(ref) or current
            return False
        return True

    async def _delete(
        self, plan: RollbackPlan, changes: Sequence[Change], will_be: Mapping[Ref, Object]
    ) -> list[Object]:
        """Deletes what the run created, where that is allowed, and returns it."""
        context, release = self._context, self._release
        if not changes or release is None:
            return []
        created = [change.after for change in changes]
        known = Evidence(
            members=will_be.keys() - {change.ref for change in changes},
            # The search may lack the right to list these.
            staying=[
                *plan.staying,
                *(
                    self._current[c.ref]
                    for c in plan.rest
                    if c.ref in self._current and c.ref not in will_be
                ),
            ],
            leaving=plan.leaving,
            recorded={Ref.of(obj): [obj] for obj in release.manifests},
        )
        requests = [Delete(obj, Purpose.UNDO) for obj in created]
        try:
            deletions = await Deletions.review(
                context, release.records, requests, known, will_be=will_be.values()
            )
        except ApiError as error:
            self._errors.append(error)
            return []
        deleted = await deletions.delete(self._guard, created, on_error=self._errors.append)
        for ref in map(Ref.of, deleted):
            context.removed.append(ref)
            context.wrote(ref, "deleted")
        context.kept += deletions.decision.kept
        await deletions.store_reasons(self._guard)
        return deleted
