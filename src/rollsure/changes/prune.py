"""Which of a release's objects its manifests no longer name, and which of those may go."""

from collections.abc import Collection, Iterable, Sequence

from rollsure.changes import fields, hooks, kept
from rollsure.changes.kept import Kept
from rollsure.changes.ownership import Release
from rollsure.core import kinds, objects, workloads
from rollsure.core.objects import Object, Ref


def dropped(found: Iterable[Object], named: Collection[Ref], release: Release) -> list[Object]:
    """Controllers copy labels onto what they make, so the label alone proves nothing."""
    return [
        obj
        for obj in found
        if Ref.of(obj) not in named
        and release.holds(obj)
        and fields.is_applied_by_us(obj)
        and not objects.controller_uid(obj)
        and not objects.is_terminating(obj)
    ]


def divide(
    candidates: Sequence[Object], staying: Iterable[Object]
) -> tuple[list[Object], list[Kept]]:
    """Those to delete, and those to keep."""
    reasons = {Ref.of(obj): kept.reason(obj) for obj in candidates}
    free = [Ref.of(obj) for obj in candidates if kept.setting(obj) != "true"]
    users = [obj for obj in staying if workloads.template(obj) and not hooks.is_hook(obj)]
    users += [obj for obj in candidates if reasons[Ref.of(obj)] and not _is_done(obj)]
    needed = kept.needed_by(users, free)
    secrets = [ref for ref in free if ref.group_kind == kinds.SECRET]
    needed.update(kept.needed_by(filter(kept.has_data, candidates), secrets))
    reasons = {ref: reason or needed.get(ref, "") for ref, reason in reasons.items()}
    return (
        [obj for obj in candidates if not reasons[Ref.of(obj)]],
        [Kept(ref, reason) for ref, reason in reasons.items() if reason],
    )


def _is_done(obj: Object) -> bool:
    is_over = objects.is_true(obj, "Complete") or objects.is_true(obj, "Failed")
    return objects.group_kind(obj) == kinds.JOB and is_over
