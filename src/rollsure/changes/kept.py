"""What is never deleted, reverted or pruned, because it may hold data or cannot be undone."""

import json
from collections.abc import Collection, Iterable
from typing import NamedTuple

from rollsure.core import kinds, objects, references, workloads
from rollsure.core.objects import Object, Ref, dig
from rollsure.readiness import directives

ANNOTATION = "rollsure/rollback"
MARKED_KEEP = "it is marked helm.sh/resource-policy: keep"
NEEDABLE = kinds.CONFIG | {kinds.SERVICE_ACCOUNT}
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
    allowed = ["true", "false", *(["barrier"] if objects.group_kind(obj) == kinds.JOB else [])]
    directives.annotation(obj, directives.one_of(*allowed), ANNOTATION)


def setting(obj: Object) -> str:
    return objects.annotations(obj).get(ANNOTATION, "").strip().lower()


def reason(obj: Object, *, deleting: bool = True) -> str:
    """Why it is kept; empty if it is not."""
    if override := setting(obj):
        return "" if override == "true" else f'it is marked {ANNOTATION}: "{override}"'
    if is_marked_keep(obj):
        return MARKED_KEEP
    if objects.group_kind(obj) == kinds.JOB:
        return "what a Job did cannot be undone"
    return data_at_stake(obj) if deleting or objects.group_kind(obj) != kinds.STATEFUL_SET else ""


def is_marked_keep(obj: Object) -> bool:
    return objects.annotations(obj).get("helm.sh/resource-policy", "").strip().lower() == "keep"


def data_at_stake(obj: Object) -> str:
    """Why deleting it may lose data; empty if it cannot."""
    kind = objects.group_kind(obj)
    if kinds.is_custom(kind) and not kinds.is_stateless(kind):
        return "a custom resource may stand for data"
    if kind == kinds.STATEFUL_SET and deletes_claims(obj, "whenDeleted"):
        return "its claims would be deleted with it"
    return _BY_KIND.get(kind, "")


def deletes_claims(obj: Object, when: str) -> bool:
    policy = dig(obj, "spec", "persistentVolumeClaimRetentionPolicy", when)
    return policy == "Delete" and bool(dig(obj, "spec", "volumeClaimTemplates"))


def has_data(workload: Object) -> bool:
    """Its claims outlive it, and may be unreadable without its passwords and keys."""
    found = references.of(workloads.pod_spec(workload))
    mounts_claim = any(item.kind == "PersistentVolumeClaim" for item in found)
    return mounts_claim or bool(dig(workload, "spec", "volumeClaimTemplates"))


def needed_by(
    users: Iterable[Object], candidates: Iterable[Ref], why: str = "{} needs it"
) -> dict[Ref, str]:
    """The candidates that those objects name, each with the reason to keep it."""
    wanted = {ref for ref in candidates if ref.group_kind in NEEDABLE}
    found = {}
    for user in users if wanted else ():
        namespace = objects.namespace(user)
        named = {item.ref(namespace) for item in references.of(workloads.pod_spec(user))}
        if not workloads.template(user) and objects.group_kind(user) != kinds.CRD:
            # Any field of a custom resource or a volume may name a Secret.
            text = json.dumps(user.get("spec"))
            named = {
                ref
                for ref in wanted
                if namespace in ("", ref.namespace) and f'"{ref.name}"' in text
            }
        found.update(dict.fromkeys(named & wanted, why.format(Ref.of(user))))
    return found


def holders(candidates: Iterable[Object], staying: Collection[Ref]) -> dict[Ref, str]:
    """The namespaces and CRDs whose deletion would take along something that stays."""
    return {
        Ref.of(obj): f"{inside} would go with it"
        for obj in candidates
        if objects.group_kind(obj) in (kinds.NAMESPACE, kinds.CRD)
        and (inside := next((ref for ref in staying if _contains(obj, ref)), None))
    }


def _contains(obj: Object, ref: Ref) -> bool:
    if objects.group_kind(obj) == kinds.NAMESPACE:
        return ref.namespace == objects.name(obj)
    return ref.group_kind == (dig(obj, "spec", "group"), dig(obj, "spec", "names", "kind"))


def keys_to_data(users: Iterable[Object], candidates: Iterable[Ref]) -> dict[Ref, str]:
    """The Secrets of those workloads whose claims outlive them."""
    secrets = [ref for ref in candidates if ref.group_kind == kinds.SECRET]
    return needed_by(filter(has_data, users), secrets, "the data of {} may need it")
