"""Takes a whole release back to a state that it was in, by deploying that state's manifests."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace

from rollsure.changes import content, history, hooks, kept, record, restore, steps, unfinished
from rollsure.changes.kept import Kept
from rollsure.changes.ownership import Release
from rollsure.changes.record import Body, DamagedRecordError, Summary
from rollsure.cluster.protocol import Cluster
from rollsure.core import kinds, objects, words
from rollsure.core.errors import InputError
from rollsure.core.manifest import Manifest
from rollsure.core.objects import Object, Ref, dig
from rollsure.operations import events, groundwork, reading, releases, resolve
from rollsure.operations.deploy import resume
from rollsure.operations.deploy.run import carry_out
from rollsure.operations.held import Held, hold
from rollsure.operations.lock import Lock
from rollsure.operations.options import DeployOptions, Origin
from rollsure.operations.policy import RolloutPolicy
from rollsure.operations.records import Records
from rollsure.operations.report import FailedError, Report
from rollsure.operations.resolve import Resolved
from rollsure.operations.rollback.revert import Restorer
from rollsure.operations.run import Run
from rollsure.operations.tracker import Tracker
from rollsure.readiness.status import State


async def rollback(
    cluster: Cluster,
    release: str,
    *,
    to: int | None = None,
    dry_run: bool = False,
    force_conflicts: bool = False,
    origin: Origin | None = None,
    policy: RolloutPolicy | None = None,
    emit: events.Emit | None = None,
) -> Report:
    policy = policy or RolloutPolicy()
    # What is returned to was soaked when it was deployed.
    policy = replace(
        policy, soak=0.0, strict=False, timeout=policy.rollback_timeout or policy.timeout
    )
    run = Run(cluster, policy, emit)
    run.is_dry = dry_run
    options = DeployOptions(
        release=release,
        prune=True,
        force_conflicts=force_conflicts,
        removes_hand_edits=True,
        origin=origin or Origin(),
    )
    return await run.conclude(_rollback(run, release, to, options))


async def _rollback(run: Run, name: str, to: int | None, options: DeployOptions) -> None:
    async with _open(run, Release(name, run.cluster.namespace), options.origin.actor) as held:
        past = held.records.past
        if not past:
            raise releases.no_such_release(name, run.cluster.namespace, [])
        has_drifted = to is None and await _has_drifted(held, past)
        target = history.rollback_target(past, to=to, has_drifted=has_drifted)
        try:
            if target is None or target.restores == 0:
                await _to_what_was_found(held, options)
            else:
                await _to_deploy(held, target, options)
        except FailedError as failure:
            if run.rollback == "failed":
                run.rollback_cause = failure.cause
            raise


@asynccontextmanager
async def _open(run: Run, release: Release, actor: str) -> AsyncIterator[Held]:
    if not run.is_dry:
        async with hold(run, release, actor, needs_records=True) as held:
            yield held
        return
    run.release = release.name
    async with Tracker(run) as tracker:
        records = await Records.load(run, release, is_required=True)
        yield Held(run, release, Lock(run, release, actor), records, tracker)


async def _has_drifted(held: Held, past: Sequence[Summary]) -> bool:
    """Whether someone has edited the release since: then the last deploy is the good state."""
    if past[-1].verdict != "ready":
        return False
    latest = held.records.body(past[-1])
    live = await reading.read(held.run, map(Ref.of, history.editable(latest)))
    others = _bodies(held, [item for item in past[:-1] if item.verdict == "ready"])
    edited = history.edited_by_hand(latest, past[-1].started, others, live)
    if edited:
        held.run.note(f"changed by hand since deploy {past[-1].number}: {words.listing(edited)}")
    return bool(edited)


def _bodies(held: Held, summaries: Sequence[Summary]) -> list[Body]:
    """A damaged record must not bar the way to a sound one."""
    found = []
    for summary in summaries:
        try:
            found.append(held.records.body(summary))
        except DamagedRecordError as error:
            held.run.warn(error.summary)
    return found


async def _to_apply(run: Run, recorded: Sequence[Object], name: str) -> tuple[Resolved, list[Kept]]:
    manifests = [
        Manifest(obj, name) for obj in recorded if not (hooks.is_hook(obj) and steps.runs_once(obj))
    ]
    resolved = await resolve.resolve(run, manifests, skip_unserved=True)
    live = await reading.read(run, resolved.served_refs)
    due, spared = [], []
    for manifest in resolved.manifests:
        ref = Ref.of(manifest.object)
        reason = kept.reason(live.get(ref) or manifest.object, deleting=False)
        if not reason:
            wanted = history.as_returned_to(manifest.object, live.get(ref))
            due.append(replace(manifest, object=wanted))
            count = dig(live.get(ref), *steps.REPLICAS)
            if dig(manifest.object, *steps.REPLICAS) not in (dig(wanted, *steps.REPLICAS), count):
                run.note(f"{ref} keeps its {words.count(count, 'replica')}")
        elif ref in live:
            spared.append(Kept(ref, reason))
        elif ref.group_kind != kinds.JOB:
            run.warn(f"{ref} is gone, and is not made again: {reason}")
    return replace(resolved, manifests=due), spared


async def _to_deploy(held: Held, target: Summary, options: DeployOptions) -> None:
    run = held.run
    past, chosen = held.records.past, held.records.body(target)
    later = _bodies(held, [item for item in past if item.number > target.number])
    recorded = chosen.manifests
    if outside := history.unnamed(chosen, later):
        good = [item for item in past if item.number < target.number and item.verdict == "ready"]
        recorded = [*recorded, *history.as_manifests(outside, _bodies(held, good))]
    resolved, spared = await _to_apply(run, recorded, f"deploy {target.number}")
    added = {change.ref for body in later for change in body.changes if not change.before}
    for obj in (obj for body in later for obj in body.manifests if obj not in recorded):
        if kept.setting(obj) == "barrier":
            run.warn(f"{Ref.of(obj)} is a barrier, and what it did since is not undone")
    cause = f"rollback to deploy {target.number}" + (
        f" ({target.change_cause})" * bool(target.change_cause)
    )
    options = replace(options, origin=Origin(options.origin.actor, target.commit, cause, True))
    work = await groundwork.lay(held, resolved, options, only=added - set(map(Ref.of, recorded)))
    summary = replace(work.summary, action="rollback", restores=target.number, digest=target.digest)
    work = replace(work, summary=summary, manifests=recorded, spared=[*spared, *work.spared])
    run.note(f"going back to deploy {target.number} of {objects.format_time(target.started)}")
    run.kept = list(work.spared)
    if run.is_dry:
        for step in work.schedule.steps:
            run.record(step.ref, State.UNKNOWN, action=step.action)
        run.restored, run.removed = [s.ref for s in work.writes], list(map(Ref.of, work.doomed))
        return
    run.rollback = "failed" if work.writes else "none"
    await carry_out(held, work, may_retreat=False)
    run.restored = [step.ref for step in work.writes]


async def _to_what_was_found(held: Held, options: DeployOptions) -> None:
    """No earlier deploy was good, so go back to what was live before rollsure's first."""
    run, past = held.run, held.records.past
    bodies = [held.records.body(item) for item in past] if past[0].number == 1 else []
    recorded = [change for body in bodies for change in body.changes]
    left = unfinished.find(recorded, await resume.read_served(held, recorded), held.release)
    plan = restore.plan([_resuming(change) for change in left.changes])
    if not plan.configuration and not plan.rest:
        raise InputError(
            f"the release {held.release.name} has no earlier good state on record",
            fix="Deploy the version that you want from its files, or use `rollsure delete`.",
        )
    run.note("going back to what was live before the first deploy")
    run.kept = list(plan.kept)
    if run.is_dry:
        run.restored = [change.ref for change in (*plan.configuration, *plan.rest)]
        run.removed = [change.ref for change in (*plan.created, *plan.created_configuration)]
        return
    summary = Summary(
        number=held.records.next_number,
        started=run.cluster.now(),
        digest=record.digest([]),
        action="rollback",
        actor=options.origin.actor,
        change_cause="rollback to before the first deploy",
        restores=0,
        scopes=past[-1].scopes,
    )
    await held.records.begin(held.lock, summary, Body([], [], {}))
    run.rollback = "failed"
    workloads = await _live_workloads(run, bodies)
    await Restorer(run, held.tracker, held.lock.write).restore(plan, workloads)
    run.rollback = "done"


def _resuming(change: restore.Change) -> restore.Change:
    if change.before is None or not dig(change.after, "spec", "paused"):
        return change
    return replace(change, before=content.with_value(change.before, ("spec", "paused"), None))


async def _live_workloads(run: Run, bodies: Sequence[Body]) -> list[Object]:
    refs = {Ref.of(obj) for body in bodies for obj in body.manifests}
    live = await reading.read(run, sorted(ref for ref in refs if ref.group_kind in kinds.SERVING))
    return list(live.values())
