"""Check, lock, dry-run, record, apply, await; then prune, or roll back."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence

from rollsure.changes import kept, order
from rollsure.changes.kept import Kept
from rollsure.changes.ownership import Release
from rollsure.changes.steps import Step
from rollsure.checks.finding import Finding, Severity
from rollsure.checks.run import check
from rollsure.cluster.errors import ApiError
from rollsure.cluster.protocol import Cluster
from rollsure.core import kinds, objects, words
from rollsure.core.causes import Cause, Code
from rollsure.core.errors import FieldConflictError, InputError
from rollsure.core.manifest import Manifest
from rollsure.core.objects import Ref
from rollsure.operations import (
    canaries,
    events,
    groundwork,
    preview,
    pruning,
    reading,
    refusals,
    resolve,
)
from rollsure.operations.canaries import Canaries
from rollsure.operations.groundwork import Groundwork
from rollsure.operations.held import Held, hold
from rollsure.operations.options import DeployOptions
from rollsure.operations.policy import RolloutPolicy
from rollsure.operations.probe.prober import probing
from rollsure.operations.records import Records
from rollsure.operations.release.barriers import BarrierList
from rollsure.operations.release.identify import identify
from rollsure.operations.report import FailedError, Report
from rollsure.operations.resolve import Resolved
from rollsure.operations.rollback.automatic import roll_back
from rollsure.operations.rollback.revert import FailedRelease
from rollsure.operations.rollout import Rollout
from rollsure.operations.run import Run
from rollsure.operations.tracker import Tracker
from rollsure.operations.writer import Writer
from rollsure.readiness.status import State

OnFailure = Callable[[Run, Tracker, FailedError], Awaitable[None]]
"""Sees the cluster as it is when the gate fails, before any rollback."""


async def deploy(
    cluster: Cluster,
    manifests: Sequence[Manifest],
    *,
    options: DeployOptions | None = None,
    policy: RolloutPolicy | None = None,
    emit: events.Emit | None = None,
    on_failure: OnFailure | None = None,
) -> Report:
    run = Run(cluster, policy, emit)
    return await run.conclude(_deploy(run, manifests, options or DeployOptions(), on_failure))


async def _deploy(
    run: Run, manifests: Sequence[Manifest], options: DeployOptions, on_failure: OnFailure | None
) -> None:
    if options.prune and not options.release:
        raise InputError(
            "--prune needs --release",
            fix="Name the release, so that no guess decides what is deleted.",
        )
    resolved = await resolve.resolve(run, manifests, required_namespace=options.required_namespace)
    resolve.warn_if_split(run, manifests, resolved)
    for manifest in resolved.manifests:
        run.record(Ref.of(manifest.object), State.UNKNOWN, "not applied")
    _check(run, manifests)
    release = await _identify(run, resolved, options)
    async with hold(run, release, options.origin.actor) as held:
        try:
            work = await groundwork.lay(held, resolved, options)
        except FailedError as failure:
            await _tell(held, failure, on_failure)
            raise
        await carry_out(held, work, options=options, on_failure=on_failure)


async def carry_out(
    held: Held,
    work: Groundwork,
    *,
    options: DeployOptions | None = None,
    may_roll_back: bool = True,
    on_failure: OnFailure | None = None,
) -> None:
    run, guard, past = held.run, held.lock.write, held.records.past
    due = {step.ref for step in work.schedule.steps}
    for ref in run.objects.keys() - due:
        del run.objects[ref]
    is_repeat = bool(past) and (past[-1].verdict, past[-1].digest) == ("ready", work.summary.digest)
    if not past or past[-1].verdict != "ready":
        namespaces = {ref.namespace for ref in due if ref.group_kind == kinds.DEPLOYMENT}
        await canaries.remove_leftovers(held, namespaces)
    body = work.body()
    if work.writes or work.doomed or not is_repeat:
        await held.records.begin(held.lock, work.summary, body)
    if held.records.current is None:
        _refuse_without_record(work.writes)
    changing = f"{len(work.writes)} of {words.count(len(due), 'object')} to change"
    run.phase("apply", f"release {held.release.name} in {held.release.namespace}: {changing}")

    writer = Writer(run, held.tracker, guard, work.inherited)
    barriers = BarrierList(held, work.summary.barriers or (), body.changes)
    rollout = Rollout(run, held.tracker, guard, writer, work.schedule, barriers.before_write)
    try:
        await _roll_out(held, work, rollout, options or DeployOptions())
    except FailedError as failure:
        await _tell(held, failure, on_failure)
        if not may_roll_back:
            raise
        changes = list(writer.changes.values())
        release = FailedRelease(
            held.records,
            workloads=[
                step.live for step in work.schedule.steps if step.live and not step.is_shared
            ],
            manifests=work.manifests,
            barrier=await barriers.ruling_out(changes, failure.ref),
        )
        await roll_back(run, held.tracker, guard, failure, changes, release)
        raise
    await rollout.apply_postponed()
    run.kept = list(work.spared)
    if run.rollback == "failed":
        run.rollback = "done"
    if work.doomed:
        # Proven now: a run killed while pruning must not be rolled back by the next.
        await held.finish("ready")
    await pruning.delete(held, work.pruning)


def _refuse_without_record(writes: Sequence[Step]) -> None:
    if step := next((step for step in writes if step.needs_record), None):
        raise FieldConflictError(
            f"someone else wrote a value of {step.ref} that this deploy would replace, "
            "and no record could be stored to keep a copy",
            fix="Let rollsure store its record, or replace the value with --force-conflicts.",
            subject=str(step.ref),
        )


async def _tell(held: Held, failure: FailedError, on_failure: OnFailure | None) -> None:
    held.run.failure = failure.cause
    if on_failure:
        await on_failure(held.run, held.tracker, failure)


async def _roll_out(held: Held, work: Groundwork, rollout: Rollout, options: DeployOptions) -> None:
    subjects = [step.live or step.body for step in work.schedule.steps]
    async with probing(held.run, held.tracker, options.probe, subjects, rollout.gate) as prober:
        size = options.canary
        trial = Canaries(held, rollout.gate, size, prober).prove if size else None
        try:
            await rollout.apply(trial)
        except InputError as error:
            # Too late for "nothing was changed".
            cause = Cause(Code.REJECTED, error.subject, error.summary, fix=error.fix)
            raise FailedError(cause) from None
        await rollout.gate.wait()
        if prober:
            await prober.finish()
            await rollout.gate.wait()


def _check(run: Run, manifests: Sequence[Manifest]) -> None:
    settings = run.policy.check_settings
    run.findings = tuple(check(manifests, namespace=run.cluster.namespace, settings=settings))
    grave = [found for found in run.findings if found.severity is not Severity.NOTE]
    if not grave:
        return
    run.emit(events.Checked(run.elapsed, tuple(grave)))
    counts = Counter(found.rule for found in grave)
    firsts: dict[str, Finding] = {found.rule: found for found in reversed(grave)}
    lines = []
    for rule, count in counts.items():
        others = words.and_more(count - 1)
        lines.append(f"{rule}: {firsts[rule].object}{others}: {firsts[rule].message}")
    for line in lines:
        run.warn(line, quietly=True)
    if run.policy.strict:
        first = grave[0]
        summary = f"the checks found {words.count(len(grave), 'pitfall')}, and --strict is on"
        fix = "Run `rollsure check` for each one's fix, or silence a rule with --ignore-check."
        subject, evidence = str(first.object), tuple(lines)
        raise FailedError(
            Cause("CheckFailed", subject, summary, evidence, fix, file=first.file, line=first.line)
        )


async def _identify(run: Run, resolved: Resolved, options: DeployOptions) -> Release:
    """Names the release, and makes its namespace if the manifests hold it: the lock lives there."""
    wanted = [item.object for item in resolved.manifests]
    # A circle is bad input, and should not wait for the lock.
    order.waves(wanted, is_install=True)
    live = await reading.read(run, resolved.served_refs)
    release = await identify(run, wanted, live.values(), options.release)
    home = Ref("", "Namespace", "", release.namespace)
    if home in live and objects.is_terminating(live[home]):
        raise InputError(
            f"the namespace {home.name} is being deleted", fix="Wait until it is gone, then deploy."
        )
    if home not in live and home in resolved.served_refs:
        steps = await preview.preview(run, Records(run, release, []), resolved, live, options)
        step = next(step for step in steps if step.ref == home)
        try:
            await run.cluster.apply(step.body)
        except ApiError as error:
            raise refusals.rejected(step.manifest, error) from None
        run.record(home, State.READY, action=step.action)
        run.wrote(home, step.action)
        run.kept.append(Kept(home, kept.reason(step.body)))
    return release
