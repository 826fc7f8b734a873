"""Finds an object's users, which are the other objects that name it, and the kinds to search."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from rollsure.changes import order
from rollsure.changes.ownership import CANARY_LABEL
from rollsure.cluster.protocol import Query, Resource
from rollsure.core import kinds, objects, pods, references, workloads
from rollsure.core.errors import InputError
from rollsure.core.objects import GroupKind, Object, Ref, dig
from rollsure.core.references import ObjectReference

_RBAC = "rbac.authorization.k8s.io"
_ROLE_BINDING = (_RBAC, "RoleBinding")
BINDINGS = (_ROLE_BINDING, (_RBAC, "ClusterRoleBinding"))
_WEBHOOKS = tuple(
    ("admissionregistration.k8s.io", f"{verb}WebhookConfiguration")
    for verb in ("Mutating", "Validating")
)
_WITH_PODS = (kinds.POD, *sorted(kinds.SERVING), kinds.JOB, kinds.CRON_JOB)
_INGRESS_CLASS = ("networking.k8s.io", "IngressClass")

# For each kind, the built-in kinds that can name it. A custom resource can name any kind.
_BUILT_IN_USERS: dict[GroupKind, tuple[GroupKind, ...]] = {
    kinds.SECRET: (
        *(*_WITH_PODS, kinds.SERVICE_ACCOUNT, kinds.INGRESS),
        *(kinds.SERVICE, kinds.CLAIM, kinds.VOLUME, kinds.STORAGE_CLASS, *_WEBHOOKS),
    ),
    kinds.CONFIG_MAP: (*_WITH_PODS, kinds.INGRESS, _INGRESS_CLASS),
    kinds.SERVICE_ACCOUNT: (*_WITH_PODS, *BINDINGS, kinds.SECRET),
    kinds.SERVICE: (kinds.INGRESS, kinds.STATEFUL_SET, kinds.API_SERVICE, *_WEBHOOKS),
    kinds.STORAGE_CLASS: (kinds.CLAIM, kinds.STATEFUL_SET),
    _INGRESS_CLASS: (kinds.INGRESS,),
    (_RBAC, "Role"): (_ROLE_BINDING,),
    (_RBAC, "ClusterRole"): BINDINGS,
    ("scheduling.k8s.io", "PriorityClass"): _WITH_PODS,
    ("node.k8s.io", "RuntimeClass"): _WITH_PODS,
    **dict.fromkeys(kinds.SERVING, (kinds.AUTOSCALER,)),
}
# These kinds must be searched. Any account that deploys to a namespace can be allowed to list them.
_REQUIRED = frozenset({*_WITH_PODS, kinds.SERVICE_ACCOUNT, kinds.INGRESS})
# These groups hold reviews, metrics and reports. They use no other object, and can be very large.
_REPORTING_GROUPS = (
    "authentication.k8s.io",
    "authorization.k8s.io",
    "metrics.k8s.io",
    "aquasecurity.github.io",
    "openreports.io",
    "reports.kyverno.io",
    "wgpolicyk8s.io",
)


class Search(NamedTuple):
    """One kind to list, in order to find the users of some objects."""

    query: Query
    is_namespaced: bool
    targets: list[Ref]
    is_required: bool
    """If this kind cannot be listed, there is no proof that the targets are unused."""


class Use(NamedTuple):
    user: Object
    target: Ref
    is_optional: bool = False


def searches(targets: Collection[Ref], served: Iterable[Resource]) -> list[Search]:
    """Returns the kinds to list. `served` has the preferred version of each kind first."""
    found: dict[GroupKind, Search] = {}
    for resource in served:
        query = Query(resource.api_version, resource.kind)
        kind = query.group_kind
        if kind in found:
            continue
        if kinds.is_custom(kind):
            named = [] if kind[0].endswith(_REPORTING_GROUPS) else list(targets)
        else:
            named = [ref for ref in targets if kind in _BUILT_IN_USERS.get(ref.group_kind, ())]
        found[kind] = Search(query, resource.namespaced, named, kind in _REQUIRED)
    return [search for search in found.values() if search.targets]


class Index:
    """Holds objects by name, so that one pass over a user finds all of them that it names."""

    def __init__(self, targets: Iterable[Ref]) -> None:
        self._by_name: defaultdict[str, list[Ref]] = defaultdict(list)
        for ref in targets:
            self._by_name[ref.name].append(ref)

    def uses(self, user: Object) -> Iterator[Use]:
        for found in (*references.find(user, self._by_name), *_depends_on(user)):
            for ref in self._by_name.get(found.name, ()):
                if found.may_mean(ref) and ref != Ref.of(user):
                    yield Use(user, ref, found.is_optional)

    def named_by(self, users: Iterable[Object]) -> set[Ref]:
        return {use.target for user in users for use in self.uses(user)}


def _depends_on(user: Object) -> Iterator[ObjectReference]:
    # Another team's malformed annotation is no reason to stop this run.
    with suppress(InputError):
        for ref in order.dependencies(user):
            yield ObjectReference(ref.name, ref.namespace or objects.namespace(user), "", ref.kind)


def is_active(obj: Object) -> bool:
    """Returns False for an object that is being deleted, or will never start a container again."""
    kind = objects.group_kind(obj)
    if objects.is_terminating(obj):
        return False
    if kind == kinds.JOB:
        return not (objects.is_true(obj, "Complete") or objects.is_true(obj, "Failed"))
    if kind == kinds.REPLICA_SET and objects.controller_uid(obj):
        return workloads.replicas(obj) > 0
    return kind != kinds.POD or not pods.is_finished(obj)


def owners_first(found: Iterable[Object]) -> list[Object]:
    """Sorts owners before what they control, so that a reason names a Deployment, not its pod."""
    return sorted(found, key=lambda obj: (bool(objects.controller_uid(obj)), Ref.of(obj)))


def without_dependents(live: Sequence[Object], owners: Collection[Ref]) -> list[Object]:
    """Leaves out those owners and what they control, such as a Deployment's pods."""
    parents = {Ref.of(obj): _controller(obj) for obj in live}

    def goes(ref: Ref | None) -> bool:
        seen = set()
        while ref is not None and ref not in owners and ref not in seen:
            seen.add(ref)
            ref = parents.get(ref)
        return ref in owners

    return [obj for obj in live if not goes(Ref.of(obj))]


def owned_data(owners: Iterable[Object], found: Iterable[Object]) -> dict[Ref, Ref]:
    """Returns, for each owner, one of the claims or Secrets that has an owner reference to it."""
    owned = {
        owner.get("uid"): Ref.of(obj)
        for obj in found
        if not (objects.is_terminating(obj) or CANARY_LABEL in objects.labels(obj))
        for owner in dig(obj, "metadata", "ownerReferences", default=())
    }
    return {Ref.of(obj): owned[objects.uid(obj)] for obj in owners if objects.uid(obj) in owned}


def may_own_data(obj: Object) -> bool:
    """An account's pull secret and a Service's certificate are not data: they are issued again."""
    return objects.group_kind(obj) not in (kinds.SERVICE, kinds.SERVICE_ACCOUNT)


def _controller(obj: Object) -> Ref | None:
    is_canary = CANARY_LABEL in objects.labels(obj)
    for owner in dig(obj, "metadata", "ownerReferences", default=()):
        if (owner.get("controller") or is_canary) and "kind" in owner:
            return Ref.to(owner["apiVersion"], owner["kind"], objects.namespace(obj), owner["name"])
    return None
