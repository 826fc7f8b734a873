"""What a round trip through the API server's Go types does to a manifest.

Wrong types are refused, zero values vanish and quantities become canonical, so a manifest compares
equal to the live object that it made.
"""

import base64
import copy
import difflib
import math
from fractions import Fraction
from typing import Any

from rollsure.cluster.protocol import ApiError
from rollsure.core import kinds, quantities
from rollsure.core.errors import InputError
from rollsure.core.objects import Object, group_kind
from rollsure.embedded.api import schema
from rollsure.embedded.api.schema import Closed, Scalar

_OMITTED_WHEN_ZERO = frozenset(
    {"hostIPC", "hostNetwork", "hostPID", "hostPort", "initialDelaySeconds", "minReadySeconds"}
    | {"nodePort", "paused", "readOnly", "stdin", "stdinOnce", "targetPort", "tty"}
    | {"failureThreshold", "periodSeconds", "successThreshold", "timeoutSeconds"}
)
_KEPT_WHEN_EMPTY = frozenset({"storageClassName"})
_EXPECTED = {
    str: "string",
    int: "numeric (int or float)",
    bool: "boolean",
    dict: "map",
    list: "list",
}


class _MismatchError(Exception):
    pass


def decode(obj: Object) -> Object:
    """A copy that shares nothing with the caller's object."""
    type_ = schema.TYPES.get(group_kind(obj))
    try:
        if type_:
            decoded: Object = _decoded(obj, type_, "")
        else:
            metadata = _decoded(obj.get("metadata") or {}, schema.METADATA, ".metadata")
            decoded = {**copy.deepcopy(obj), "metadata": metadata}
    except _MismatchError as error:
        message = f"failed to create typed patch object ({obj['apiVersion']}, Kind={obj['kind']})"
        raise ApiError(400, "BadRequest", f"{message}: {error}") from None
    decoded.setdefault("metadata", {}).pop("managedFields", None)
    if group_kind(obj) == kinds.SECRET:
        for key, text in decoded.pop("stringData", {}).items():
            encoded = base64.b64encode(text.encode(errors="replace")).decode()
            decoded.setdefault("data", {})[key] = encoded
    return decoded


def with_zeros(decoded: Any, given: Any) -> Any:
    """Puts back the zeros that the manifest spells out, since applying one resets its field."""
    if isinstance(decoded, list) and isinstance(given, list):
        return list(map(with_zeros, decoded, given))
    if not (isinstance(decoded, dict) and isinstance(given, dict)):
        return decoded
    zeros = {
        name: item
        for name, item in given.items()
        if (name in _OMITTED_WHEN_ZERO and item == 0) or (name, item) == ("value", "")
    }
    return zeros | {name: with_zeros(item, given.get(name)) for name, item in decoded.items()}


def _decoded(value: Any, type_: Any, path: str) -> Any:
    if type_ is None:
        if not isinstance(value, dict | list):
            return value
        type_ = {} if isinstance(value, dict) else [None]
    if isinstance(type_, dict):
        _expect(value, dict, path)
        if "*" in type_:
            return _map(value, type_["*"], path)
        return _struct(value, type_, path)
    if isinstance(type_, list):
        _expect(value, list, path)
        return [_decoded(item, type_[0], f"{path}[{at}]") for at, item in enumerate(value)]
    if type_ is Scalar.QUANTITY:
        return _quantity(value, path)
    if type_ is Scalar.INT_OR_STRING:
        type_ = str if isinstance(value, str) else int
    if type_ is int and isinstance(value, float) and value.is_integer():
        return int(value)
    _expect(value, type_, path)
    return value


def _map(value: Object, type_: Any, path: str) -> Object:
    if type_ is None:
        return copy.deepcopy(value)
    empty = "" if type_ is str else 0
    return {k: _decoded(empty if v is None else v, type_, f"{path}.{k}") for k, v in value.items()}


def _struct(value: Object, fields: Object, path: str) -> Object:
    decoded = {}
    for name, item in value.items():
        if name not in fields and isinstance(fields, Closed) and _is_a_slip(name, fields):
            raise _MismatchError(f"{path}.{name}: field not declared in schema")
        if item is None:
            continue
        type_ = fields.get(name)
        item = _decoded(item, type_, f"{path}.{name}")
        is_map = isinstance(type_, dict) and "*" in type_
        is_empty = item == [] or (item == "" and name not in _KEPT_WHEN_EMPTY)
        if not (is_empty or (not item and (is_map or name in _OMITTED_WHEN_ZERO))):
            decoded[name] = item
    return decoded


def _is_a_slip(name: str, fields: Closed) -> bool:
    """Misspelt, or indented wrongly. Any other name may belong to a newer Kubernetes."""
    return name in _FIELD_NAMES or bool(difflib.get_close_matches(name, fields, cutoff=0.85))


def _field_names(type_: Any) -> set[str]:
    if isinstance(type_, list):
        return _field_names(type_[0])
    if not isinstance(type_, dict):
        return set()
    return set(type_).union(*map(_field_names, type_.values()))


_FIELD_NAMES = _field_names(schema.TYPES[kinds.DEPLOYMENT])


def _expect(value: Any, type_: type, path: str) -> None:
    # Only the type is named, since the value may be a Secret's.
    if not isinstance(value, type_) or (type_ is int and isinstance(value, bool)):
        found = _EXPECTED.get(type(value), "null" if value is None else type(value).__name__)
        raise _MismatchError(f"{path}: expected {_EXPECTED[type_]}, got {found}")


def _quantity(value: Any, path: str) -> str:
    try:
        amount = quantities.parse(value)
    except InputError as error:
        raise _MismatchError(f"{path}: {error.summary}") from None
    rounded = Fraction(math.ceil(amount * 1000), 1000)
    return quantities.to_text(rounded, binary=str(value).endswith("i"))
