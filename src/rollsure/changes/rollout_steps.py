"""The steps of a rollout, as data. `operations/deploy/apply.py` carries them out in order."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from rollsure.changes import canary, canary_config, order, quotas
from rollsure.changes.canary import CanaryPolicy, TemplateChange
from rollsure.changes.destruction import Decision
from rollsure.changes.helm.hooks import Hook
from rollsure.changes.object_plan import Action, ObjectPlan
from rollsure.changes.order import Stage, Wave
from rollsure.changes.webhooks import Mending
from rollsure.core import kinds
from rollsure.core.objects import Object, Ref


@dataclass(frozen=True, slots=True)
class Apply:
    """Writes these objects at the same time, and adds them to the gate."""

    objects: Sequence[Ref]


@dataclass(frozen=True, slots=True)
class Await:
    """Waits until these objects have passed the gate."""

    objects: frozenset[Ref]


@dataclass(frozen=True, slots=True)
class WatchDependencies:
    """Adds objects to the gate that the release needs or affects, and does not write."""

    objects: Sequence[Object]


@dataclass(frozen=True, slots=True)
class RepeatDryRun:
    """Repeats the dry runs that needed a new namespace, a new CRD or another manager's fields."""

    objects: Sequence[Ref]
    after: frozenset[Ref]
    """The namespaces and CRDs that must be ready first."""


@dataclass(frozen=True, slots=True)
class RelaxWebhooks:
    """Makes the server ignore the failures of these webhooks, which are pruned at the end."""

    configurations: Sequence[Object]


@dataclass(frozen=True, slots=True)
class RunCanary:
    """Runs a few new pods of each of these workloads, and fails the rollout if they fail."""

    workloads: Sequence[TemplateChange]


@dataclass(frozen=True, slots=True)
class RunHooks:
    """Runs these hooks of a Helm release, one at a time."""

    hooks: Sequence[Hook]


@dataclass(frozen=True, slots=True)
class ApplyIrreversible:
    """Writes the fields of these objects that no rollback could undo."""

    objects: Sequence[Ref]


@dataclass(frozen=True, slots=True)
class Prune:
    """Deletes the objects that the manifests no longer name, if they may still go by then."""

    dropped: Sequence[Object]
    decision: Decision
    sizes: Mapping[Ref, int] = field(default_factory=dict)
    """The manifests' count for each workload whose autoscaler is among the dropped objects."""


Step = Apply | Await | WatchDependencies | RepeatDryRun | RelaxWebhooks | RunCanary | RunHooks
FinalStep = ApplyIrreversible | Prune


def raised_quotas(plans: Mapping[Ref, ObjectPlan]) -> list[Ref]:
    """Returns the quotas that only make room. They come before the waves, so hooks have it too."""
    return [
        ref
        for ref, planned in plans.items()
        if ref.group_kind == kinds.QUOTA and planned.action is Action.UPDATE and planned.live
        if not (planned.is_blocked or any(map(order.is_given, planned.copies)))
        if quotas.is_raised(planned.live, planned.result)
    ]


def before_waves(
    plans: Mapping[Ref, ObjectPlan],
    waves: Sequence[Wave],
    dependencies: Sequence[Object],
    mending: Mending | None = None,
    hooks: Sequence[Hook] = (),
) -> list[Step]:
    """Returns the steps that write what is in no wave, a chart's hooks, and namespaces and CRDs.

    The last completes the dry runs.
    """
    first, mending = _foundation(waves), mending or Mending()
    in_waves = {ref for wave in waves for ref in wave.members}
    unsure = [
        ref
        for ref, planned in plans.items()
        if planned.is_deferred or planned.takes_fields
        if ref in in_waves and not planned.is_blocked
        if order.stage_of(ref.group_kind) is not Stage.FOUNDATION
    ]
    return [
        WatchDependencies(dependencies),
        RelaxWebhooks(mending.relaxed),
        Apply(mending.first),
        Apply([ref for ref in plans if ref not in in_waves and ref not in mending.first]),
        *([RunHooks(hooks)] if hooks else []),
        Apply(first),
        RepeatDryRun(unsure, frozenset(first)),
    ]


def of_waves(
    plans: Mapping[Ref, ObjectPlan],
    waves: Sequence[Wave],
    services_at_risk: Mapping[Ref, Object],
    policy: CanaryPolicy | None,
) -> Iterator[Step]:
    """Yields the steps that write the other objects. The gate gives its verdict after the last."""
    waves = waves[1:] if _foundation(waves) else waves
    if policy:
        yield from _with_canaries(plans, waves)
    else:
        for wave in waves:
            yield from _awaiting(wave)
            yield Apply(wave.members)
    yield WatchDependencies([obj for ref, obj in services_at_risk.items() if ref not in plans])


def after_waves(plans: Mapping[Ref, ObjectPlan], hooks: Sequence[Hook]) -> list[Step]:
    return [Await(frozenset(plans)), RunHooks(hooks)] if hooks else []


def _with_canaries(plans: Mapping[Ref, ObjectPlan], waves: Sequence[Wave]) -> Iterator[Step]:
    holds = canary_config.held_back(plans, waves)
    held_back = {ref for held in holds for ref in (*held.config, *held.readers, *held.services)}
    for wave, held in zip(waves, holds, strict=True):
        yield from _awaiting(wave)
        members = [ref for ref in wave.members if ref not in held_back]
        tested = [ref for ref in members if canary.replaces_pods(plans[ref])]
        # The other objects go first, since a canary may need what is new in the release.
        yield Apply([ref for ref in members if ref not in tested])
        if tested:
            changes = [canary_config.template_change(plans[ref], plans, held) for ref in tested]
            yield RunCanary(changes)
            yield Apply([*held.config, *held.services])
            yield Apply([*held.readers, *tested])


def _awaiting(wave: Wave) -> list[Await]:
    return [Await(frozenset(wave.awaits))] if wave.awaits else []


def _foundation(waves: Sequence[Wave]) -> list[Ref]:
    return waves[0].members if waves and waves[0].stage is Stage.FOUNDATION else []


def after_verdict(plans: Mapping[Ref, ObjectPlan], prune: Prune) -> list[FinalStep]:
    """Returns the steps that cannot be undone, and so are taken only once the gate has passed."""
    postponed = [ref for ref, planned in plans.items() if planned.postponed]
    return [ApplyIrreversible(postponed), prune] if postponed else [prune]
