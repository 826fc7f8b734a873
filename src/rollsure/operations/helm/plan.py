"""`--dry-run` for a chart: renders, checks and plans it, with no lock and no write."""

from dataclasses import dataclass, replace

from rollsure.changes.helm import history
from rollsure.changes.helm.hooks import Hooks
from rollsure.changes.ownership import HelmRelease
from rollsure.core.errors import Exit
from rollsure.core.objects import Ref
from rollsure.operations import refusals, resolve
from rollsure.operations.context import Context
from rollsure.operations.deploy import namespace
from rollsure.operations.deploy.compare import Estimate
from rollsure.operations.deploy.run import run_checks
from rollsure.operations.helm.cluster import write_as_helm
from rollsure.operations.helm.options import HelmOptions, for_chart
from rollsure.operations.helm.records import HelmRecords
from rollsure.operations.helm.render import ChartRender
from rollsure.operations.helm.renderer import Renderer
from rollsure.operations.options import DeployOptions
from rollsure.operations.plan.proposal import Proposal, propose
from rollsure.operations.plan.result import Plan
from rollsure.operations.results import RunResult


@dataclass(frozen=True, slots=True)
class ChartProposal:
    proposal: Proposal
    hooks: Hooks
    checked: RunResult

    def added_to(self, plan: Plan) -> Plan:
        operation = self.hooks.operation
        due = {f"pre-{operation}": self.hooks.before, f"post-{operation}": self.hooks.after}
        names = ((event, str(Ref.of(h.manifest.object))) for event in due for h in due[event])
        plan = replace(plan, hooks=tuple(names), findings=self.checked.findings)
        if failure := self.checked.failure:
            return replace(plan, blocks=(failure.cause, *plan.blocks), exit_code=int(Exit.FAILED))
        return plan


async def propose_chart(
    context: Context,
    name: str,
    chart: Renderer,
    helm: HelmOptions,
    options: DeployOptions,
    estimate: Estimate,
) -> ChartProposal:
    release = HelmRelease(name, context.cluster.namespace)
    write_as_helm(context)
    if not options.create_namespace and await namespace.is_missing(context, release):
        raise refusals.missing_namespace(release.namespace)
    records = await HelmRecords.load(context, release)
    revisions = history.repaired(release, records.revisions, records.past)
    rendered = await ChartRender(context, chart, release, revisions, helm).for_plan()
    manifests = rendered.manifests
    checked = run_checks(context, rendered.with_hooks, await resolve.resolve(context, manifests))
    options = for_chart(options, name)
    proposal = await propose(
        context, manifests, options, estimate, records=records, hooks=rendered.hooks
    )
    return ChartProposal(proposal, rendered.hooks, checked)
