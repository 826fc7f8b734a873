"""Objects built in Python: plain dicts, and the models of other Kubernetes libraries."""

import base64
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from typing import Any

from rollsure.core.errors import InputError
from rollsure.core.manifest import FieldPath, Manifest, format_field_path
from rollsure.manifests import limits, lists, scalars, validate


def from_objects(objects: Iterable[object]) -> list[Manifest]:
    """Validated copies. Each is placed as `<object N>`, counting from 1."""
    manifests: list[Manifest] = []
    for number, given in enumerate(_each(objects), 1):
        name = f"<object {number}>"
        origin = given if isinstance(given, Manifest) else Manifest({})
        value = _plain(origin.object if given is origin else given, name, ())
        # A cdk8s Chart gives a list.
        for obj in value if isinstance(value, list) else [value]:
            manifests += lists.flatten(
                Manifest(obj, origin.file or name, origin.line, origin.locate)
            )
        limits.check_count(len(manifests), name)
    if not manifests:
        raise InputError("the input is empty: no objects", fix="Pass at least one object.")
    validate.release(manifests)
    return manifests


def _each(objects: object) -> Iterator[object]:
    """One object given alone is taken too: iterating over a dict would give its keys."""
    is_many = isinstance(objects, Iterable) and not isinstance(objects, Mapping | str | bytes)
    for given in objects if isinstance(objects, Iterable) and is_many else [objects]:
        if hasattr(given, "synth_yaml"):  # a cdk8s App
            yield from getattr(given, "charts", ())
        elif given is not None:  # yaml.safe_load_all gives None for an empty document
            yield given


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
    # The official client first: its to_dict() gives Python's names, not the API's.
    if isinstance(names := getattr(model, "attribute_map", None), dict):
        fields = {key: getattr(model, attribute) for attribute, key in names.items()}
        return {key: part for key, part in fields.items() if part is not None}
    for method in ("to_dict", "to_json"):  # lightkube and kr8s; cdk8s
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
