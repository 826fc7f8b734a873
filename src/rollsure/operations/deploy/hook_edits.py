"""Makes what a chart's hooks do to the release's other objects a part of the deploy.

Its rollback then undoes the hooks' changes too.
"""

from collections.abc import Sequence

from rollsure.changes import kept
from rollsure.changes.helm import hook_edits
from rollsure.changes.object_plan import ObjectPlan
from rollsure.core import kinds, objects
from rollsure.core.objects import Ref
from rollsure.operations import reading
from rollsure.operations.deploy.writer import Writer
from rollsure.operations.gate import termination
from rollsure.operations.release.session import Session
from rollsure.readiness import revisions


async def catch_up(
    session: Session, writer: Writer, plans: Sequence[ObjectPlan]
) -> dict[Ref, ObjectPlan]:
    """Returns a new plan for each of those objects that has been changed or deleted.

    The deploy has yet to write them, so it will give them the manifest's values again.
    """
    context, found = session.context, {}
    existing = [(planned, planned.live) for planned in plans if planned.live]
    live = await reading.read(context, [Ref.of(old) for _, old in existing])
    for planned, old in existing:
        ref, now = planned.ref, live.get(planned.ref)
        if now is None or objects.is_terminating(now):
            found[ref] = hook_edits.as_creation(planned, session.release)
            # A Job, a claim or the like is not the same once it is made again.
            if not kept.reason(old, deleting=False):
                context.note(f"{ref} was deleted while the hooks ran")
                writer.note_deletion(planned)
        elif before := hook_edits.without_edits(planned, now):
            context.note(f"{ref} was changed while the hooks ran")
            writer.note(before, now, context.cluster.now())
            found[ref] = hook_edits.as_update(planned, now)
    going = [obj for obj in live.values() if objects.is_terminating(obj)]
    await termination.await_gone(context, session.tracker, going, context.policy.prune_timeout)
    return found


async def note_restarts(session: Session, writer: Writer, plans: Sequence[ObjectPlan]) -> None:
    """Notes each restart of a workload that the deploy has written already."""
    context = session.context
    rolling = {planned.ref: planned for planned in plans if planned.ref.group_kind in kinds.ROLLING}
    for ref, now in (await reading.read(context, rolling)).items():
        known = writer.changes[ref].after if ref in writer.changes else rolling[ref].live
        if known and (restarted := revisions.with_restart_of(now, known)) is not known:
            context.note(f"{ref} was restarted while the hooks ran")
            writer.note(known, restarted, context.cluster.now())
