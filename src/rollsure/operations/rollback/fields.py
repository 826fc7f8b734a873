"""Patches the fields that a run changed back to their earlier values, one object at a time."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from rollsure.changes import claims, content, fields, rollback
from rollsure.changes.kept import Kept
from rollsure.changes.rollback import Change
from rollsure.cluster.protocol import ApiError
from rollsure.core import kinds, objects, words
from rollsure.core.causes import Cause, Code
from rollsure.core.errors import ForbiddenError, RollsureError, SupersededError
from rollsure.core.objects import Object, Ref
from rollsure.operations import writes
from rollsure.operations.concurrency import each
from rollsure.operations.context import Context
from rollsure.operations.gate.tracker import Tracker
from rollsure.operations.results import FailedError
from rollsure.operations.writes import Guard


class FieldReverter:
    def __init__(
        self,
        context: Context,
        tracker: Tracker,
        guard: Guard,
        on_error: Callable[[RollsureError], None],
    ) -> None:
        self._context, self._tracker, self._guard = context, tracker, guard
        self._on_error = on_error
        self._retaining: list[Change] = []
        self.live: dict[Ref, Object] = {}
        """Each object as it was last read or written."""
        self.restored: dict[Ref, None] = {}
        self.kept: list[Kept] = []

    async def revert(self, change: Change) -> None:
        try:
            await self._revert(await self._retain_claims(change))
        except (ApiError, ForbiddenError) as error:
            summary = f"{change.ref} could not be put back"
            fix = "Put it back by hand, or deploy the last good version from its files."
            cause = Cause(Code.REJECTED, str(change.ref), summary, (error.summary,), fix)
            self._on_error(FailedError(cause, change.ref))

    async def restore_retention_policies(self) -> None:
        await each(self._retaining, self._restore_retention_policy)

    async def _retain_claims(self, change: Change) -> Change:
        """Undoing a scale-up must keep the claims, so the policy is Retain until the pods go."""
        live = self.live.get(change.ref)
        if not (live and change.before and rollback.scales_claims_away(change, live)):
            return change
        patch = claims.retaining({"metadata": {"uid": objects.uid(change.after)}})
        write = partial(self._context.cluster.patch, change.ref, patch)
        self.live[change.ref] = await self._guard(write)
        self._retaining.append(change)
        self._context.warn(
            f"{change.ref} is scaled down again, and keeps the claims of the other pods"
        )
        return replace(change, before=claims.retaining(change.before))

    async def _restore_retention_policy(self, change: Change) -> None:
        assert change.before is not None
        context, live = self._context, self.live[change.ref]

        async def are_pods_gone() -> bool:
            return not claims.surplus_pods(live, self._tracker.snapshot.children(live, kinds.POD))

        ends = context.cluster.now() + context.policy.delete_timeout
        if await self._tracker.wait_until(are_pods_gone, ends):
            await self.revert(replace(change, after=claims.retaining(change.before)))
        else:
            context.warn(f"{change.ref} keeps whenScaled: Retain, as its pods have not gone")

    async def _revert(self, change: Change) -> None:
        if not await self._retrying(change.ref, partial(self._revert_values, change)):
            self._context.warn(f"{change.ref} was deleted by someone else, and is not put back")
        elif change.before and fields.entries(change.before):
            await self._revert_managers(change.before)

    async def _revert_values(self, change: Change, live: Object) -> bool:
        """Returns False if the object is gone, or is another one of the same name."""
        context, ref, before = self._context, change.ref, change.before
        assert before is not None
        if objects.uid(live) != objects.uid(change.after):
            return False
        if rollback.is_superseded(change, live):
            raise SupersededError("someone changed its pod template", subject=str(ref))
        patch, left = rollback.reverting_patch(before, change.after, live)
        patch, refusal = rollback.allowed_part(patch, change, live)
        if patch:
            await self._patch(live, patch)
        if refusal:
            self.kept.append(Kept(ref, refusal.reason))
        if left:
            context.warn(f"{ref}: {words.listing(left)} is left as it is now, not put back")
        is_undone = content.of(before) != content.of(change.after) and (patch or not refusal)
        if is_undone and ref not in self.restored:
            self.restored[ref] = None
            context.wrote(ref, "restored")
        return True

    async def _revert_managers(self, before: Object) -> None:
        async def write(live: Object) -> bool:
            await self._patch(live, {"metadata": {"managedFields": fields.as_before(before, live)}})
            return True

        try:
            await self._retrying(Ref.of(before), write)
        except ApiError as error:
            # The next deploy copes without this, so endless conflicts are no failure.
            if error.status != 409:
                raise

    async def _retrying(self, ref: Ref, write: Callable[[Object], Awaitable[bool]]) -> bool:
        def remember(fresh: Object | None) -> Object:
            self.live[ref] = fresh or self.live[ref]
            return self.live[ref]

        live = self.live.get(ref)
        return bool(live and await writes.retry_on_conflict(self._context, live, write, remember))

    async def _patch(self, live: Object, patch: Object) -> None:
        ref = Ref.of(live)
        request = partial(self._context.cluster.patch, ref, writes.at_version_of(live, patch))
        self.live[ref] = await self._guard(request)
