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
from rollsure.operations.concurrency import each
from rollsure.operations.context import Context
from rollsure.operations.release.records import Records


def redirected(found: Sequence[ObjectPlan]) -> list[Ref]:
    """Returns the Services that are given another selector."""
    return [
        planned.ref
        for planned in found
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
    context: Context, found: Sequence[ObjectPlan], leaving: Sequence[Object], after: Backends
) -> dict[Ref, Object]:
    """Returns those live Services, whether or not they are part of the release."""
    serving = [
        planned for planned in found if planned.live and planned.ref.group_kind in kinds.SERVING
    ]
    running = [
        planned.live for planned in serving if planned.live and workloads.replicas(planned.live)
    ]
    before = Backends([*running, *leaving])
    own = [
        planned
        for planned in found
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

    answers = await each(own, was_served)
    risked = {
        planned.ref: planned.live
        for planned, was in zip(own, answers, strict=True)
        if was and planned.live
    }

    staying, members = (
        Backends(running),
        {planned.ref for planned in found} | set(map(Ref.of, leaving)),
    )
    namespaces = sorted(
        {planned.ref.namespace for planned in serving if _loses_label_or_port(planned)}
    )
    for service in await reading.list_all(context, (Query("v1", "Service", n) for n in namespaces)):
        was, behind = staying.behind(service), after.behind(service)
        if Ref.of(service) not in members and services.is_worse(service, was, service, behind):
            risked[Ref.of(service)] = service
    return risked


def _loses_label_or_port(planned: ObjectPlan) -> bool:
    """Whether its pods lose a label or a named port by which a Service may know them."""
    assert planned.live is not None
    old, new = (
        objects.labels(workloads.template(obj)).items() for obj in (planned.live, planned.result)
    )
    return not old <= new or not services.port_names([planned.live]) <= services.port_names(
        [planned.result]
    )
