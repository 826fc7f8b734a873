"""Takes a whole release back to a state that it was in, by deploying that state's manifests."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace

from rollsure.changes import (
    barriers,
    claims,
    content,
    history,
    hooks,
    kept,
    ownership,
    record,
    steps,
)
from rollsure.changes.hand_edits import HandEdits
from rollsure.changes.kept import Kept
from rollsure.changes.ownership import Release
from rollsure.changes.record import Summary
from rollsure.changes.steps import Action, Step
from rollsure.cluster.protocol import Cluster
from rollsure.core import kinds, objects, words
from rollsure.core.manifest import Manifest
from rollsure.core.objects import Object, Ref, dig
from rollsure.operations import events, groundwork, reading, releases, resolve
from rollsure.operations.deploy.run import carry_out
from rollsure.operations.held import Held, hold
from rollsure.operations.lock import Lock
from rollsure.operations.options import DeployOptions, Origin
from rollsure.operations.policy import RolloutPolicy
from rollsure.operations.records import Records
from rollsure.operations.report import FailedError, Report
from rollsure.operations.resolve import Resolved
from rollsure.operations.rollback import before_first, hand_edits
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
        origin=origin or Origin(),
    )
    return await run.conclude(_rollback(run, release, to, options))


async def _rollback(run: Run, name: str, to: int | None, options: DeployOptions) -> None:
    async with _open(run, Release(name, run.cluster.namespace), options.origin.actor) as held:
        past = held.records.past
        if not past:
            raise releases.no_such_release(name, run.cluster.namespace, [])
        edited = await hand_edits.find(held) if to is None else []
        target = history.rollback_target(past, to=to, has_drifted=bool(edited))
        if edited:
            run.warn(_about_edits(name, run.cluster.namespace, past, edited))
        try:
            if target is None or target.restores == 0:
                await before_first.roll_back(held, options.origin.actor)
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


def _about_edits(name: str, namespace: str, past: Sequence[Summary], edited: Sequence[Ref]) -> str:
    text = (
        f"since deploy {past[-1].number}, someone has changed {words.listing(edited)} by hand, "
        "so this rollback returns to that deploy"
    )
    further = history.rollback_target(past, to=None, has_drifted=False)
    if further is None:
        return text
    command = f"rollsure rollback --release {name} -n {namespace} --to {further.number}"
    return f"{text}. To go further back, run `{command}`"


async def _to_apply(
    held: Held, recorded: Sequence[Object], name: str, edits: HandEdits
) -> tuple[Resolved, list[Kept], list[Ref]]:
    """What to apply, what is left as it is, and those of the latter that are another release's."""
    run = held.run
    manifests = [
        Manifest(obj, name) for obj in recorded if not (hooks.is_hook(obj) and steps.runs_once(obj))
    ]
    resolved = await resolve.resolve(run, manifests, skip_unserved=True)
    live = await reading.read(run, resolved.served_refs)
    shared = list(
        ownership.may_share([item.object for item in resolved.manifests], live, held.release)
    )
    due, spared = [], []
    for manifest in resolved.manifests:
        ref = Ref.of(manifest.object)
        reason = kept.reason(live.get(ref) or manifest.object, deleting=False)
        if ref in shared:
            reason = f"it belongs to {ownership.owner_of(live[ref])}"
        if not reason:
            size = edits.scaled_to_zero.get(ref)
            wanted = history.as_returned_to(manifest.object, live.get(ref), replicas=size)
            due.append(replace(manifest, object=wanted))
            _note_size(run, manifest.object, wanted, live.get(ref))
        elif ref in live:
            spared.append(Kept(ref, reason))
        elif ref.group_kind != kinds.JOB:
            run.warn(f"{ref} is gone, and is not made again: {reason}")
    return replace(resolved, manifests=due), spared, shared


def _note_size(run: Run, recorded: Object, wanted: Object, live: Object | None) -> None:
    ref, count = Ref.of(wanted), dig(live, *steps.REPLICAS)
    if dig(wanted, *steps.REPLICAS) is None:
        if dig(recorded, *steps.REPLICAS) not in (None, count):
            run.note(f"{ref} keeps its {words.count(count, 'replica')}")
    elif live and (added := claims.scaled_away(wanted, live)):
        run.warn(
            f"{ref} gets {words.count(added, 'pod')} back with new, empty claims: "
            "the old ones were deleted when it was scaled down"
        )


async def _to_deploy(held: Held, target: Summary, options: DeployOptions) -> None:
    run, records = held.run, held.records
    chosen = records.body(target)
    since = list(records.readable(item for item in records.past if item.number > target.number))
    later, recorded = [body for _, body in since], chosen.manifests
    if outside := history.unnamed(chosen, later):
        good = (s for s in records.past if s.number < target.number and s.verdict == "ready")
        earlier = [body for _, body in records.readable(good)]
        recorded = [*recorded, *history.as_manifests(outside, earlier)]
    edits = await hand_edits.to_undo(held, target)
    as_live = [history.with_values_of_its_time(obj, since) for obj in recorded]
    resolved, spared, shared = await _to_apply(held, as_live, f"deploy {target.number}", edits)
    added = {change.ref for body in later for change in body.changes if not change.before}
    for obj in (obj for body in later for obj in body.manifests if barriers.is_marked(obj)):
        if obj not in recorded:
            run.warn(f"{Ref.of(obj)} is a barrier, and what it did since is not undone")
    cause = f"rollback to deploy {target.number}"
    if target.change_cause:
        cause += f" ({target.change_cause})"
    origin = Origin(options.origin.actor, target.commit, cause, True)
    options = replace(options, origin=origin, hand_edits=edits)
    work = await groundwork.lay(held, resolved, options, only=added - set(map(Ref.of, recorded)))
    summary = replace(
        work.summary,
        action="rollback",
        restores=target.number,
        digest=target.digest,
        shared=tuple(map(record.object_key, shared)),
    )
    work = replace(work, summary=summary, manifests=recorded, spared=[*spared, *work.spared])
    run.note(f"going back to deploy {target.number} of {objects.format_time(target.started)}")
    run.kept = list(work.spared)
    if run.is_dry:
        for step in work.schedule.steps:
            run.record(step.ref, State.UNKNOWN, action=step.action)
        run.removed = list(map(Ref.of, work.doomed))
    else:
        run.rollback = "failed" if work.writes else "none"
        await carry_out(held, work, may_roll_back=False)
    run.restored = [step.ref for step in work.writes if _restores(step)]
    run.recreated = [step.ref for step in work.writes if step.action is not Action.UPDATE]


def _restores(step: Step) -> bool:
    """False where the only values that differ are those that had to stay."""
    if step.refusal is None or step.live is None:
        return step.action is Action.UPDATE
    now, then = ({**content.of(obj), "metadata": None} for obj in (step.live, step.result))
    return now != then
