"""Finds the changes that cannot be undone. A deploy writes those only after the gate has passed."""

from collections.abc import Sequence
from dataclasses import replace

from rollsure.changes import claims, content, object_plan
from rollsure.changes.object_plan import Action, ObjectPlan
from rollsure.core import kinds, workloads
from rollsure.core.objects import Object, Ref, dig

IMMUTABLE = ("immutable",)


def postpone(plans: Sequence[ObjectPlan]) -> list[ObjectPlan]:
    """Returns the plans with such fields left as they are, and noted in `postponed`."""
    sizes = {
        (p.ref.kind, p.ref.namespace, p.ref.name): workloads.replicas(p.live)
        for p in plans
        if p.live and any(claims.are_deleted(obj, "whenScaled") for obj in (p.live, p.body))
    }
    bodies = (p.body for p in plans if p.ref.group_kind == kinds.AUTOSCALER)
    autoscalers = object_plan.autoscaled(bodies)
    floors = {Ref.of(obj): sizes[target] for target, obj in autoscalers.items() if target in sizes}
    return [
        _with_bounds_of(p, floors[p.ref]) if p.ref in floors else _with_live_fields(p)
        for p in plans
    ]


def _with_bounds_of(planned: ObjectPlan, size: int) -> ObjectPlan:
    """Keeps an autoscaler from deleting claims by a scale-down while the deploy may still fail."""
    if planned.action is Action.NONE:
        return planned
    for path, floor in claims.safe_bounds(planned.body, planned.live, size).items():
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
    """Returns the object's plan for writing the postponed fields."""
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
