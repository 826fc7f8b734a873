"""Check, lock, dry-run, record, apply, await; then prune, or roll back."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence

from rollsure.changes import kept, order
from rollsure.changes.kept import Kept
from rollsure.changes.object_plan import ObjectPlan
from rollsure.changes.ownership import Release
from rollsure.checks.finding import Finding, Severity
from rollsure.checks.run import check
from rollsure.cluster.protocol import ApiError, Cluster
from rollsure.core import kinds, objects, words
from rollsure.core.causes import Cause, Code
from rollsure.core.errors import FieldConflictError, InputError
from rollsure.core.manifest import Manifest
from rollsure.core.objects import Ref
from rollsure.operations import events, reading, refusals, resolve
from rollsure.operations.context import Context
from rollsure.operations.deploy import compare, plan, prune
from rollsure.operations.deploy.apply import Rollout
from rollsure.operations.deploy.plan import DeployPlan
from rollsure.operations.deploy.writer import Writer
from rollsure.operations.gate.tracker import Tracker
from rollsure.operations.options import DeployOptions
from rollsure.operations.policy import RolloutPolicy
from rollsure.operations.release.barriers import BarrierList
from rollsure.operations.release.identify import identify
from rollsure.operations.release.records import Records
from rollsure.operations.release.session import Session, open_session
from rollsure.operations.report import FailedError, Report
from rollsure.operations.resolve import Resolved
from rollsure.operations.rollback.automatic import roll_back
from rollsure.operations.rollback.revert import FailedRelease
from rollsure.operations.traffic import canary
from rollsure.operations.traffic.canary import Canaries
from rollsure.operations.traffic.probe import probing
from rollsure.readiness.status import State

OnFailure = Callable[[Context, Tracker, FailedError], Awaitable[None]]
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
    context = Context(cluster, policy, emit)
    return await context.conclude(
        _deploy(context, manifests, options or DeployOptions(), on_failure)
    )


async def _deploy(
    context: Context,
    manifests: Sequence[Manifest],
    options: DeployOptions,
    on_failure: OnFailure | None,
) -> None:
    if options.prune and not options.release:
        raise InputError(
            "--prune needs --release",
            fix="Name the release, so that no guess decides what is deleted.",
        )
    resolved = await resolve.resolve(
        context, manifests, required_namespace=options.required_namespace
    )
    resolve.warn_if_split(context, manifests, resolved)
    for manifest in resolved.manifests:
        context.record(Ref.of(manifest.object), State.UNKNOWN, "not applied")
    _check(context, manifests)
    release = await _identify(context, resolved, options)
    async with open_session(context, release, options.origin.actor) as session:
        try:
            work = await plan.plan_deploy(session, resolved, options)
        except FailedError as failure:
            await _tell(session, failure, on_failure)
            raise
        await carry_out(session, work, options=options, on_failure=on_failure)


async def carry_out(
    session: Session,
    work: DeployPlan,
    *,
    options: DeployOptions | None = None,
    may_roll_back: bool = True,
    on_failure: OnFailure | None = None,
) -> None:
    context, guard, past = session.context, session.lock.write, session.records.past
    due = {planned.ref for planned in work.schedule.steps}
    for ref in context.objects.keys() - due:
        del context.objects[ref]
    is_repeat = bool(past) and (past[-1].verdict, past[-1].digest) == ("ready", work.summary.digest)
    if not past or past[-1].verdict != "ready":
        namespaces = {ref.namespace for ref in due if ref.group_kind == kinds.DEPLOYMENT}
        await canary.remove_leftovers(session, namespaces)
    body = work.body()
    if work.writes or work.doomed or not is_repeat:
        await session.records.begin(session.lock, work.summary, body)
    if session.records.current is None:
        _refuse_without_record(work.writes)
    changing = f"{len(work.writes)} of {words.count(len(due), 'object')} to change"
    context.phase(
        "apply", f"release {session.release.name} in {session.release.namespace}: {changing}"
    )

    writer = Writer(context, session.tracker, guard, work.inherited)
    barriers = BarrierList(session, work.summary.barriers or (), body.changes)
    rollout = Rollout(context, session.tracker, guard, writer, work.schedule, barriers.before_write)
    try:
        await _roll_out(session, work, rollout, options or DeployOptions())
    except FailedError as failure:
        await _tell(session, failure, on_failure)
        if not may_roll_back:
            raise
        changes = list(writer.changes.values())
        release = FailedRelease(
            session.records,
            workloads=[
                planned.live
                for planned in work.schedule.steps
                if planned.live and not planned.is_shared
            ],
            manifests=work.manifests,
            barrier=await barriers.ruling_out(changes, failure.ref),
        )
        await roll_back(context, session.tracker, guard, failure, changes, release)
        raise
    await rollout.apply_postponed()
    context.kept = list(work.spared)
    if context.rollback == "failed":
        context.rollback = "done"
    if work.doomed:
        # Proven now: a run killed while pruning must not be rolled back by the next.
        await session.finish("ready")
    await prune.delete(session, work.pruning)


def _refuse_without_record(writes: Sequence[ObjectPlan]) -> None:
    if planned := next((planned for planned in writes if planned.needs_record), None):
        raise FieldConflictError(
            f"someone else wrote a value of {planned.ref} that this deploy would replace, "
            "and no record could be stored to keep a copy",
            fix="Let rollsure store its record, or replace the value with --force-conflicts.",
            subject=str(planned.ref),
        )


async def _tell(session: Session, failure: FailedError, on_failure: OnFailure | None) -> None:
    session.context.failure = failure.cause
    if on_failure:
        await on_failure(session.context, session.tracker, failure)


async def _roll_out(
    session: Session, work: DeployPlan, rollout: Rollout, options: DeployOptions
) -> None:
    subjects = [planned.live or planned.body for planned in work.schedule.steps]
    async with probing(
        session.context, session.tracker, options.probe, subjects, rollout.gate
    ) as prober:
        size = options.canary
        trial = Canaries(session, rollout.gate, size, prober).prove if size else None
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


def _check(context: Context, manifests: Sequence[Manifest]) -> None:
    settings = context.policy.check_settings
    context.findings = tuple(
        check(manifests, namespace=context.cluster.namespace, settings=settings)
    )
    grave = [found for found in context.findings if found.severity is not Severity.NOTE]
    if not grave:
        return
    context.emit(events.Checked(context.elapsed, tuple(grave)))
    counts = Counter(found.rule for found in grave)
    firsts: dict[str, Finding] = {found.rule: found for found in reversed(grave)}
    lines = []
    for rule, count in counts.items():
        others = words.and_more(count - 1)
        lines.append(f"{rule}: {firsts[rule].object}{others}: {firsts[rule].message}")
    for line in lines:
        context.warn(line, quietly=True)
    if context.policy.strict:
        first = grave[0]
        summary = f"the checks found {words.count(len(grave), 'pitfall')}, and --strict is on"
        fix = "Run `rollsure check` for each one's fix, or silence a rule with --ignore-check."
        subject, evidence = str(first.object), tuple(lines)
        raise FailedError(
            Cause("CheckFailed", subject, summary, evidence, fix, file=first.file, line=first.line)
        )


async def _identify(context: Context, resolved: Resolved, options: DeployOptions) -> Release:
    """Names the release, and makes its namespace if the manifests hold it: the lock lives there."""
    wanted = [item.object for item in resolved.manifests]
    # A circle is bad input, and should not wait for the lock.
    order.waves(wanted, is_install=True)
    live = await reading.read(context, resolved.served_refs)
    release = await identify(context, wanted, live.values(), options.release)
    home = Ref("", "Namespace", "", release.namespace)
    if home in live and objects.is_terminating(live[home]):
        raise InputError(
            f"the namespace {home.name} is being deleted", fix="Wait until it is gone, then deploy."
        )
    if home not in live and home in resolved.served_refs:
        steps = await compare.plan_objects(
            context, Records(context, release, []), resolved, live, options
        )
        planned = next(planned for planned in steps if planned.ref == home)
        try:
            await context.cluster.apply(planned.body)
        except ApiError as error:
            raise refusals.rejected(planned.manifest, error) from None
        context.record(home, State.READY, action=planned.action)
        context.wrote(home, planned.action)
        context.kept.append(Kept(home, kept.reason(planned.body)))
    return release
