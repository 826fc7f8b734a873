"""Finds the objects of a release that were edited by hand since its last good deploy."""

from rollsure.changes import content, drift, history, kept, object_plan, ownership
from rollsure.changes.drift import HandEdits
from rollsure.changes.record import Summary
from rollsure.cluster.protocol import ApiError
from rollsure.core import kinds, objects, workloads
from rollsure.core.manifest import Manifest
from rollsure.core.objects import Object, Ref
from rollsure.operations import reading, resolve
from rollsure.operations.concurrency import each
from rollsure.operations.release.session import Session


def _ended(deploy: Summary) -> float:
    return deploy.ended or deploy.started + (deploy.seconds or 0.0)


async def to_undo(session: Session, target: Summary) -> HandEdits:
    """Returns the hand edits that a rollback to that deploy undoes, beyond its manifests."""
    body = session.records.body(target)
    refs = [ref for ref in map(Ref.of, body.manifests) if ref.group_kind in kinds.SERVING]
    live = await reading.read(session.context, refs)
    idle = (ref.namespace for ref, obj in live.items() if not workloads.replicas(obj))
    autoscalers, _ = await reading.autoscalers(session.context, idle)
    stopped = drift.scaled_to_zero(body, live, autoscalers)
    return HandEdits(_ended(history.last_good(session.records.past) or target), stopped)


async def find(session: Session) -> list[Ref]:
    """Returns the edited objects. It finds none unless the latest run was a good deploy."""
    context, past = session.context, session.records.past
    if past[-1].verdict != "ready":
        return []
    latest = session.records.body(past[-1])
    if not (manifests := [Manifest(obj) for obj in drift.editable(latest)]):
        return []
    resolved = await resolve.resolve(context, manifests, skip_unserved=True)
    live = await reading.read(context, resolved.served_refs)
    good = [body for _, body in session.records.readable(s for s in past if s.verdict == "ready")]
    stopped = (await to_undo(session, past[-1])).scaled_to_zero

    async def is_edited(manifest: Manifest) -> bool:
        ref = Ref.of(manifest.object)
        if ref not in live or ref in stopped:
            return True
        if not session.release.holds(live[ref]) or kept.reason(live[ref], deleting=False):
            return False
        restored = await _if_applied(session, manifest.object, live[ref])
        return not restored or drift.is_edited(live[ref], restored, _ended(past[-1]), good)

    answers = await each(resolved.manifests, is_edited)
    return [Ref.of(m.object) for m, yes in zip(resolved.manifests, answers, strict=True) if yes]


async def _if_applied(session: Session, manifest: Object, live: Object) -> Object | None:
    """Returns the manifest's dry run, or None if the manifest clashes with the live object."""
    body = ownership.marked_for(
        history.for_rollback(manifest, live), live, session.release, adopt=False
    )
    body = object_plan.carry_over(body, live, ())
    if objects.group_kind(live) in kinds.SERVING:
        body = object_plan.with_live_replicas(body, live)
    if objects.group_kind(live) == kinds.SECRET:
        body = content.with_value(body, ("data",), content.data(body) | content.data(live) or None)
    try:
        return await session.context.cluster.apply(body, force=True, dry_run=True)
    except ApiError as error:
        if error.status >= 500 or error.status == 429:
            raise
        # A policy that now refuses the manifest says nothing of the live object.
        is_clash = error.status == 422 and "denied" not in error.summary
        return None if is_clash else live
