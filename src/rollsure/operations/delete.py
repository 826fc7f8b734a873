"""Deletes what manifests name, in reverse order, and awaits each wave."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack

from rollsure.changes import deletion, ownership
from rollsure.changes.kept import Kept
from rollsure.changes.ownership import Release
from rollsure.cluster.protocol import Cluster
from rollsure.core import objects, words
from rollsure.core.errors import InputError
from rollsure.core.manifest import Manifest
from rollsure.core.objects import Object, Ref
from rollsure.operations import events, lock, pruning, reading, removal, resolve
from rollsure.operations.held import Held, hold
from rollsure.operations.options import DeployOptions
from rollsure.operations.policy import RolloutPolicy
from rollsure.operations.records import Records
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
    dry_run: bool = False,
    options: DeployOptions | None = None,
    policy: RolloutPolicy | None = None,
    emit: events.Emit | None = None,
) -> Report:
    run = Run(cluster, policy, emit)
    run.is_dry = dry_run
    return await run.conclude(_delete(run, manifests, consent, options or DeployOptions()))


async def _delete(
    run: Run, manifests: Sequence[Manifest], consent: Consent, options: DeployOptions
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
    namespace = run.cluster.namespace
    release = ownership.identify(wanted, live.values(), name=options.release, namespace=namespace)
    claims = {ref: c for ref, obj in live.items() if (c := deletion.claim(obj, release))}
    if claims and not options.adopt:
        raise ownership.refuse(claims)
    # Asked before the lock is taken, since a person may take minutes to answer.
    holding = deletion.holding_data(live.values())
    doomed, run.kept = deletion.divide(
        list(live.values()), with_data=not holding or consent(holding)
    )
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
        if await _needs_lock(run, release, live):
            held = await stack.enter_async_context(hold(run, release, options.origin.actor))
        tracker = held.tracker if held else await stack.enter_async_context(Tracker(run))
        guard: Guard = held.lock.write if held else lock.unguarded
        await _in_waves(run, tracker, guard, deletion.waves(wanted, doomed))
        if held and Ref("", "Namespace", "", release.namespace) not in run.removed:
            await _forget_if_empty(held)


async def _needs_lock(run: Run, release: Release, live: Mapping[Ref, Object]) -> bool:
    home = live.get(Ref("", "Namespace", "", release.namespace))
    # No lock can be made there any more, and the records go with the namespace.
    if home is not None and objects.is_terminating(home):
        return False
    if any(release.holds(obj) and ref.namespace == release.namespace for ref, obj in live.items()):
        return True
    # A delete that was held up by a finalizer may have left only the records.
    return bool((await Records.load(run, release)).past)


async def _in_waves(run: Run, tracker: Tracker, guard: Guard, waves: list[list[Object]]) -> None:
    run.phase("delete", f"deleting {words.count(sum(map(len, waves)), 'object')}")
    ends = run.cluster.now() + run.policy.delete_timeout
    for wave in waves:
        await removal.delete(run, guard, wave)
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
