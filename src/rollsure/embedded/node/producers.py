"""The search of the embedded cluster for whatever would create a missing Secret or ConfigMap."""

from collections.abc import Iterable

from rollsure.core import producers
from rollsure.core.objects import Object, Ref, dig
from rollsure.embedded.api.store import Key, Store

RBAC = "rbac.authorization.k8s.io"


def find(store: Store, wanted: Key, started: Iterable[Object]) -> str:
    """The producer's name, or "". A pod counts if it names the object and may create it."""
    (_, kind), space, wanted_name = wanted
    if kind == "Secret":
        for obj in store.everything(space):
            if producers.declares_secret(obj, wanted_name):
                return str(Ref.of(obj))
    plural = f"{kind.lower()}s"
    for pod in started:
        if producers.mentions(pod, wanted_name) and _may_create(store, pod, plural, space):
            return f"the service account {pod['spec']['serviceAccountName']}"
    return ""


def _may_create(store: Store, pod: Object, plural: str, space: str) -> bool:
    bindings = store.all((RBAC, "RoleBinding"), space) + store.all((RBAC, "ClusterRoleBinding"))
    for binding in bindings:
        kind, role_name = (str(dig(binding, "roleRef", field)) for field in ("kind", "name"))
        role = store.get(((RBAC, kind), space if kind == "Role" else "", role_name))
        granted = producers.granted_resources(role, ["create"])
        if producers.is_bound(pod, binding) and granted & {plural, "*"}:
            return True
    return False
