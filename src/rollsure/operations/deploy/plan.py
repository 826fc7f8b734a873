"""The plan of one deploy: what it writes, in which steps, and what its record will hold."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from rollsure.changes import (
    hooks,
    record,
    rollout_steps,
    webhooks,
)
from rollsure.changes.canary import CanaryPolicy, TemplateChange
from rollsure.changes.destruction import RefusalKind
from rollsure.changes.helm.hooks import Hooks
from rollsure.changes.kept import Kept
from rollsure.changes.object_plan import Action, ObjectPlan
from rollsure.changes.order import Wave
from rollsure.changes.record import Body, Summary
from rollsure.changes.rollback import Change
from rollsure.changes.rollout_steps import FinalStep, Prune, RunCanary, Step
from rollsure.changes.webhooks import Mending
from rollsure.core import kinds, workloads
from rollsure.core.objects import Object, Ref
from rollsure.diagnosis.services import Backends
from rollsure.operations.deploy.plan_hooks import HookPlans
from rollsure.operations.resolve import Resolved
from rollsure.operations.results import RollbackStatus


@dataclass(frozen=True, slots=True, kw_only=True)
class DeployPlan:
    """All that a deploy decides before its first write."""

    resolved: Resolved
    objects: Mapping[Ref, ObjectPlan]
    waves: Sequence[Wave]
    mending: Mending
    force_conflicts: bool
    dependencies: Sequence[Object]
    canary: CanaryPolicy | None
    prune: Prune
    kept: Sequence[Kept]
    backends: Backends
    """The pods that will be behind each Service."""
    services_at_risk: Mapping[Ref, Object]
    """The live Services that have pods now, and that this deploy may leave with none."""
    summary: Summary
    manifests: Sequence[Object]
    """What the record will hold: every manifest, also the hooks that do not run."""
    inherited: Sequence[Change] = ()
    """The writes of an interrupted run that a failure of this one would roll back too."""
    unlisted: str = ""
    """Names the kinds that could not be searched for objects to prune."""
    hooks: Hooks | None = None
    hook_plans: HookPlans = field(default_factory=HookPlans)
    skipped: Collection[Ref] = ()
    is_passed_over: bool = False
    """The Helm release has this version already, so it gets no new revision."""

    @property
    def first_steps(self) -> list[Step]:
        due = self.hooks.before if self.hooks else ()
        return rollout_steps.before_waves(
            self.objects, self.waves, self.dependencies, self.mending, due
        )

    @property
    def wave_steps(self) -> list[Step]:
        at_risk = self.services_at_risk
        return [
            *rollout_steps.of_waves(self.objects, self.waves, at_risk, self.canary),
            *rollout_steps.after_waves(self.objects, self.hooks.after if self.hooks else ()),
        ]

    @property
    def template_changes(self) -> list[TemplateChange]:
        """The workloads that --canary or --verify is to test."""
        if not self.canary:
            return []
        steps = (step for step in self.wave_steps if isinstance(step, RunCanary))
        return [change for step in steps for change in step.workloads]

    @property
    def final_steps(self) -> list[FinalStep]:
        return rollout_steps.after_verdict(self.objects, self.prune)

    @property
    def to_prune(self) -> Sequence[Object]:
        return self.prune.decision.deletable

    @property
    def members(self) -> list[Ref]:
        """The release's objects, old and new, but for those that are a hook as well."""
        named = (ref for ref, planned in self.objects.items() if not planned.early)
        return [*named, *map(Ref.of, self.prune.dropped)]

    @property
    def writes(self) -> list[ObjectPlan]:
        return [planned for planned in self.objects.values() if planned.action is not Action.NONE]

    def is_repeat_of(self, past: Sequence[Summary]) -> bool:
        """Whether the last run had these manifests, and passed."""
        return bool(past) and (past[-1].verdict, past[-1].digest) == ("ready", self.summary.digest)

    def repeated_runs(self, past: Sequence[Summary]) -> set[Ref]:
        """Returns the Jobs to run, if that is all there is to do and the last deploy ran them."""
        are_runs = all(hooks.runs_once(planned.body) for planned in self.writes)
        is_all = are_runs and self.is_repeat_of(past) and not self.to_prune
        return {planned.ref for planned in self.writes} if is_all else set()

    def rollback_status(self, *, has_passed: bool) -> RollbackStatus:
        """For the `rollback` command, carrying out the plan is the rollback."""
        if self.summary.action != "rollback" or not self.writes:
            return "none"
        return "done" if has_passed else "failed"

    def record_body(self) -> Body:
        started = self.summary.started
        hooks = self.hook_plans.all
        writes = [*(planned for planned in hooks if planned.action is Action.UPDATE), *self.writes]
        own = [Change(planned.live, _as_recorded(planned), started) for planned in writes]
        own += [Change(obj, webhooks.relaxed(obj), started) for obj in self.mending.relaxed]
        templates = {
            record.object_key(ref): record.template_digest(planned.expected)
            for ref, planned in self.objects.items()
            if ref.group_kind in kinds.ROLLING and planned.expected and not planned.takes_fields
        }
        replicas = {
            record.object_key(ref): workloads.replicas(planned.result)
            for ref, planned in self.objects.items()
            if ref.group_kind in kinds.SERVING
        }
        manifests = [*(planned.manifest.object for planned in hooks), *self.manifests]
        return Body(manifests, [*self.inherited, *own], templates, replicas, self._owed_prunes())

    def _owed_prunes(self) -> list[Ref]:
        """A Helm release's objects are found by its manifests, and this one no longer has them."""
        if self.hooks is None:
            return []
        refusals = self.prune.decision.refusals
        in_use = [ref for ref, one in refusals.items() if one.kind is RefusalKind.IN_USE]
        return [*map(Ref.of, self.to_prune), *in_use]


def _as_recorded(planned: ObjectPlan) -> Object:
    if planned.live is not None:
        return {key: value for key, value in planned.result.items() if key != "status"}
    metadata = {"name": planned.ref.name, "namespace": planned.ref.namespace}
    return {"apiVersion": planned.ref.api_version, "kind": planned.ref.kind, "metadata": metadata}
