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
from rollsure.operations import events, lock, pruning, reading, removal, resolve
from rollsure.operations.held import Held, hold
from rollsure.operations.options import DeployOptions
from rollsure.operations.policy import RolloutPolicy
from rollsure.operations.records import Records
from rollsure.operations.release.deletions import Deletions
from rollsure.operations.release.identify import identify
from rollsure.operations.removal import Guard
from rollsure.operations.report import FailedError, Report
from rollsure.operations.run import Run
from rollsure.operations.tracker import Tracker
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
    run = Run(cluster, policy, emit)
    run.is_dry = dry_run
    return await run.conclude(_delete(run, manifests, consent, insists, options or DeployOptions()))


async def _delete(
    run: Run, manifests: Sequence[Manifest], consent: Consent, insists: bool, options: DeployOptions
) -> None:
    resolved = await resolve.resolve(
        run, manifests, required_namespace=options.required_namespace, skip_unserved=True
    )
    wanted = [item.object for item in resolved.manifests]
    live = await reading.read(run, resolved.served_refs)
    for ref in map(Ref.of, wanted):
        run.record(
            ref, *((State.UNKNOWN, "not deleted") if ref in live else (State.READY, "absent"))
        )
    if not wanted:
        return
    release = await identify(run, wanted, live.values(), options.release)
    records = await Records.load(run, release)
    deletions = await _review(run, records, wanted, live, options)
    holding = deletion.needing_consent(deletions.decision)
    # Asked before the lock is taken, since a person may take minutes to answer.
    if insists or (holding and consent(holding)):
        deletions = deletions.insisting_on(live if insists else {item.ref for item in holding})
    doomed, run.kept = deletions.decision.deletable, deletions.decision.kept
    for ref, user in deletions.still_named().items():
        run.warn(f"{user} still names {ref}, which is deleted as you asked")
    await pruning.rehearse(run, doomed)
    for ref in deletion.leaving_claims(doomed):
        run.warn(f"the claims that {ref} made stay; delete them yourself once their data may go")
    for item in run.kept:
        run.record(item.ref, State.READY, "kept")
    if run.is_dry:
        run.removed = list(map(Ref.of, doomed))
        return
    async with AsyncExitStack() as stack:
        held: Held | None = None
        if _needs_lock(records, live):
            held = await stack.enter_async_context(hold(run, release, options.origin.actor))
        tracker = held.tracker if held else await stack.enter_async_context(Tracker(run))
        guard: Guard = held.lock.write if held else lock.unguarded
        await deletions.store_reasons(guard)
        await _in_waves(run, tracker, guard, deletions, deletion.waves(wanted, doomed))
        if held and Ref("", "Namespace", "", release.namespace) not in run.removed:
            await _forget_if_empty(held)


async def _review(
    run: Run,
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
    return await Deletions.review(run, records, requests, known)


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
    run: Run, tracker: Tracker, guard: Guard, deletions: Deletions, waves: list[list[Object]]
) -> None:
    run.phase("delete", f"deleting {words.count(sum(map(len, waves)), 'object')}")
    ends = run.cluster.now() + run.policy.delete_timeout
    for planned in waves:
        wave = await deletions.delete(guard, planned)
        run.kept = deletions.decision.kept
        for ref in set(map(Ref.of, planned)) - set(map(Ref.of, wave)):
            # It has changed or gone since it was reviewed.
            run.record(ref, State.READY, "kept" if ref in deletions.decision.refusals else "absent")
        for ref in map(Ref.of, wave):
            run.record(ref, State.PROGRESSING, "terminating", action="deleted")
        stuck = None
        try:
            await removal.await_gone(run, tracker, wave, run.policy.delete_timeout, ends=ends)
        except FailedError as error:
            stuck = error
        for ref in map(Ref.of, wave):
            if stuck and run.objects[ref].cause:
                run.record(ref, State.FAILED, "stuck terminating")
            else:
                run.record(ref, State.READY, "gone")
                run.removed.append(ref)
                run.wrote(ref, "deleted")
        # What comes next may be the very controller that has a finalizer to clear.
        if stuck:
            raise stuck


async def _forget_if_empty(held: Held) -> None:
    """The records hold copies of the release's Secrets, so they go when it has gone."""
    past, run = held.records.past, held.run
    if not past:
        return
    spared = {item.ref for item in run.kept}
    left, unlisted = await pruning.find(run, held.release, past[-1].scopes, spared)
    if left:
        run.note(
            f"the release's records stay, since it still has {words.listing(map(Ref.of, left))}"
        )
    elif unlisted:
        run.note(f"the release's records stay, since it may have more objects: {unlisted}")
    else:
        await held.records.erase(held.lock)
