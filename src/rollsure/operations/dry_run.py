"""Asks the API server what applying one manifest would do."""

from collections.abc import Collection
from dataclasses import replace

from rollsure.changes import content, fields, restore, steps
from rollsure.changes.steps import Action, Step
from rollsure.cluster.errors import ApiError
from rollsure.core import kinds, objects
from rollsure.core.errors import ForbiddenError, RollsureError
from rollsure.core.objects import Object, Ref
from rollsure.operations import refusals
from rollsure.operations.report import FailedError
from rollsure.operations.run import Run
from rollsure.readiness.status import State


class DryRun:
    def __init__(self, run: Run, *, force_conflicts: bool) -> None:
        self._run, self._cluster = run, run.cluster
        self._force_conflicts = force_conflicts
        # Conflicts are reported before validation, so they are known even of a refused step.
        self._weighed: dict[Ref, Step] = {}

    async def first(self, step: Step, arriving: Collection[Ref]) -> Step:
        """`arriving`: what the deploy may create or change. A refusal that it cures is put off."""
        try:
            return await self._try(step)
        except ApiError as error:
            step = self._weighed.get(step.ref, step)
            unsure = replace(step, action=Action.UPDATE if step.live else Action.CREATE)
            if error.is_namespace_missing and _namespace_of(step) in arriving:
                await self._try_elsewhere(step)
                return replace(unsure, is_deferred=True)
            has_new_schema = kinds.is_custom(step.ref.group_kind) and any(
                ref.group_kind == kinds.CRD and ref.name.partition(".")[2] == step.ref.group
                for ref in arriving
            )
            if has_new_schema or await self._is_caused_by_leftovers(step, error):
                return replace(unsure, is_deferred=True)
            if steps.awaits_another(error, (ref for ref in arriving if ref != step.ref)):
                return unsure
            raise self._rejected(step, error) from None
        except ForbiddenError:
            # The rights may come with the namespace.
            if step.live is None and _namespace_of(step) in arriving:
                return replace(step, action=Action.CREATE, is_deferred=True)
            raise

    async def again(self, step: Step, arriving: Collection[Ref]) -> Step:
        try:
            return await self._try(step)
        except ApiError as error:
            if steps.awaits_another(error, arriving):
                return step
            raise self._rejected(step, error) from None

    async def _try(self, step: Step) -> Step:
        body, live = step.body, step.live
        if live is not None and step.leaves_replicas:
            body = steps.with_live_replicas(body, live, step.predecessors)
        # The new strategy cannot be tried until the old one's fields are cleared.
        strategy = steps.leftover_strategy(body, live)
        for field in strategy["spec"] if strategy and live else ():
            body = content.with_value(body, ("spec", field), objects.dig(live, "spec", field))
        try:
            try:
                expected = await self._cluster.apply(body, dry_run=True)
            except ApiError as error:
                if not (found := fields.conflicts(error)):
                    raise
                step = self._take(step, found)
                if step.leaves_replicas and live is not None:
                    body = steps.with_live_replicas(body, live, step.predecessors)
                expected = await self._cluster.apply(body, force=True, dry_run=True)
        except ApiError as error:
            if live is None or not steps.is_cured_by_replacing(error, body):
                raise
            await self._try_renamed(step.body)
            return replace(step, action=Action.REPLACE, expected=None)
        if strategy:
            expected = restore.merged(expected, strategy)
        expected = steps.without_dropped_keys(expected, step)
        action = steps.action(live, expected)
        if (step.takes_fields or step.is_adopted) and action is Action.NONE:
            action = Action.UPDATE
        # Only what changes is needed again, and a large release is mostly unchanged.
        bare = content.with_value(expected, ("metadata", "managedFields"), None)
        left = fields.left_by_hand(expected)
        expected = live if action is Action.NONE and live else bare
        return replace(step, action=action, expected=expected, strays=tuple(left))

    def _take(self, step: Step, found: list[fields.Conflict]) -> Step:
        is_forced = self._force_conflicts or (
            objects.annotations(step.body).get(steps.FORCE_ANNOTATION) == "true"
        )
        division = fields.divide(found, step.predecessors, may_be_autoscaled=step.hides_autoscaler)
        if division.foreign and not is_forced:
            raise refusals.conflict(step.ref, division.foreign)
        self._weighed[step.ref] = replace(
            step,
            hotfixes=(*step.hotfixes, *fields.drift(division.hotfixes, step.live)),
            leaves_replicas=step.leaves_replicas or division.is_autoscaled,
        )
        return self._weighed[step.ref]

    async def _is_caused_by_leftovers(self, step: Step, error: ApiError) -> bool:
        """Another's field, such as a probe's old handler, may clash until it is dropped."""
        if not step.takes_fields or error.status != 422 or steps.is_immutable(error):
            return False
        try:
            await self._try_renamed(step.body)
        except ApiError as alone:
            # A copy cannot have the original's name, address or node ports.
            if any(
                c.field != "metadata.name" and "allocate" not in c.message for c in alone.causes
            ):
                raise self._rejected(step, alone) from None
        return True

    def _rejected(self, step: Step, error: ApiError) -> RollsureError:
        is_invalid = error.status == 422 and not steps.is_immutable(error)
        strays = fields.left_by_hand(step.live) if step.live and is_invalid else []
        refusal = refusals.rejected(step.manifest, error, strays)
        if isinstance(refusal, FailedError):
            self._run.record(step.ref, State.FAILED, "rejected")
            self._run.blame(step.ref, self._run.scrubbed(refusal.cause))
        return refusal

    async def _try_renamed(self, body: Object) -> None:
        name = f"{objects.name(body)[:52].rstrip('-.')}-dry-run"
        try:
            await self._cluster.apply(
                content.with_value(body, ("metadata", "name"), name), dry_run=True
            )
        except ForbiddenError:
            return
        except ApiError as error:
            # A quota may have room for it only once the old one is gone.
            if "exceeded quota" not in error.summary:
                raise

    async def _try_elsewhere(self, step: Step) -> None:
        """Its namespace is yet to be made, but most mistakes are mistakes in any namespace."""
        moved = content.with_value(step.body, ("metadata", "namespace"), "default")
        try:
            await self._cluster.create(moved, dry_run=True)
        except ForbiddenError:
            return
        except ApiError as error:
            is_own_fault = error.status == 400 or (error.status == 422 and error.causes)
            if is_own_fault and "denied" not in error.summary:
                raise self._rejected(step, error) from None


def _namespace_of(step: Step) -> Ref:
    return Ref("", "Namespace", "", step.ref.namespace)
