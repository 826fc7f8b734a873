"""`rollsure helm install` and `upgrade`: Helm renders, and rollsure deploys the result."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from rollsure.changes import history as run_history
from rollsure.changes.helm import history, revision
from rollsure.changes.helm.hooks import Hooks
from rollsure.changes.helm.revision import Revision, Status
from rollsure.changes.ownership import HelmRelease
from rollsure.changes.rollback import Change
from rollsure.cluster.protocol import Cluster
from rollsure.core.errors import RollsureError
from rollsure.core.objects import Object, Ref
from rollsure.operations import events, resolve
from rollsure.operations.context import Context
from rollsure.operations.deploy import hook_edits, namespace
from rollsure.operations.deploy.plan import DeployPlan
from rollsure.operations.deploy.run import OnFailure, deploy_locked, run_checks, with_created
from rollsure.operations.deploy.run_hooks import HookRunner
from rollsure.operations.helm import session as helm_session
from rollsure.operations.helm.cluster import write_as_helm
from rollsure.operations.helm.options import HelmOptions
from rollsure.operations.helm.records import HelmRecords
from rollsure.operations.helm.render import ChartRender, Rendered
from rollsure.operations.helm.renderer import Renderer
from rollsure.operations.options import DeployOptions
from rollsure.operations.policy import RolloutPolicy
from rollsure.operations.release.session import Session
from rollsure.operations.report import Report
from rollsure.operations.resolve import Resolved
from rollsure.operations.results import Applied, RunResult, attempt
from rollsure.operations.rollback import automatic


async def upgrade(
    cluster: Cluster,
    name: str,
    chart: Renderer,
    *,
    helm: HelmOptions,
    options: DeployOptions,
    policy: RolloutPolicy | None = None,
    emit: events.Emit | None = None,
    on_failure: OnFailure | None = None,
) -> Report:
    context, release = Context(cluster, policy, emit), HelmRelease(name, cluster.namespace)
    write_as_helm(context)
    options = replace(options, release=name, prune=True, required_namespace=None)
    return await context.conclude(_upgrade(context, release, chart, helm, options, on_failure))


async def _upgrade(
    context: Context,
    release: HelmRelease,
    chart: Renderer,
    helm: HelmOptions,
    options: DeployOptions,
    on_failure: OnFailure | None,
) -> RunResult:
    first: Rendered | None = None
    # The lock needs the namespace, and a chart that cannot be deployed must leave none behind.
    if options.create_namespace and await namespace.is_missing(context, release):
        first = await ChartRender(context, chart, release, (), helm).for_deploy()
        resolved = await resolve.resolve(context, first.manifests)
        if context.policy.strict and (checked := _check(context, first, resolved)).error:
            return checked
        created = await namespace.create(context, release, resolved, options)
        first = replace(first, created=[*first.created, created])

    async def locked(session: Session, records: HelmRecords) -> RunResult:
        await records.repair(session.lock)
        rendered = first if not records.revisions else None
        if rendered is None:
            render = ChartRender(context, chart, release, records.revisions, helm)
            rendered = await render.for_deploy(session.lock.write)
        return await _deploy(session, records, rendered, helm, options, on_failure)

    return await helm_session.run(context, release, options.origin.actor, locked)


def _check(context: Context, rendered: Rendered, resolved: Resolved) -> RunResult:
    return with_created(run_checks(context, rendered.with_hooks, resolved), rendered.created)


async def _deploy(
    session: Session,
    records: HelmRecords,
    rendered: Rendered,
    helm: HelmOptions,
    options: DeployOptions,
    on_failure: OnFailure | None,
) -> RunResult:
    resolved = await resolve.resolve(session.context, rendered.manifests)
    checked = _check(session.context, rendered, resolved)
    if checked.error:
        return checked
    records.pending = rendered.revision
    rollback = _AutomaticRollback(session, records, helm, options)
    deploying = deploy_locked(
        session,
        resolved,
        options,
        checked,
        on_failure,
        hooks=rendered.hooks,
        before_rollback=rollback.begin,
    )
    outcome = await attempt(deploying)
    result = checked.ended_by(outcome) if isinstance(outcome, RollsureError) else outcome
    result, following = await rollback.finish(result)
    return await helm_session.conclude(session, records, result, helm, following)


class _AutomaticRollback:
    """Adds what Helm does around a rollback: the target's hooks, and a revision that records it."""

    def __init__(
        self, session: Session, records: HelmRecords, helm: HelmOptions, options: DeployOptions
    ) -> None:
        self._session, self._records, self._helm, self._options = session, records, helm, options
        self._uninstalls = False
        self._target: tuple[Revision, Hooks, HookRunner] | None = None

    async def begin(self, plan: DeployPlan, applied: Applied) -> Sequence[Change]:
        if not self._session.context.policy.rollback:
            return applied.changes
        restored = {ref: planned.live for ref, planned in plan.objects.items()}
        restored |= {change.ref: change.before for change in applied.changes}
        if plan.summary.is_install:
            # A killed install may have served since, and then it stays.
            self._uninstalls = not history.is_still_installed(
                self._session.release, restored.values()
            )
        target = history.deployed(self._records.revisions)
        if target is None or not self._returns_to(target, restored):
            return applied.changes
        staying = [planned.live for planned in plan.objects.values() if planned.live]
        hooks = Hooks("rollback", helm_session.hooks_to_run(target, self._helm), staying)
        runner = HookRunner(self._session, hooks, self._options)
        self._target = target, hooks, runner
        changes = {change.ref: change for change in applied.changes}
        async with hook_edits.noting(self._session, hooks.before, plan.members, changes):
            await runner.run(hooks.before)
        return list(changes.values())

    def _returns_to(self, target: Revision, restored: Mapping[Ref, Object | None]) -> bool:
        """What was live may be a later revision that failed, and that nobody rolled back."""
        records = self._records
        shown = [item for item in run_history.on_show(records.past) if item.number >= target.number]
        if len(shown) < 2:
            return True
        bodies = [body for _, body in records.readable(shown)]
        return bool(bodies) and not history.shows_later_run(bodies[0], bodies[1:], restored)

    async def finish(self, result: RunResult) -> tuple[RunResult, Revision | None]:
        """Returns the revision that records the rollback, if there has been one."""
        pending, now = self._records.pending, self._session.context.cluster.now
        if pending is None or result.rollback.cause or result.rollback.error:
            return result, None
        if self._uninstalls:
            # Helm's next `upgrade --install` must install, with the hooks of an install.
            text = revision.failure_description("install", self._session.release, "rolled back")
            return result, pending.as_number(pending.number + 1, now()).as_uninstalled(text, now())
        if self._target is None:
            return result, None
        target, hooks, runner = self._target
        if error := await attempt(runner.run(hooks.after)):
            return result.with_rollback(automatic.stopped_by(error, result.rollback)), None
        restored = target.as_rollback(pending.number + 1, Status.DEPLOYED, now())
        return result, restored.with_runs(runner.runs)
