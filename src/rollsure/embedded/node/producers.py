"""Tells a Secret or ConfigMap that is missing from one that a container or operator would make."""

import re
from collections.abc import Iterable

from rollsure.core import kinds, workloads
from rollsure.core.objects import Object, Ref, dig, group_kind, name, namespace
from rollsure.embedded.api.store import Key, Store

RBAC = "rbac.authorization.k8s.io"
# Where custom resources name the Secret that their operator writes.
_TARGETS = (
    ("secretName",),
    ("target", "name"),
    ("destination", "name"),
    ("writeConnectionSecretToRef", "name"),
)


def find(store: Store, wanted: Key, started: Iterable[Object]) -> str:
    """The producer, if there is one. A pod counts if it names the object and may create it."""
    (_, kind), space, wanted_name = wanted
    for obj in store.everything(space) if kind == "Secret" else ():
        if kinds.is_custom(group_kind(obj)) and wanted_name == _target(obj):
            return str(Ref.of(obj))
    for pod in started:
        if _mentions(pod, wanted_name) and _may_create(store, pod, f"{kind.lower()}s", space):
            return f"the service account {pod['spec']['serviceAccountName']}"
    return ""


def _target(obj: Object) -> object:
    named = (dig(obj, "spec", *path) for path in _TARGETS)
    return next(filter(None, named), name(obj) if obj["kind"].endswith("Secret") else None)


def _mentions(pod: Object, wanted: str) -> bool:
    texts = []
    for container in workloads.containers(pod["spec"]):
        texts += [*container.get("command", ()), *container.get("args", ())]
        texts += [variable.get("value", "") for variable in container.get("env", ())]
    return wanted in re.findall(r"[\w.-]+", " ".join(texts))


def _may_create(store: Store, pod: Object, plural: str, space: str) -> bool:
    account = "ServiceAccount", namespace(pod), pod["spec"]["serviceAccountName"]
    bindings = store.all((RBAC, "RoleBinding"), space) + store.all((RBAC, "ClusterRoleBinding"))
    for binding in bindings:
        subjects = [
            (dig(one, "kind"), dig(one, "namespace") or namespace(binding), dig(one, "name"))
            for one in _listed(binding, "subjects")
        ]
        kind, role = (str(dig(binding, "roleRef", field)) for field in ("kind", "name"))
        found = store.get(((RBAC, kind), space if kind == "Role" else "", role))
        if account in subjects and any(_allows(rule, plural) for rule in _listed(found, "rules")):
            return True
    return False


def _allows(rule: object, plural: str) -> bool:
    needs = ("verbs", "create"), ("resources", plural)
    return all(any(one in (value, "*") for one in _listed(rule, field)) for field, value in needs)


def _listed(holder: object, field: str) -> list[object]:
    found = dig(holder, field)
    return found if isinstance(found, list) else []
