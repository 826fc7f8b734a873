"""Makes what a chart's hooks do to the release's other objects a part of the run's changes.

A rollback then undoes that too.
"""

from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress

from rollsure.changes.helm import hook_edits
from rollsure.changes.helm.hooks import Hook
from rollsure.changes.rollback import Change
from rollsure.core import field_paths, objects, words
from rollsure.core.objects import Object, Ref
from rollsure.operations import reading
from rollsure.operations.gate import termination
from rollsure.operations.release.session import Session
from rollsure.operations.results import FailedError

Edited = dict[Ref, Object | None]
"""Each object that the hooks changed, as it is now, or None if they deleted it."""


@asynccontextmanager
async def noting(
    session: Session, due: Iterable[Hook], refs: Iterable[Ref], changes: dict[Ref, Change]
) -> AsyncIterator[Edited]:
    """Is put around those hooks. Even if they fail, it adds their edits to `changes`."""
    edited: Edited = {}
    # Only a hook that runs a pod can change another object.
    runs_pods = any(hook.is_run for hook in due)
    earlier = await reading.read_if_served(session.context, set(refs)) if runs_pods else {}
    try:
        yield edited
    except FailedError:
        with suppress(FailedError):
            await _note(session, earlier, changes, edited)
        raise
    await _note(session, earlier, changes, edited)


async def _note(
    session: Session, earlier: Mapping[Ref, Object], changes: dict[Ref, Change], edited: Edited
) -> None:
    context = session.context
    present = {ref: obj for ref, obj in earlier.items() if not objects.is_terminating(obj)}
    live = await reading.read(context, present)
    for ref, old in present.items():
        now, known, at = live.get(ref), changes.get(ref), context.cluster.now()
        if now is None or objects.is_terminating(now):
            context.warn(f"{ref} was deleted while the hooks ran")
            edited[ref] = None
            if hook_edits.may_be_made_again(old):
                changes[ref] = hook_edits.as_deletion(known, old, at)
        elif paths := hook_edits.edited_paths(old, now):
            names = words.listing(map(field_paths.text, paths))
            context.warn(f"{ref} was changed while the hooks ran: {names}")
            edited[ref], changes[ref] = now, hook_edits.as_change(known, old, now, paths, at)
    going = [obj for obj in live.values() if objects.is_terminating(obj)]
    await termination.await_gone(context, session.tracker, going, context.policy.prune_timeout)
