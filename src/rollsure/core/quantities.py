"""Resource quantities (`250m`, `1.5Gi`, `1e3`) as exact numbers."""

import math
import re
from fractions import Fraction

from rollsure.core.errors import InputError

_BINARY = {f"{letter}i": Fraction(1024) ** (power + 1) for power, letter in enumerate("KMGTPE")}
_DECIMAL = {
    suffix: Fraction(1000) ** (power - 3)
    for power, suffix in enumerate(("n", "u", "m", "", "k", "M", "G", "T", "P", "E"))
}
_SUFFIXES = _BINARY | _DECIMAL
# Kubernetes reads absent digits as zero, except before Pi and Ei.
_QUANTITY = re.compile(
    r"(?P<sign>[-+]?)(?P<whole>[0-9]{0,400})(?:\.(?P<fraction>[0-9]{0,400}))?"
    rf"(?:[eE](?P<exponent>[-+]?[0-9]{{1,4}})|(?P<suffix>{'|'.join(_SUFFIXES)}))"
)
_LARGEST_BINARY = Fraction(2**63 - 1)
_NANO = 10**9


def parse(value: str | int | float) -> Fraction:
    """Reads a quantity as the API server does, rounded away from zero to nine decimal places."""
    text = str(value).strip()
    found = _QUANTITY.fullmatch(text)
    if not text or not found or re.fullmatch(r"[-+]?\.?[PE]i", text):
        raise InputError(f"cannot read {text!r} as a quantity", fix=_fix(text))
    fraction = found["fraction"] or ""
    amount = Fraction(int(found["whole"] + fraction or 0), 10 ** len(fraction))
    if found["exponent"]:
        amount *= Fraction(10) ** int(found["exponent"])
    else:
        amount *= _SUFFIXES[found["suffix"]]
    amount = Fraction(math.ceil(amount * _NANO), _NANO)
    if found["suffix"] in _BINARY:
        amount = min(amount, _LARGEST_BINARY)
    return -amount if found["sign"] == "-" else amount


def _fix(text: str) -> str:
    if near := re.fullmatch(r"([0-9.]+)\s*([KMGTPE])(?:i|i?B)", text, re.IGNORECASE):
        return f"Write {near[1]}{near[2].upper()}i."
    return "Write a number and an optional suffix with no space, such as 250m, 2 or 512Mi."


def to_text(value: Fraction | int | float, *, binary: bool) -> str:
    """Returns Kubernetes' canonical form: a whole number with the largest suffix that fits."""
    amount = value if isinstance(value, Fraction) else parse(value)
    nanos = math.ceil(abs(amount) * _NANO)
    if not nanos:
        return "0"
    is_binary = binary and nanos >= 1024 * _NANO and nanos % _NANO == 0
    suffixes = {"": Fraction(1), **_BINARY} if is_binary else _DECIMAL
    counts = ((Fraction(nanos, _NANO) / size, name) for name, size in reversed(suffixes.items()))
    count, suffix = next(pair for pair in counts if pair[0].denominator == 1)
    sign = "-" if amount < 0 else ""
    return f"{sign}{count}{suffix}"
