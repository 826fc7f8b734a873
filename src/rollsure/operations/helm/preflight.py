"""Finds out whether a chart's deploy could start, and whether it has anything to change."""

from functools import partial

from rollsure.changes.helm import history
from rollsure.changes.ownership import HelmRelease
from rollsure.operations import resolve
from rollsure.operations.context import Context
from rollsure.operations.deploy import namespace
from rollsure.operations.deploy.preflight import dry_run
from rollsure.operations.deploy.run import OnPlan, run_checks
from rollsure.operations.helm import same_version
from rollsure.operations.helm import session as helm_session
from rollsure.operations.helm.cluster import write_as_helm
from rollsure.operations.helm.options import HelmOptions, for_chart
from rollsure.operations.helm.records import HelmRecords
from rollsure.operations.helm.render import ChartRender, NeedsCrdsError
from rollsure.operations.helm.renderer import Renderer
from rollsure.operations.options import DeployOptions
from rollsure.operations.release import lock
from rollsure.operations.release.session import Session
from rollsure.operations.results import RunResult


async def preflight(
    context: Context,
    name: str,
    chart: Renderer,
    helm: HelmOptions,
    options: DeployOptions,
    on_plan: OnPlan,
) -> RunResult:
    """`on_plan` is not called for a chart that cannot be rendered until its CRDs exist."""
    release, options = HelmRelease(name, context.cluster.namespace), for_chart(options, name)
    write_as_helm(context)
    await lock.wait_until_free(context, release)

    async def work(session: Session, records: HelmRecords) -> RunResult:
        revisions = history.repaired(release, records.revisions, records.past)
        render = partial(ChartRender, context, chart, release, revisions, helm)
        try:
            # An install refuses a release that exists, unless that has this very version.
            rendered = None if helm.command.startswith("install") else await render().for_plan()
            same = await same_version.plan(session, revisions, chart, helm, options, rendered)
            if same:
                on_plan(session, same)
                return RunResult()
            rendered = rendered or await render().for_plan()
        except NeedsCrdsError:
            context.warn("the chart cannot be rendered until its CRDs exist, so it had no dry run")
            return RunResult()
        resolved = await resolve.resolve(context, rendered.manifests)
        checked = run_checks(context, rendered.with_hooks, resolved)
        if checked.error:
            return checked
        records.pending = rendered.revision
        if not await namespace.is_missing(context, release):
            await records.dry_run_add(rendered.revision)
        return await dry_run(session, resolved, options, checked, on_plan, rendered.hooks)

    return await helm_session.run(context, release, options.origin.actor, work, dry_run=True)
