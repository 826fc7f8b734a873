"""The changes that cannot be undone, which a deploy therefore writes after its verdict."""

from dataclasses import replace

from rollsure.changes import claims, content, steps
from rollsure.changes.steps import Action, Step
from rollsure.core import kinds
from rollsure.core.objects import Object, dig

IMMUTABLE = ("immutable",)


def postpone(step: Step) -> Step:
    """The step with such fields left as they are, and noted for later."""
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
    count = dict(step.postponed)[steps.REPLICAS]
    return f"{step.ref} is scaled to {count}, and the claims of the other pods are deleted"
