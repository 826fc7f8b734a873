"""Finds the changed ConfigMaps and Secrets that can wait until the canary has passed.

The old pods see a change to a mounted file within a minute, and any pod that restarts reads the
new values. So the canary gets copies, and the real objects are written after it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rollsure.changes import canary, hooks, order, restarts, shared_fields, token_secrets
from rollsure.changes.canary import TemplateChange
from rollsure.changes.object_plan import Action, ObjectPlan
from rollsure.changes.order import Wave
from rollsure.core import kinds, references, workloads
from rollsure.core.objects import Ref


@dataclass(frozen=True, slots=True)
class HeldBack:
    """What is written after the canaries of one wave, although its place is before them."""

    config: Sequence[Ref] = ()
    readers: Sequence[Ref] = ()
    """The wave's other objects that use that configuration, such as a CronJob."""
    services: Sequence[Ref] = ()
    """Those whose change cuts off the old pods."""


def held_back(plans: Mapping[Ref, ObjectPlan], waves: Sequence[Wave]) -> list[HeldBack]:
    """Returns what is held back for each wave."""
    edits, found = restarts.config_edits(list(plans.values())), list[HeldBack]()
    for number, wave in enumerate(waves):
        config, readers = list[Ref](), dict[Ref, None]()
        tested = [plans[ref] for ref in wave.members if canary.replaces_pods(plans[ref])]
        for ref in sorted(
            {ref for planned in tested for ref in restarts.edits_read(planned, edits)}
        ):
            place = next((n for n, one in enumerate(waves) if ref in one.members), number)
            if place >= number or plans[ref].early or token_secrets.account_of(plans[ref].body):
                continue
            between = [plans[other] for one in waves[place:number] for other in one.members]
            beside = [plans[r] for r in wave.members if not canary.replaces_pods(plans[r])]
            beside = [planned for planned in beside if _needs(planned, ref)]
            # The canary may itself need a new object, or what a Job does.
            can_wait = all(p.live and not hooks.runs_once(p.body) for p in beside)
            if can_wait and not any(_needs(planned, ref) for planned in between):
                config.append(ref)
                readers |= dict.fromkeys(planned.ref for planned in beside)
        written = {ref for earlier in found for ref in earlier.services}
        services = [
            ref
            for one in waves[: number + 1]
            for ref in one.members
            if ref.group_kind == kinds.SERVICE and not (ref in written or plans[ref].early)
            if any(canary.cuts_off(plans[ref], planned) for planned in tested)
        ]
        found.append(HeldBack(config, list(readers), services))
    return found


def template_change(
    planned: ObjectPlan, plans: Mapping[Ref, ObjectPlan], held: HeldBack
) -> TemplateChange:
    assert planned.live is not None
    named = {
        item.ref(planned.ref.namespace)
        for item in references.of(workloads.pod_spec(planned.result))
    }
    edits = restarts.config_edits([plans[ref] for ref in sorted(named) if ref in plans])
    read = sorted(restarts.edits_read(planned, edits))
    early = [ref for ref in read if ref not in held.config]
    mounted = {
        item.ref(planned.ref.namespace)
        for item in references.of(workloads.pod_spec(planned.live))
        if item.via == "volume"
    }
    whole = shared_fields.whole(planned.body, planned.manifest.object, planned.live)
    return TemplateChange(
        manifest=planned.manifest,
        live=planned.live,
        wanted=planned.result,
        template=workloads.template(whole),
        held_config=[plans[ref].result for ref in read if ref in held.config],
        early_config=early,
        is_old_affected=not mounted.isdisjoint(early),
        config_changes=restarts.describe({ref: edits[ref] for ref in read}),
    )


def _needs(planned: ObjectPlan, config: Ref) -> bool:
    """Whether the object is written in this deploy, and may not work without the new values."""
    if planned.action is Action.NONE:
        return False
    given = (order.resolve(r, planned.ref, {config}) for r in order.dependencies(planned.body))
    if config in given:
        return True
    if planned.ref.group_kind in kinds.ROLLING and planned.live and not planned.rolls:
        return False
    # A Role, an Ingress or a ServiceAccount only names it, and is right with either value.
    is_user = workloads.pod_spec(planned.body) or kinds.is_custom(planned.ref.group_kind)
    named = references.find(planned.body, {config.name}) if is_user else ()
    return any(reference.may_mean(config) for reference in named)
