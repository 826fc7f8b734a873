"""Writes one workload without overwriting what someone else has just written."""

from collections.abc import Callable
from dataclasses import dataclass

from rollsure.changes import content
from rollsure.changes.restore import Change
from rollsure.cluster.protocol import EDIT_MANAGER, ApiError
from rollsure.core import merge_patch, objects
from rollsure.core.errors import ForbiddenError, RollsureError, SupersededError
from rollsure.core.objects import Object, Ref
from rollsure.operations.context import Context
from rollsure.operations.gate.termination import Guard
from rollsure.operations.release.lock import unguarded

_ATTEMPTS = 12


@dataclass(frozen=True, slots=True)
class Write:
    live: Object
    revise: Callable[[Object], Object]
    """Gives the wanted object, or refuses. It is asked again if the object has moved on."""
    manager: str = EDIT_MANAGER
    way_back: Callable[[Object], Object] | None = None
    """Turns the object from before the write into the one that a rollback returns to."""

    @property
    def ref(self) -> Ref:
        return Ref.of(self.live)


def is_news(change: Change) -> bool:
    return change.before is None or content.of(change.before) != content.of(change.after)


async def send(
    context: Context, write: Write, guard: Guard = unguarded, *, dry_run: bool = False
) -> Change:
    cluster, live, attempt = context.cluster, write.live, 1
    while True:
        began, wanted = cluster.now(), write.revise(live)
        if not (patch := merge_patch.between(live, wanted)):
            return Change(live, live, began)
        version = live["metadata"]["resourceVersion"]
        guarded = content.with_value(patch, ("metadata", "resourceVersion"), version)
        try:
            return Change(live, await _patch(context, write, guarded, guard, dry_run), began)
        except ApiError as error:
            if error.status not in (404, 409) or attempt == _ATTEMPTS:
                raise
        fresh = await cluster.get(write.ref)
        if fresh is None or objects.uid(fresh) != objects.uid(live):
            raise superseded(write.ref, "deleted it")
        # A retry after a lost reply meets its own write.
        if fresh.get("spec") == wanted.get("spec") != live.get("spec"):
            return Change(live, fresh, began)
        live, attempt = fresh, attempt + 1


async def _patch(
    context: Context, write: Write, patch: Object, guard: Guard, dry_run: bool
) -> Object:
    return await guard(
        lambda: context.cluster.patch(write.ref, patch, manager=write.manager, dry_run=dry_run)
    )


def worded(opening: str, error: ApiError | ForbiddenError) -> RollsureError:
    """A refused write, as kubectl reports it."""
    said = next(iter(error.evidence), error.summary)
    result = RollsureError(f"{opening}: {said}", fix=error.fix)
    result.code = error.code
    return result


def superseded(ref: Ref, what: str) -> SupersededError:
    return SupersededError(
        f"someone {what} just now, so it was left alone",
        subject=str(ref),
        fix="Look at what they did, then run this again.",
    )
