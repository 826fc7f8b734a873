"""References: the ConfigMaps, Secrets and other objects that a pod spec names."""

import re
from collections.abc import Container, Iterator, Mapping
from copy import deepcopy
from functools import cache
from typing import Any, NamedTuple

from rollsure.core import kinds, objects, workloads
from rollsure.core.objects import Object, Ref, dig


class Reference(NamedTuple):
    kind: str  # ConfigMap, Secret, PersistentVolumeClaim or ServiceAccount
    name: str
    via: str  # env, envFrom, volume, subPath, imagePullSecrets or serviceAccountName
    key: str = ""
    optional: bool = False

    @property
    def is_read_once(self) -> bool:
        """A running container never sees a change to it."""
        return self.via in ("env", "envFrom", "subPath")

    def ref(self, namespace: str) -> Ref:
        return Ref("", self.kind, namespace, self.name)

    def is_met_by(self, obj: Object | None) -> bool:
        if obj is None or not self.key:
            return obj is not None
        return any(
            self.key in (obj.get(part) or ()) for part in ("data", "binaryData", "stringData")
        )


def of(spec: Object) -> list[Reference]:
    found = [*_from_environment(spec), *_from_volumes(spec)]
    for secret in spec.get("imagePullSecrets") or ():
        # The kubelet goes on without a pull secret that it cannot find.
        found.append(Reference("Secret", secret.get("name"), "imagePullSecrets", optional=True))
    if account := spec.get("serviceAccountName") or spec.get("serviceAccount"):
        found.append(Reference("ServiceAccount", account, "serviceAccountName"))
    return [reference for reference in dict.fromkeys(found) if reference.name]


def readable_secrets(pod: Object, namespace: str) -> set[Ref]:
    """Returns the Secrets that a pod's or a template's containers can read, and so may print."""
    return {
        item.ref(namespace)
        for item in of(pod.get("spec") or {})
        if item.kind == "Secret" and item.via != "imagePullSecrets"
    }


def renamed(spec: Object, names: Mapping[tuple[str, str], str]) -> Object:
    """Returns a pod spec that reads other ConfigMaps and Secrets. `names` is by kind and name."""
    spec = deepcopy(spec)
    holders = []
    for container in workloads.containers(spec):
        holders += [variable.get("valueFrom") or {} for variable in container.get("env") or ()]
        holders += container.get("envFrom") or ()
    for volume in spec.get("volumes") or ():
        holders += [volume, *dig(volume, "projected", "sources", default=())]
    for holder in holders:
        for kind, prefix in (("ConfigMap", "configMap"), ("Secret", "secret")):
            for source in filter(None, (holder.get(prefix + end) for end in ("", "Ref", "KeyRef"))):
                field = "secretName" if "secretName" in source else "name"
                if (kind, source.get(field)) in names:
                    source[field] = names[kind, source[field]]
    return spec


def _from_environment(spec: Object) -> Iterator[Reference]:
    for container in workloads.containers(spec):
        for kind, prefix in (("ConfigMap", "configMap"), ("Secret", "secret")):
            for variable in container.get("env") or ():
                if source := dig(variable, "valueFrom", f"{prefix}KeyRef"):
                    yield _to(kind, source, "env", source.get("key") or "")
            for item in container.get("envFrom") or ():
                if source := item.get(f"{prefix}Ref"):
                    yield _to(kind, source, "envFrom")


def _from_volumes(spec: Object) -> Iterator[Reference]:
    copied = {
        mount.get("name")
        for container in workloads.containers(spec)
        for mount in container.get("volumeMounts") or ()
        if mount.get("subPath") or mount.get("subPathExpr")
    }
    for volume in spec.get("volumes") or ():
        via = "subPath" if volume.get("name") in copied else "volume"
        if claim := dig(volume, "persistentVolumeClaim", "claimName"):
            yield Reference("PersistentVolumeClaim", claim, "volume")
        for part in (volume, *dig(volume, "projected", "sources", default=())):
            for kind, field in (("ConfigMap", "configMap"), ("Secret", "secret")):
                if source := part.get(field):
                    keys = [item.get("key") or "" for item in source.get("items") or ()]
                    yield from (_to(kind, source, via, key) for key in keys or [""])


