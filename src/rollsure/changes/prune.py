"""Which of a release's objects its manifests no longer name, and which of those may go."""

from collections.abc import Collection, Iterable, Sequence

from rollsure.changes import fields, hooks, kept, ownership
from rollsure.changes.kept import Kept
from rollsure.changes.ownership import Release
from rollsure.core import kinds, objects, pods, workloads
from rollsure.core.objects import Object, Ref

KEPT_BECAUSE = "rollsure/kept-because"
"""On a Secret whose workload was pruned while its claims stayed. No later prune could tell."""


def dropped(found: Iterable[Object], named: Collection[Ref], release: Release) -> list[Object]:
    """Controllers copy labels onto what they make, so the label alone proves nothing."""
    return [
        obj
        for obj in found
        if Ref.of(obj) not in named
        and release.holds(obj)
        and fields.is_applied_by_us(obj)
        and not ownership.claim(obj, release)
        and not objects.controller_uid(obj)
        and not objects.is_terminating(obj)
    ]


def divide(
    candidates: Sequence[Object], staying: Iterable[Object]
) -> tuple[list[Object], list[Kept]]:
    """Those to delete, and those to keep."""
    staying = list(staying)
    reasons = {Ref.of(obj): _reason(obj) for obj in candidates}
    free = [Ref.of(obj) for obj in candidates if kept.setting(obj) != "true"]
    users = [obj for obj in staying if _may_name_config(obj) and not hooks.is_hook(obj)]
    users += [obj for obj in candidates if reasons[Ref.of(obj)] and not _is_done(obj)]
    needed = kept.needed_by(users, free) | kept.keys_to_data(candidates, free)
    left = [*map(Ref.of, staying), *(ref for ref in reasons if reasons[ref] or ref in needed)]
    needed |= kept.holders(candidates, left)
    reasons = {ref: reason or needed.get(ref, "") for ref, reason in reasons.items()}
    return (
        [obj for obj in candidates if not reasons[Ref.of(obj)]],
        [Kept(ref, reason) for ref, reason in reasons.items() if reason],
    )


def in_use(
    doomed: Iterable[Object], present: Iterable[Object], unlisted: Collection[str]
) -> dict[Ref, str]:
    """What those pods would need to restart: ones below a partition, or another release's.

    `unlisted` names the namespaces whose pods could not be read.
    """
    running = [p for p in present if not objects.is_terminating(p) and not pods.is_finished(p)]
    free = [Ref.of(obj) for obj in doomed if kept.setting(obj) != "true"]
    return kept.needed_by(running, free) | {
        ref: "a pod may need it, and there is no right to list Pods"
        for ref in free
        if ref.group_kind in kept.NEEDABLE and ref.namespace in unlisted
    }


def _reason(obj: Object) -> str:
    noted = "" if kept.setting(obj) else objects.annotations(obj).get(KEPT_BECAUSE, "")
    return kept.reason(obj) or noted


def _may_name_config(obj: Object) -> bool:
    return bool(workloads.template(obj)) or kinds.is_custom(objects.group_kind(obj))


def _is_done(obj: Object) -> bool:
    is_over = objects.is_true(obj, "Complete") or objects.is_true(obj, "Failed")
    return objects.group_kind(obj) == kinds.JOB and is_over
