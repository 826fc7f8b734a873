"""Decides which objects are kept because of their kind or their annotations.

It also reads the reason that an earlier run stored on a kept object.
"""

from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

from rollsure.changes import claims, content
from rollsure.core import kinds, objects
from rollsure.core.objects import Object, Ref, dig
from rollsure.readiness import directives

ANNOTATION = "rollsure/rollback"
KEPT_BECAUSE = "rollsure/kept-because"
KEPT_FOR_CLAIMS = "rollsure/kept-for-claims"
MARKED_KEEP = "it is marked helm.sh/resource-policy: keep"
_SYNC_OPTIONS = "argocd.argoproj.io/sync-options"
_FOR_DATA = "the data of "
_BY_KIND = {
    kinds.CLAIM: "it may hold data",
    kinds.VOLUME: "it may hold data",
    kinds.NAMESPACE: "it holds other objects",
    kinds.CRD: "its custom resources would go with it",
}


class Kept(NamedTuple):
    ref: Ref
    reason: str


def validate(obj: Object) -> None:
    allowed = ["true", "false"]
    if objects.group_kind(obj) == kinds.JOB:
        allowed.append("barrier")
    directives.annotation(obj, directives.one_of(*allowed), ANNOTATION)


def setting(obj: Object) -> str:
    return objects.annotations(obj).get(ANNOTATION, "").strip().lower()


def reason(obj: Object, *, deleting: bool = True) -> str:
    """Returns why the object is kept, or "" if it is not."""
    if override := setting(obj):
        return "" if override == "true" else f'it is marked {ANNOTATION}: "{override}"'
    if is_marked_keep(obj):
        return MARKED_KEEP
    if objects.group_kind(obj) == kinds.JOB:
        return "what a Job did cannot be undone"
    return data_at_stake(obj) if deleting or objects.group_kind(obj) != kinds.STATEFUL_SET else ""


def is_only_a_finished_job(obj: Object) -> bool:
    """Returns True for a Job that has ended, and that no annotation asks to keep."""
    has_ended = objects.is_true(obj, "Complete") or objects.is_true(obj, "Failed")
    is_marked = is_marked_keep(obj) or setting(obj) == "false"
    return objects.group_kind(obj) == kinds.JOB and has_ended and not is_marked


def is_marked_keep(obj: Object) -> bool:
    return objects.annotations(obj).get("helm.sh/resource-policy", "").strip().lower() == "keep"


def argo_cd_reason(obj: Object, verb: Literal["Prune", "Delete"]) -> str:
    """Returns why Argo CD would not do that to the object unasked, or "" if it would."""
    given = (part.strip() for part in objects.annotations(obj).get(_SYNC_OPTIONS, "").split(","))
    option = next((part for part in given if part in (f"{verb}=false", f"{verb}=confirm")), "")
    return option and f"it is marked {_SYNC_OPTIONS}: {option}"


def data_at_stake(obj: Object) -> str:
    """Returns why deleting the object may lose data, or "" if it cannot."""
    kind = objects.group_kind(obj)
    if kinds.is_custom(kind) and not kinds.is_stateless(kind):
        return "a custom resource may stand for data"
    if kind == kinds.STATEFUL_SET and claims.are_deleted(obj, "whenDeleted"):
        return "its claims would be deleted with it"
    return _BY_KIND.get(kind, "")


def contents(obj: Object, others: Iterable[Object]) -> Object | None:
    """Returns one of the other objects that would be deleted with this Namespace or CRD."""
    kind = objects.group_kind(obj)
    if kind == kinds.NAMESPACE:
        return next((one for one in others if objects.namespace(one) == objects.name(obj)), None)
    if kind == kinds.CRD:
        defined = dig(obj, "spec", "group"), dig(obj, "spec", "names", "kind")
        return next((one for one in others if objects.group_kind(one) == defined), None)
    return None


def for_data_of(workload: Ref) -> str:
    return f"{_FOR_DATA}{workload} may need it"


def stored_reason(secret: Object, existing: Collection[Ref] | None) -> str:
    """Returns why an earlier run kept this Secret for a workload's claims, if that still holds.

    The workload is gone by now, so this is the one reason that a run cannot work out again.
    """
    notes = objects.annotations(secret)
    stored = notes.get(KEPT_BECAUSE, "")
    if not stored.startswith(_FOR_DATA):
        return ""
    names = filter(None, notes.get(KEPT_FOR_CLAIMS, "").split(","))
    refs = {Ref(*kinds.CLAIM, objects.namespace(secret), name) for name in names}
    are_gone = bool(refs) and existing is not None and refs.isdisjoint(existing)
    return "" if are_gone else stored


def without_stored_reason(obj: Object) -> Object:
    for key in (KEPT_BECAUSE, KEPT_FOR_CLAIMS):
        obj = content.with_value(obj, ("metadata", "annotations", key), None)
    return obj
