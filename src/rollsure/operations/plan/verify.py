"""Says how --verify would compare each workload, going by the steps of the deploy's plan."""

from rollsure.changes.canary import CanaryPolicy, TemplateChange
from rollsure.changes.object_plan import ObjectPlan
from rollsure.core.objects import Ref
from rollsure.operations.deploy.plan import DeployPlan
from rollsure.operations.plan.result import VerifyForecast
from rollsure.readiness import directives, rollouts
from rollsure.verification.result import ComparedWith


def forecasts(plan: DeployPlan) -> dict[Ref, VerifyForecast]:
    return {
        change.ref: _forecast(change, plan.canary, plan.objects[change.ref])
        for change in plan.template_changes
        if plan.canary
    }


def _forecast(change: TemplateChange, policy: CanaryPolicy, planned: ObjectPlan) -> VerifyForecast:
    sizes = tuple(policy.sizes(change))
    return VerifyForecast(
        canary_steps=sizes,
        no_canary=policy.why_none(change),
        copies=tuple(map(Ref.of, change.held_config)) if sizes else (),
        written_first=tuple(change.early_config) if sizes else (),
        is_restart=bool(planned.restarts),
        compared_with=_compared_with(change, has_canary=bool(sizes)),
    )


def _compared_with(change: TemplateChange, *, has_canary: bool) -> ComparedWith | None:
    if directives.read_leniently(change.wanted).skip_await or rollouts.is_on_delete(change.wanted):
        return None
    if not rollouts.counts(change.live).available:
        return None
    return "old-pods" if has_canary and not change.is_old_affected else "before"
