"""Finds the Services that have pods behind them now, and that a deploy may leave with none."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from rollsure.changes import history
from rollsure.changes.object_plan import Action, ObjectPlan
from rollsure.cluster.protocol import Query
from rollsure.core import kinds, objects, pods, workloads
from rollsure.core.objects import Object, Ref
from rollsure.diagnosis import services
from rollsure.diagnosis.services import Backends
from rollsure.operations import reading
from rollsure.operations.concurrency import those_where
from rollsure.operations.context import Context
from rollsure.operations.release.records import Records


def redirected(plans: Sequence[ObjectPlan]) -> list[Ref]:
    """Returns the Services that are given another selector."""
    return [
        planned.ref
        for planned in plans
        if planned.live
        and services.selector_of(planned.live) != services.selector_of(planned.result)
    ]


async def at_risk_since_last_good(
    context: Context,
    records: Records,
    plans: Sequence[ObjectPlan],
    leaving: Sequence[Object],
    after: Backends,
) -> dict[Ref, Object]:
    """Like `at_risk`, but a Service that an earlier try emptied must fail this try too."""
    found = await at_risk(context, plans, leaving, after)
    not_undone = (item for item in history.since_last_good(records.past) if not item.was_undone)
    for before in history.states_before_each([body for _, body in records.readable(not_undone)]):
        found |= await at_risk(context, with_earlier_states(plans, before), leaving, after)
    return found


def with_earlier_states(
    plans: Sequence[ObjectPlan], before: Mapping[Ref, Object | None]
) -> list[ObjectPlan]:
    """Returns the plans as they would be if the objects were still in those earlier states."""
    return [
        replace(planned, live=was, action=Action.UPDATE)
        if planned.live and (was := before.get(planned.ref))
        else planned
        for planned in plans
    ]


async def at_risk(
    context: Context, plans: Sequence[ObjectPlan], leaving: Sequence[Object], after: Backends
) -> dict[Ref, Object]:
    """Returns those live Services, whether or not they are part of the release."""
    serving = [p for p in plans if p.live and p.ref.group_kind in kinds.SERVING]
    running = [p.live for p in serving if p.live and workloads.replicas(p.live)]
    before = Backends([*running, *leaving])
    own = [
        planned
        for planned in plans
        if planned.live
        and services.selector_of(planned.live)
        and services.needs(planned.result, after)
    ]

    async def was_served(planned: ObjectPlan) -> bool:
        assert planned.live is not None
        behind = before.behind(planned.live)
        if not behind and planned.action is not Action.NONE:
            listed = await reading.try_list(context, services.pods_query(planned.live)) or []
            behind = [pod for pod in listed if not pods.is_finished(pod)]
        return services.is_worse(planned.live, behind, planned.result, after.behind(planned.result))

    risked = {p.ref: p.live for p in await those_where(own, was_served) if p.live}

    staying = Backends(running)
    members = {planned.ref for planned in plans} | set(map(Ref.of, leaving))
    namespaces = sorted({p.ref.namespace for p in serving if _loses_label_or_port(p)})
    for service in await reading.list_all(context, (Query("v1", "Service", n) for n in namespaces)):
        was, behind = staying.behind(service), after.behind(service)
        if Ref.of(service) not in members and services.is_worse(service, was, service, behind):
            risked[Ref.of(service)] = service
    return risked


def _loses_label_or_port(planned: ObjectPlan) -> bool:
    """Returns True if the pods lose a label or a named port that a Service may rely on."""
    assert planned.live is not None
    old, new = planned.live, planned.result
    old_labels, new_labels = (objects.labels(workloads.template(obj)).items() for obj in (old, new))
    keeps_ports = services.port_names([old]) <= services.port_names([new])
    return not (old_labels <= new_labels and keeps_ports)
