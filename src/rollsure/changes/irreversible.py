"""The changes that cannot be undone, which a deploy therefore writes after its verdict."""

from collections.abc import Sequence
from dataclasses import replace

from rollsure.changes import claims, content, object_plan
from rollsure.changes.object_plan import Action, ObjectPlan
from rollsure.core import kinds, workloads
from rollsure.core.objects import Object, Ref, dig

IMMUTABLE = ("immutable",)
_BOUNDS = (("spec", "minReplicas"), ("spec", "maxReplicas"))


def postpone(plans: Sequence[ObjectPlan]) -> list[ObjectPlan]:
    """The steps with such fields left as they are, and noted for later."""
    sizes = {
        (planned.ref.kind, planned.ref.namespace, planned.ref.name): workloads.replicas(
            planned.live
        )
        for planned in plans
        if planned.live
        and any(claims.are_deleted(o, "whenScaled") for o in (planned.live, planned.body))
    }
    autoscalers = object_plan.autoscaled(
        s.body for s in plans if s.ref.group_kind == kinds.AUTOSCALER
    )
    floors = {Ref.of(obj): sizes[target] for target, obj in autoscalers.items() if target in sizes}
    return [
        _with_bounds_of(planned, floors[planned.ref])
        if planned.ref in floors
        else _with_live_fields(planned)
        for planned in plans
    ]


def _with_bounds_of(planned: ObjectPlan, size: int) -> ObjectPlan:
    """An autoscaler must not scale claims away either, while the deploy may still fail."""
    for path in _BOUNDS if planned.action is not Action.NONE else ():
        # One that is live may go on scaling within the bounds that it has.
        floor = min(size, dig(planned.live, *path, default=size))
        if dig(planned.body, *path, default=1) < floor:
            postponed = (*planned.postponed, (path, dig(planned.body, *path)))
            planned = replace(planned.with_value(path, floor), postponed=postponed)
    return planned


def _with_live_fields(planned: ObjectPlan) -> ObjectPlan:
    live = planned.live
    if live is None or planned.action is not Action.UPDATE or not (paths := _paths(planned, live)):
        return planned
    expected = planned.expected
    for path in paths:
        expected = expected and content.with_value(expected, path, dig(live, *path))
    return replace(
        planned,
        body=object_plan.with_live_values(planned.body, live, paths, planned.predecessors),
        expected=expected,
        leaves_replicas=planned.leaves_replicas or object_plan.REPLICAS in paths,
        postponed=tuple((path, dig(planned.body, *path)) for path in paths),
    )


def _paths(planned: ObjectPlan, live: Object) -> tuple[tuple[str, ...], ...]:
    if planned.ref.group_kind in kinds.CONFIG:
        return (IMMUTABLE,) if planned.body.get("immutable") and not live.get("immutable") else ()
    is_scaling_away = not planned.leaves_replicas and claims.scaled_away(live, planned.body)
    return claims.SIZE_FIELDS if is_scaling_away else ()


def final_plan(planned: ObjectPlan, live: Object) -> ObjectPlan:
    """The step that writes what was postponed."""
    body = planned.body
    for path, value in planned.postponed:
        body = content.with_value(body, path, value)
    return ObjectPlan(planned.manifest, body, live, Action.UPDATE, refusal=planned.refusal)


def describe(planned: ObjectPlan) -> str:
    if planned.ref.group_kind in kinds.CONFIG:
        return f"{planned.ref} is made immutable"
    if planned.ref.group_kind == kinds.AUTOSCALER:
        return f"{planned.ref} may now scale down, which deletes the claims of the pods that go"
    count = dict(planned.postponed)[object_plan.REPLICAS]
    return f"{planned.ref} is scaled to {count}, and the claims of the other pods are deleted"