def _to(kind: str, source: Object, via: str, key: str = "") -> Reference:
    name = source.get("secretName") or source.get("name") or ""
    return Reference(kind, name, via, key, bool(source.get("optional")))


# Other words that a field may use for the kind.
_SYNONYMS = {
    "Gateway": "parent",
    "PersistentVolume": "^volume(?=name)",
    "PersistentVolumeClaim": "claim",
    "Secret": "certificate|credential",
    "Service": "backend|host",
}
# A custom resource may name these in a field of any name.
_IN_ANY_FIELD = kinds.CONFIG | {kinds.SERVICE_ACCOUNT}
_NOT_READ = ("apiVersion", "kind", "metadata", "status")
_LABELS = frozenset({"labels", "matchLabels", "matchExpressions", "nodeSelector", "selector"})
# The `name` of an item in one of these lists is the item's own.
_NAMED_ITEMS = frozenset(
    {"containers", "initContainers", "env", "ports", "volumes", "volumeMounts", "metadata"}
)


class ObjectReference(NamedTuple):
    name: str
    namespace: str
    """Empty where an object outside namespaces does not say."""
    field: str
    kind: str = ""
    """Empty where only the field's name tells."""
    is_optional: bool = False
    is_free_form: bool = False
    """The field's name need not say which kind it is for."""

    def may_mean(self, ref: Ref) -> bool:
        if self.name != ref.name or (ref.namespace and self.namespace not in ("", ref.namespace)):
            return False
        if self.kind:
            return self.kind == ref.kind
        if _is_field_for(self.field, ref.kind):
            return True
        may_be_any = self.is_free_form and not _is_field_for(self.field, "Service")
        return may_be_any and ref.group_kind in _IN_ANY_FIELD


def find(obj: Object, names: Container[str]) -> Iterator[ObjectReference]:
    """The places where the object may refer to something with one of those names."""
    kind, namespace = objects.group_kind(obj), objects.namespace(obj)
    for key, text in objects.annotations(obj).items():
        for item in text.split(","):
            where, _, name = item.strip().rpartition("/")
            if name in names:
                field = key.rpartition("/")[2]
                yield ObjectReference(name, where or namespace, field, is_free_form=bool(where))
    if kind in kinds.CONFIG:
        return
    body = {key: value for key, value in obj.items() if key not in _NOT_READ}
    if kind == kinds.CRD:
        body = dig(obj, "spec", "conversion", default={})
    for found in _in_mapping(body, "", names):
        yield found._replace(
            namespace=found.namespace or namespace, is_free_form=kinds.is_custom(kind)
        )


def _in_mapping(mapping: Object, parent: str, names: Container[str]) -> Iterator[ObjectReference]:
    for key, value in mapping.items():
        if key in _LABELS or (key == "name" and parent in _NAMED_ITEMS):
            continue
        items = value if isinstance(value, list) else [value]
        for item in items:
            if isinstance(item, dict):
                yield from _in_mapping(item, key, names)
            elif isinstance(item, str) and item.rpartition("/")[2] in names:
                yield from _references(item, key, parent, mapping)


def _references(text: str, key: str, parent: str, siblings: Object) -> Iterator[ObjectReference]:
    where, _, name = text.rpartition("/")
    # `secretName` goes with `secretNamespace`, as `name` does with `namespace`.
    where = where or _text(siblings.get(f"{key}space"))
    found = ObjectReference(
        name,
        where,
        field=parent if key == "name" else key,
        kind=_text(siblings.get("kind")) if key == "name" else "",
        is_optional=siblings.get("optional") is True,
    )
    yield found
    # A `namespace` beside `secretName` may be the Secret's, or stand for something else.
    if not where and (beside := _text(siblings.get("namespace"))):
        yield found._replace(namespace=beside)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else ""


@cache
def _is_field_for(field: str, kind: str) -> bool:
    """For example `secretName`, `imagePullSecrets`, `secretKeyRef` and `auth-secret`."""
    words = "|".join(filter(None, (re.escape(kind.lower()), _SYNONYMS.get(kind))))
    letters = re.sub("[^a-z]", "", field.lower())
    return bool(re.search(f"({words})s?(key)?(ref|reference)?s?(name)?s?$", letters))
