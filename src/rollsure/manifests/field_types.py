"""Holds an object against the table of shapes. No message quotes a value: any may be a secret."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from rollsure.core import quantities, shapes, spelling
from rollsure.core.errors import InputError
from rollsure.core.manifest import FieldPath
from rollsure.manifests import yaml_errors

_BASE64 = re.compile(r"[A-Za-z0-9+/]*+={0,2}")
_FOUND = {
    str: "a string",
    int: "a number",
    float: "a fraction",
    bool: "a boolean",
    list: "a list",
    dict: "a mapping",
}


class _MismatchError(Exception):
    def __init__(self, cause: str, fix: str, path: FieldPath = ()) -> None:
        self.cause = cause
        self.fix = fix
        self.path = path


class _Scalar(NamedTuple):
    fits: Callable[[Any], object]
    wanted: str
    fix: str
    zero: Any  # what the API server makes of a null in a list or a mapping


@lru_cache(maxsize=256)
def _quantity_fix(text: str) -> str:
    try:
        quantities.parse(text)
    except InputError as error:
        return error.fix
    return ""


def _is_base64(value: Any) -> bool:
    if type(value) is not str:
        return False
    joined = value.replace("\n", "").replace("\r", "")
    return len(joined) % 4 == 0 and bool(_BASE64.fullmatch(joined))


_SCALARS = {
    "any": _Scalar(lambda _: True, "", "", None),
    "str": _Scalar(lambda value: type(value) is str, "a string", "Put the value in quotes.", ""),
    "int": _Scalar(
        lambda value: type(value) is int, "a whole number", "Write digits, without quotes.", 0
    ),
    "bool": _Scalar(
        lambda value: type(value) is bool,
        "a boolean",
        "Write true or false, without quotes.",
        False,
    ),
    "port": _Scalar(
        lambda value: type(value) in (int, str), "a port", "Write its number or its name.", 0
    ),
    "count": _Scalar(
        lambda value: (
            type(value) is int or (type(value) is str and re.fullmatch("[0-9]{1,19}%", value))
        ),
        "a whole number or a percentage",
        "Write it like 1, without quotes, or like 25%.",
        0,
    ),
    "quantity": _Scalar(
        lambda value: (
            type(value) in (int, float) or (type(value) is str and not _quantity_fix(value))
        ),
        "a quantity",
        "Write it like 250m, 2 or 512Mi.",
        "0",
    ),
    "base64": _Scalar(
        _is_base64,
        "base64",
        "Encode it with base64, or move plain text to stringData (in a ConfigMap, to data).",
        "",
    ),
}


def _conform(value: Any, type_: str) -> None:
    """Raises MismatchError, and puts the server's zero value for a null item of a collection."""
    if scalar := _SCALARS.get(type_):
        if not scalar.fits(value):
            is_typed = type_ == "quantity" and type(value) is str
            raise _mismatch(value, scalar.wanted, _quantity_fix(value) if is_typed else scalar.fix)
    elif type_[0] == "[":
        if type(value) is not list:
            raise _mismatch(value, "a list", "Start each item with a dash, or write [a, b].")
        _conform_items(value, range(len(value)), type_[1:-1])
    elif type(value) is not dict:
        fix = "Remove the dashes" if type(value) is list else "Check the indentation"
        raise _mismatch(value, "a mapping", f"{fix}, and write key: value on each line.")
    elif shape := shapes.shape(type_):
        _conform_fields(value, shape)
    elif type_ != "{any}":
        _conform_items(value, value, type_[1:-1])


def _conform_items(items: Any, steps: Any, type_: str) -> None:
    for step in steps:
        if items[step] is None:
            items[step] = _SCALARS[type_].zero if type_ in _SCALARS else {}
        try:
            _conform(items[step], type_)
        except _MismatchError as error:
            error.path = (step, *error.path)
            raise


def _conform_fields(value: dict[str, Any], shape: shapes.Shape) -> None:
    for name, part in value.items():
        type_ = shape.fields.get(name)
        if type_ is None or part is None or (type_ == "str" and type(part) is str):
            continue
        try:
            _conform(part, type_)
        except _MismatchError as error:
            error.path = (name, *error.path)
            raise
    for name in shape.required:
        if value.get(name) is None:
            raise _missing(name, [key for key in value if key not in shape.fields])


def _missing(name: str, others: list[str]) -> _MismatchError:
    if typo := next((key for key in others if spelling.nearest(key, [name])), None):
        return _MismatchError("is not a field", f"Did you mean {name}?", (typo,))
    return _MismatchError("is missing", "Add it, or check the dashes and indentation.", (name,))


def _mismatch(value: Any, wanted: str, fix: str) -> _MismatchError:
    if type(value) is str and "{{" in value:
        return _unrendered()
    if type(value) is str and re.search(r"\$[{(]?[A-Za-z_]", value) and wanted != "base64":
        fix = "It looks like a variable that was not replaced: run envsubst or your renderer first."
    elif wanted == "a string" and type(value) is bool:
        fix = "Put the value in quotes: YAML reads y, n, yes, no, on and off as booleans too."
    elif wanted == "a string" and type(value) in (list, dict):
        fix = "Put the value in quotes, or start a block of text with |."
    is_malformed = type(value) is str and wanted in ("base64", "a quantity")
    return _MismatchError(
        f"is not {wanted}" if is_malformed else f"must be {wanted}, not {_FOUND[type(value)]}", fix
    )


def _unrendered(*path: str | int) -> _MismatchError:
    return _MismatchError(
        "holds a {{ }} template that is not rendered", yaml_errors.RENDER_FIX, path
    )
