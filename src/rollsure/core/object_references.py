"""The objects that an object of any kind names in its fields.

There is no schema for custom resources, so a reference is known by the name of its field, such as
`secretName`, or by a `kind` beside it. `references.py` says how a pod reads what it names.
"""

import re
from collections.abc import Container, Iterator
from functools import cache
from typing import Any, NamedTuple

from rollsure.core import kinds, objects
from rollsure.core.objects import Object, Ref, dig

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
        for item in value if isinstance(value, list) else [value]:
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
