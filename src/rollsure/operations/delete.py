"""Deletes what manifests name, in reverse order, and awaits each wave."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack

from rollsure.changes import deletion, history, ownership
from rollsure.changes.destruction import Delete, Evidence, Purpose
from rollsure.changes.kept import Kept
from rollsure.cluster.protocol import Cluster
from rollsure.core import objects, words, workloads
from rollsure.core.errors import InputError
from rollsure.core.manifest import Manifest
from rollsure.core.objects import Object, Ref
from rollsure.operations import events, reading, resolve
from rollsure.operations.context import Context
from rollsure.operations.deploy import prune
from rollsure.operations.gate import termination
from rollsure.operations.gate.termination import Guard
from rollsure.operations.gate.tracker import Tracker
from rollsure.operations.options import DeployOptions
from rollsure.operations.policy import RolloutPolicy
from rollsure.operations.release import lock
from rollsure.operations.release.deletions import Deletions
from rollsure.operations.release.identify import identify
from rollsure.operations.release.records import Records
from rollsure.operations.release.session import Session, open_session
from rollsure.operations.report import FailedError, Report
from rollsure.readiness.status import State

Consent = Callable[[Sequence[Kept]], bool]
"""Is shown what may hold data. True deletes it, False keeps it; it may also raise InputError."""


def refuse(holding: Sequence[Kept]) -> bool:
    raise InputError(
        f"{words.listing(item.ref for item in holding)} may hold data; nothing was deleted",
        fix="Add --delete-data to delete it too, or --keep-data to delete only the rest.",
        evidence=(f"{item.ref}: {item.reason}" for item in holding[:10]),
        subject=str(holding[0].ref),
    )


async def delete(
    cluster: Cluster,
    manifests: Sequence[Manifest],
    *,
    consent: Consent = refuse,
    insists: bool = False,
    dry_run: bool = False,
    options: DeployOptions | None = None,
    policy: RolloutPolicy | None = None,
    emit: events.Emit | None = None,
) -> Report:
    """`insists` also deletes what other objects still name, as --delete-data does."""
    context = Context(cluster, policy, emit)
    context.is_dry = dry_run
    return await context.conclude(
        _delete(context, manifests, consent, insists, options or DeployOptions())
    )


async def _delete(
    context: Context,
    manifests: Sequence[Manifest],
    consent: Consent,
    insists: bool,
    options: DeployOptions,
) -> None:
    resolved = await resolve.resolve(
        context, manifests, required_namespace=options.required_namespace, skip_unserved=True
    )
    wanted = [item.object for item in resolved.manifests]
    live = await reading.read(context, resolved.served_refs)
    for ref in map(Ref.of, wanted):
        context.record(
            ref, *((State.UNKNOWN, "not deleted") if ref in live else (State.READY, "absent"))
        )
    if not wanted:
        return
    release = await identify(context, wanted, live.values(), options.release)
    records = await Records.load(context, release)
    deletions = await _review(context, records, wanted, live, options)
    holding = deletion.needing_consent(deletions.decision)
    # Asked before the lock is taken, since a person may take minutes to answer.
    if insists or (holding and consent(holding)):
        deletions = deletions.insisting_on(live if insists else {item.ref for item in holding})
    doomed, context.kept = deletions.decision.deletable, deletions.decision.kept
    for ref, user in deletions.still_named().items():
        context.warn(f"{user} still names {ref}, which is deleted as you asked")
    await prune.rehearse(context, doomed)
    for ref in deletion.leaving_claims(doomed):
        context.warn(
            f"the claims that {ref} made stay; delete them yourself once their data may go"
        )
    for item in context.kept:
        context.record(item.ref, State.READY, "kept")
    if context.is_dry:
        context.removed = list(map(Ref.of, doomed))
        return
    async with AsyncExitStack() as stack:
        session: Session | None = None
        if _needs_lock(records, live):
            session = await stack.enter_async_context(
                open_session(context, release, options.origin.actor)
            )
        tracker = session.tracker if session else await stack.enter_async_context(Tracker(context))
        guard: Guard = session.lock.write if session else lock.unguarded
        await deletions.store_reasons(guard)
        await _in_waves(context, tracker, guard, deletions, deletion.waves(wanted, doomed))
        if session and Ref("", "Namespace", "", release.namespace) not in context.removed:
            await _forget_if_empty(session)


async def _review(
    context: Context,
    records: Records,
    wanted: Sequence[Object],
    live: Mapping[Ref, Object],
    options: DeployOptions,
) -> Deletions:
    release = records.release
    claims = {ref: c for ref, obj in live.items() if (c := deletion.claim(obj, release))}
    shared = deletion.shared(wanted, live, release, history.shared(records.past))
    if not options.adopt and (refused := {r: c for r, c in claims.items() if r not in shared}):
        raise ownership.refuse(refused)
    # Someone who names no workload means these very objects, not an application and its parts.
    ignores_users = not any(map(workloads.is_lasting, wanted))
    requests = [Delete(obj, Purpose.DELETE, ignores_users) for obj in live.values()]
    known = Evidence(
        members=live.keys() if options.adopt else live.keys() - claims.keys(),
        recorded={Ref.of(obj): [obj] for obj in wanted},
    )
    return await Deletions.review(context, records, requests, known)


def _needs_lock(records: Records, live: Mapping[Ref, Object]) -> bool:
    release = records.release
    home = live.get(Ref("", "Namespace", "", release.namespace))
    # No lock can be made there any more, and the records go with the namespace.
    if home is not None and objects.is_terminating(home):
        return False
    if any(release.holds(obj) and ref.namespace == release.namespace for ref, obj in live.items()):
        return True
    # A delete that was held up by a finalizer may have left only the records.
    return bool(records.past)


async def _in_waves(
    context: Context,
    tracker: Tracker,
    guard: Guard,
    deletions: Deletions,
    waves: list[list[Object]],
) -> None:
    context.phase("delete", f"deleting {words.count(sum(map(len, waves)), 'object')}")
    ends = context.cluster.now() + context.policy.delete_timeout
    for planned in waves:
        wave = await deletions.delete(guard, planned)
        context.kept = deletions.decision.kept
        for ref in set(map(Ref.of, planned)) - set(map(Ref.of, wave)):
            # It has changed or gone since it was reviewed.
            context.record(
                ref, State.READY, "kept" if ref in deletions.decision.refusals else "absent"
            )
        for ref in map(Ref.of, wave):
            context.record(ref, State.PROGRESSING, "terminating", action="deleted")
        stuck = None
        try:
            await termination.await_gone(
                context, tracker, wave, context.policy.delete_timeout, ends=ends
            )
        except FailedError as error:
            stuck = error
        for ref in map(Ref.of, wave):
            if stuck and context.objects[ref].cause:
                context.record(ref, State.FAILED, "stuck terminating")
            else:
                context.record(ref, State.READY, "gone")
                context.removed.append(ref)
                context.wrote(ref, "deleted")
        # What comes next may be the very controller that has a finalizer to clear.
        if stuck:
            raise stuck


async def _forget_if_empty(session: Session) -> None:
    """The records hold copies of the release's Secrets, so they go when it has gone."""
    past, context = session.records.past, session.context
    if not past:
        return
    spared = {item.ref for item in context.kept}
    left, unlisted = await prune.find(context, session.release, past[-1].scopes, spared)
    if left:
        context.note(
            f"the release's records stay, since it still has {words.listing(map(Ref.of, left))}"
        )
    elif unlisted:
        context.note(f"the release's records stay, since it may have more objects: {unlisted}")
    else:
        await session.records.erase(session.lock)
