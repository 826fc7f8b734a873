"""Carries out steps, and notes each change for a rollback."""

from collections.abc import Sequence
from dataclasses import replace

from rollsure.changes import claims, clashes, content, destruction, fields, ownership, steps
from rollsure.changes.destruction import Evidence, Update
from rollsure.changes.restore import Change
from rollsure.changes.steps import Action, Step
from rollsure.cluster.errors import ApiError
from rollsure.cluster.protocol import FIELD_MANAGER
from rollsure.core import kinds, objects
from rollsure.core.errors import SupersededError
from rollsure.core.objects import Object, Ref
from rollsure.operations import jobs, refusals, removal
from rollsure.operations.removal import Guard
from rollsure.operations.run import Run
from rollsure.operations.tracker import Tracker
from rollsure.readiness import revisions

_ATTEMPTS = 12


class Writer:
    def __init__(
        self, run: Run, tracker: Tracker, guard: Guard, inherited: Sequence[Change] = ()
    ) -> None:
        self._run, self._cluster, self._tracker, self._guard = run, run.cluster, tracker, guard
        self.changes: dict[Ref, Change] = {change.ref: change for change in inherited}

    async def take_fields(self, step: Step) -> Step:
        """Makes ours what the manifest replaces, so that the apply can remove it."""
        live = step.live
        for attempt in range(_ATTEMPTS):
            live = self._require(step, live)
            metadata = {
                "resourceVersion": live["metadata"]["resourceVersion"],
                "managedFields": clashes.taken(live, step.body, step.predecessors),
            }
            try:
                folded = await self._patch(step.ref, {"metadata": metadata})
                break
            except ApiError as error:
                if error.status != 409 or attempt == _ATTEMPTS - 1:
                    raise refusals.rejected(step.manifest, error) from None
                live = await self._cluster.get(step.ref)
        self._note(live, folded, self._cluster.now())
        return replace(step, live=folded, predecessors=frozenset(), has_clash=False)

    async def write(self, step: Step, *, is_stale: bool) -> Object:
        """Returns the object as written. `is_stale`: the run has waited since reading it."""
        try:
            live = await self._fresh(step) if is_stale or step.leaves_replicas else step.live
            if step.action is Action.REPLACE and live is not None:
                await jobs.await_idle(self._run, self._tracker, live)
                allowed = destruction.replaceable([live], Ref.of(live), {step.ref})
                await removal.delete(self._run, self._guard, allowed)
                timeout = self._run.policy.delete_timeout
                await removal.await_gone(self._run, self._tracker, [live], timeout)
            if step.action is Action.UPDATE:
                return await self._update(step, self._require(step, live))
            return await self._create(step, live)
        except ApiError as error:
            if step.action is Action.UPDATE:
                self._require(step, await self._cluster.get(step.ref))
                # A dry run cannot see that a predecessor's field will be dropped from a Job.
                if steps.is_cured_by_replacing(error, step.body):
                    return await self.write(step.with_action(Action.REPLACE), is_stale=True)
            raise refusals.rejected(step.manifest, error) from None

    async def _create(self, step: Step, replaced: Object | None) -> Object:
        began = self._cluster.now()
        created = await self._guard(lambda: self._cluster.apply(step.body))
        # An apply cannot insist on creating. What someone else got in first is not ours to delete.
        if objects.created(created) < began - 5:
            self._run.warn(f"someone else created {step.ref} just now; a rollback will leave it")
        else:
            self._note(replaced, created, began)
        return created

    async def _update(self, step: Step, live: Object) -> Object:
        began, before = self._cluster.now(), live
        if patch := steps.leftover_strategy(step.body, live):
            live = await self._patch(step.ref, patch)
            self._note(before, live, began)
            if FIELD_MANAGER in fields.predecessors(live):
                # Or the patch would own the type for good, and the next deploy would have to write.
                patched = replace(step, live=live, predecessors=frozenset({FIELD_MANAGER}))
                live = (await self.take_fields(patched)).live or live
        # These depend on values that others may write at any moment.
        is_guarded = (
            step.leaves_replicas
            or step.ref.group_kind == kinds.SECRET
            or claims.are_deleted(live, "whenScaled")
        )
        attempt = 0
        while True:
            left = self._paths_to_leave(step, live)
            body = steps.with_live_values(step.body, live, left)
            body = content.with_value(body, ("metadata", "uid"), objects.uid(live))
            if is_guarded:
                version = live["metadata"]["resourceVersion"]
                body = content.with_value(body, ("metadata", "resourceVersion"), version)
            try:
                written = await self._apply(body)
                break
            except ApiError as error:
                attempt += 1
                if error.status != 409 or not is_guarded or attempt == _ATTEMPTS:
                    raise
                live = self._require(step, await self._cluster.get(step.ref), may_be_written=True)
                self._run.redactor.learn([live])
        # What others wrote is not this run's change, so a rollback must not take it back.
        for path in (*left, *_keys_not_sent(written, body)):
            before = content.with_value(before, path, objects.dig(written, *path))
        self._note(before, written, began)
        if step.is_adopted and (patch := ownership.unmarking(written, step.body)):
            written = await self._patch(step.ref, patch)
            self._note(before, written, began)
        return written

    def _paths_to_leave(self, step: Step, live: Object) -> list[tuple[str, ...]]:
        """Includes what someone has rotated or scaled up since the deploy was planned."""
        assert step.live is not None
        paths: list[tuple[str, ...]] = [steps.REPLICAS] if step.leaves_replicas else []
        body = steps.with_live_values(step.body, live, paths)
        if not claims.scaled_away(step.live, body):
            request, evidence = (
                Update(live, body, is_rollback=True),
                Evidence(recorded={step.ref: [step.live]}),
            )
            if refusal := destruction.review([request], evidence).refusals.get(step.ref):
                self._run.warn(f"{step.ref}: {refusal.reason}")
                paths += refusal.paths
        return paths

    async def _apply(self, body: Object) -> Object:
        # Each conflict was weighed at the dry run.
        return await self._guard(lambda: self._cluster.apply(body, force=True))

    async def _patch(self, ref: Ref, patch: Object) -> Object:
        return await self._guard(lambda: self._cluster.patch(ref, patch))

    async def _fresh(self, step: Step) -> Object | None:
        live = await self._cluster.get(step.ref)
        self._run.redactor.learn([live])
        # The cluster makes this one in each new namespace.
        is_expected = (step.ref.group_kind, step.ref.name) == (kinds.SERVICE_ACCOUNT, "default")
        if step.action is Action.CREATE and live is not None and not is_expected:
            raise _superseded(step.ref, "created it")
        return live

    def _require(self, step: Step, live: Object | None, *, may_be_written: bool = False) -> Object:
        assert step.live is not None
        if live is None or objects.uid(live) != objects.uid(step.live):
            raise _superseded(step.ref, "deleted it")
        # A retry after a lost reply finds its own write.
        known = [step.live, step.result] if may_be_written else [step.live]
        is_serving = step.ref.group_kind in kinds.SERVING
        if is_serving and revisions.template(live) not in map(revisions.template, known):
            raise _superseded(step.ref, "changed its pod template")
        return live

    def _note(self, before: Object | None, after: Object, at: float) -> None:
        earlier = self.changes.get(Ref.of(after))
        change = Change(earlier.before, after, earlier.at) if earlier else Change(before, after, at)
        self.changes[change.ref] = change


def _keys_not_sent(written: Object, body: Object) -> list[tuple[str, ...]]:
    if objects.group_kind(written) != kinds.SECRET:
        return []
    return [("data", key) for key in content.data(written) if key not in content.data(body)]


def _superseded(ref: Ref, what: str) -> SupersededError:
    return SupersededError(
        f"someone {what} during this deploy",
        subject=str(ref),
        fix="Find out who, and whether their change should stand. Then run this again.",
    )
