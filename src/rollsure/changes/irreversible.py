"""The changes that cannot be undone, which a deploy therefore writes after its verdict."""

from collections.abc import Sequence
from dataclasses import replace

from rollsure.changes import claims, content, steps
from rollsure.changes.steps import Action, Step
from rollsure.core import kinds, workloads
from rollsure.core.objects import Object, Ref, dig

IMMUTABLE = ("immutable",)
_BOUNDS = (("spec", "minReplicas"), ("spec", "maxReplicas"))


def postpone(planned: Sequence[Step]) -> list[Step]:
    """The steps with such fields left as they are, and noted for later."""
    sizes = {
        (step.ref.kind, step.ref.namespace, step.ref.name): workloads.replicas(step.live)
        for step in planned
        if step.live and any(claims.are_deleted(o, "whenScaled") for o in (step.live, step.body))
    }
    autoscalers = steps.autoscaled(s.body for s in planned if s.ref.group_kind == kinds.AUTOSCALER)
    floors = {Ref.of(obj): sizes[target] for target, obj in autoscalers.items() if target in sizes}
    return [
        _with_bounds_of(step, floors[step.ref]) if step.ref in floors else _with_live_fields(step)
        for step in planned
    ]


def _with_bounds_of(step: Step, size: int) -> Step:
    """An autoscaler must not scale claims away either, while the deploy may still fail."""
    for path in _BOUNDS if step.action is not Action.NONE else ():
        # One that is live may go on scaling within the bounds that it has.
        floor = min(size, dig(step.live, *path, default=size))
        if dig(step.body, *path, default=1) < floor:
            postponed = (*step.postponed, (path, dig(step.body, *path)))
            step = replace(step.with_value(path, floor), postponed=postponed)
    return step


def _with_live_fields(step: Step) -> Step:
    live = step.live
    if live is None or step.action is not Action.UPDATE or not (paths := _paths(step, live)):
        return step
    expected = step.expected
    for path in paths:
        expected = expected and content.with_value(expected, path, dig(live, *path))
    return replace(
        step,
        body=steps.with_live_values(step.body, live, paths, step.predecessors),
        expected=expected,
        leaves_replicas=step.leaves_replicas or steps.REPLICAS in paths,
        postponed=tuple((path, dig(step.body, *path)) for path in paths),
    )


def _paths(step: Step, live: Object) -> tuple[tuple[str, ...], ...]:
    if step.ref.group_kind in kinds.CONFIG:
        return (IMMUTABLE,) if step.body.get("immutable") and not live.get("immutable") else ()
    is_scaling_away = not step.leaves_replicas and claims.scaled_away(live, step.body)
    return claims.SIZE_FIELDS if is_scaling_away else ()


def final_step(step: Step, live: Object) -> Step:
    """The step that writes what was postponed."""
    body = step.body
    for path, value in step.postponed:
        body = content.with_value(body, path, value)
    return Step(step.manifest, body, live, Action.UPDATE, refusal=step.refusal)


def describe(step: Step) -> str:
    if step.ref.group_kind in kinds.CONFIG:
        return f"{step.ref} is made immutable"
    if step.ref.group_kind == kinds.AUTOSCALER:
        return f"{step.ref} may now scale down, which deletes the claims of the pods that go"
    count = dict(step.postponed)[steps.REPLICAS]
    return f"{step.ref} is scaled to {count}, and the claims of the other pods are deleted"
