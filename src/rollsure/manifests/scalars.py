"""YAML scalars as kubectl reads them: by go-yaml v2's rules, and then converted to JSON."""

import base64
import math
import re
import struct
from decimal import Decimal
from typing import Any

_WORDS: dict[str, Any] = {
    spelling: value
    for words, value in (
        ("y yes true on", True),
        ("n no false off", False),
        ("~ null", None),
        (".inf +.inf", math.inf),
        ("-.inf", -math.inf),
    )
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None, ".nan": math.nan, ".NaN": math.nan, ".NAN": math.nan}

MAY_RESOLVE = frozenset("+-.0123456789~yYnNtTfFoO") | {""}
"""A plain scalar that starts with anything else is a string."""

_INTEGER = re.compile(
    r"(?P<sign>[-+]?)(?:0[xX](?P<base16>[0-9a-fA-F]+)|0[bB](?P<base2>[01]+)"
    r"|0[oO]?(?P<base8>[0-7]+)|(?P<base10>0|[1-9][0-9]{0,19}))"
)
_SIGNED_BINARY = re.compile(r"0b([-+][01]{1,64})")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_FRACTION = re.compile(rf"\.{_DIGITS}(?:[eE][-+]?{_DIGITS})?")
_TAG = "tag:yaml.org,2002:"
_TAGGED_TYPES = {"int": int, "float": float, "bool": bool, "null": type(None)}
_INT64 = range(-(2**63), 2**63)


class ScalarError(ValueError):
    """An error with a cause and a fix. It never holds the scalar, which may be a password."""


def resolve(text: str) -> Any:
    """Returns the value of a scalar that has no quotes and no tag."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] == ".":
        return _float(text, text) if _FRACTION.fullmatch(text) else text
    if text[0] not in "+-0123456789":
        return text
    plain = text.replace("_", "")
    if found := _INTEGER.fullmatch(plain):
        base = str(found.lastgroup)
        number = int(found["sign"] + found[base], int(base.removeprefix("base")))
        if number in _INT64 or (not found["sign"] and number < 2**64):
            return number
    if _FLOAT.fullmatch(plain):
        return _float(plain, text)
    if (found := _SIGNED_BINARY.fullmatch(plain)) and int(found[1], 2) in _INT64:
        return int(found[1], 2)
    return text


def _float(digits: str, text: str) -> float | str:
    number = float(digits)
    return number if math.isfinite(number) else text


def resolve_tagged(text: str, tag: str) -> Any:
    name = tag.removeprefix(_TAG) if tag.startswith(_TAG) else ""
    if name == "binary":
        try:
            data = base64.b64decode(re.sub(r"[\r\n]", "", text), validate=True)
        except ValueError:
            raise ScalarError("a !!binary value is not base64", "Encode it again.") from None
        return replace_surrogates(data.decode(errors="surrogateescape"))
    if name not in _TAGGED_TYPES:
        return text
    value = resolve(text)
    if name == "float" and type(value) is int:
        return float(value)
    if type(value) is not _TAGGED_TYPES[name]:
        raise ScalarError(f"the value does not fit its !!{name} tag", "Remove the tag.")
    return value


def replace_surrogates(text: str) -> str:
    return re.sub("[\ud800-\udfff]", "\ufffd", text)


def to_json(number: int | float) -> int | float:
    """Returns the number as Go's JSON does, where a whole number that fits 64 bits is an int."""
    if isinstance(number, int):
        return number if -(2**63) <= number < 2**63 else float(number)
    if not math.isfinite(number):
        raise ScalarError("JSON has no infinity or NaN", "Put the value in quotes.")
    if number.is_integer() and (whole := int(Decimal(repr(number)))) in _INT64:
        return whole
    return number


def to_key(value: Any) -> str:
    """Returns a key as a string, as kubectl writes it for JSON."""
    if value is None:
        raise ScalarError("a key is empty or null", 'Name it, or put it in quotes: "null".')
    if not isinstance(value, float):
        return str(value).lower()
    single = _single(value)
    if not math.isfinite(single):
        return repr(single).replace("inf", ".inf").replace("nan", ".nan")
    # Go prints the fewest digits that name the same 32-bit float.
    spellings = (f"{single:.{digits}e}" for digits in range(9))
    shortest = next(text for text in spellings if _single(float(text)) == single)
    exact = Decimal(shortest)
    return f"{exact:f}" if -4 <= exact.adjusted() < 6 else shortest


def _single(number: float) -> float:
    try:
        return float(struct.unpack("<f", struct.pack("<f", number))[0])
    except OverflowError:
        return math.copysign(math.inf, number)
