"""Manifests from Python objects: plain dicts, and the models of other Kubernetes libraries."""

import base64
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from typing import Any

from rollsure.core.errors import InputError
from rollsure.core.manifest import FieldPath, Manifest, format_field_path
from rollsure.core.objects import Object
from rollsure.manifests import documents, limits, scalars, validate

# The official client's classes, such as V1Deployment, give no group.
_MODEL_NAME = re.compile(r"(V[0-9]+)([A-Z]\w+)")
_GROUPS = {
    kind: group
    for group, kinds in {
        "": """ConfigMap Endpoints LimitRange Namespace PersistentVolume PersistentVolumeClaim Pod
            ReplicationController ResourceQuota Secret Service ServiceAccount""",
        "apiextensions.k8s.io": "CustomResourceDefinition",
        "apps": "DaemonSet Deployment ReplicaSet StatefulSet",
        "autoscaling": "HorizontalPodAutoscaler",
        "batch": "CronJob Job",
        "networking.k8s.io": "Ingress IngressClass NetworkPolicy",
        "policy": "PodDisruptionBudget",
        "rbac.authorization.k8s.io": "ClusterRole ClusterRoleBinding Role RoleBinding",
        "scheduling.k8s.io": "PriorityClass",
        "storage.k8s.io": "StorageClass",
    }.items()
    for kind in kinds.split()
}


def from_objects(objects: Iterable[object]) -> list[Manifest]:
    """Returns validated copies. The place of each is `<object N>`, counting from 1."""
    manifests: list[Manifest] = []
    for number, given in enumerate(_each(objects), 1):
        name = f"<object {number}>"
        origin = given if isinstance(given, Manifest) else Manifest({})
        value = _plain(origin.object if given is origin else given, name, ())
        if isinstance(value, dict):
            value = _implied_type(given) | value
        # A cdk8s Chart gives a list.
        for obj in value if isinstance(value, list) else [value]:
            manifests += documents.flatten(
                Manifest(obj, origin.file or name, origin.line, origin.locate)
            )
        limits.check_count(len(manifests), name)
    if not manifests:
        raise InputError("the input is empty: no objects", fix="Pass at least one object.")
    validate.release(manifests)
    return manifests


def _each(objects: Any) -> Iterator[object]:
    # A single object is accepted too. Iterating over it would give its fields.
    is_one = isinstance(objects, Mapping | str | bytes) or hasattr(type(objects), "to_dict")
    for given in objects if isinstance(objects, Iterable) and not is_one else [objects]:
        if hasattr(type(given), "synth_yaml"):  # It is a cdk8s App.
            yield from given.charts
        elif given is not None:  # yaml.safe_load_all gives None for an empty document.
            yield given


def _implied_type(given: object) -> Object:
    """Returns the apiVersion and kind of a model's class, since the model itself may lack them."""
    # It is a lightkube model.
    if resource := getattr(getattr(type(given), "_api_info", None), "resource", None):
        group, version, kind = resource.group, resource.version, resource.kind
    elif (named := _MODEL_NAME.fullmatch(type(given).__name__)) and named[2] in _GROUPS:
        group, version, kind = _GROUPS[named[2]], named[1].lower(), named[2]
    else:
        return {}
    return {"apiVersion": f"{group}/{version}".lstrip("/"), "kind": kind}


def _plain(value: Any, name: str, path: FieldPath) -> Any:
    if isinstance(value, Enum):
        value = value.value
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str | bytes | int | float | Decimal | date):
        return _scalar(value, name, path)
    if len(path) >= limits.DEEPEST:
        raise limits.too_deep(name)
    if not isinstance(value, Mapping | list | tuple):
        value = _unwrap(value, name, path)
    if not isinstance(value, Mapping):
        return [_plain(item, name, (*path, index)) for index, item in enumerate(value)]
    keys = [_key(key, name, path) for key in value]
    parts = zip(keys, value.values(), strict=True)
    return {key: _plain(part, name, (*path, key)) for key, part in parts}


def _scalar(value: str | bytes | int | float | Decimal | date, name: str, path: FieldPath) -> Any:
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, datetime):
        moment = value.astimezone(UTC) if value.tzinfo else value
        return f"{moment.replace(tzinfo=None).isoformat()}Z"
    if isinstance(value, date):
        return value.isoformat()
    try:
        return scalars.to_json(int(value) if isinstance(value, int) else float(value))
    except (ValueError, OverflowError):
        raise _not_json(name, path, "is a number that JSON cannot hold") from None


def _key(key: Any, name: str, path: FieldPath) -> str:
    if not isinstance(key, str | int | float | date | Enum):
        raise _not_json(name, path, f"has a key of type {type(key).__name__}")
    plain = _plain(key, name, path)
    return plain if isinstance(plain, str) else scalars.to_key(plain)


def _unwrap(model: Any, name: str, path: FieldPath) -> Any:
    # The official client comes first, because its to_dict() gives Python's names, not the API's.
    if isinstance(names := getattr(model, "attribute_map", None), dict):
        fields = {key: getattr(model, attribute) for attribute, key in names.items()}
        return {key: part for key, part in fields.items() if part is not None}
    # lightkube and kr8s have the first; cdk8s has the second.
    for method in ("to_dict", "to_json"):
        if callable(convert := getattr(model, method, None)) and not isinstance(model, type):
            value = convert()
            if isinstance(value, Mapping | list):
                return value
    raise _not_json(name, path, f"is of type {type(model).__name__}")


def _not_json(name: str, path: FieldPath, cause: str) -> InputError:
    return InputError(
        f"{name}: {format_field_path(path) or 'the object'} {cause}",
        fix="Use dicts, lists, strings and numbers, or kubernetes, lightkube or cdk8s objects.",
    )
