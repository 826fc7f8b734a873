"""Label selectors: their object form, their text form, and matching."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from rollsure.core.errors import InputError
from rollsure.core.objects import Object

# Keeps a watch's URL well inside what proxies accept.
_MOST_VALUES = 50
_KEY = r"(?P<key>[\w./-]+)"
_SET = re.compile(rf"{_KEY}\s+(?P<operator>in|notin)\s*\((?P<values>[\w.,\s-]*)\)")
_EQUALITY = re.compile(rf"{_KEY}\s*(?P<operator>==|!=|=)\s*(?P<values>[\w.-]*)")
_EXISTENCE = re.compile(rf"(?P<operator>!?)\s*{_KEY}")
_OPERATORS = {
    **dict.fromkeys(("=", "==", "in"), "In"),
    **dict.fromkeys(("!=", "notin"), "NotIn"),
    "": "Exists",
    "!": "DoesNotExist",
}


class Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def holds(self, labels: Mapping[str, str]) -> bool:
        if self.operator in ("In", "NotIn"):
            return (labels.get(self.key) in self.values) == (self.operator == "In")
        return (self.key in labels) == (self.operator == "Exists")

    def __str__(self) -> str:
        if self.operator in ("Exists", "DoesNotExist"):
            return self.key if self.operator == "Exists" else f"!{self.key}"
        if self.operator == "In" and len(self.values) == 1:
            return f"{self.key}={self.values[0]}"
        return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"


Selector = tuple[Requirement, ...]


def from_labels(labels: Mapping[str, str]) -> Selector:
    return tuple(Requirement(key, "In", (value,)) for key, value in sorted(labels.items()))


def from_object(selector: Object) -> Selector:
    """Reads a LabelSelector: `matchLabels` and `matchExpressions`."""
    return from_labels(selector.get("matchLabels") or {}) + tuple(
        Requirement(item["key"], item["operator"], tuple(item.get("values") or ()))
        for item in selector.get("matchExpressions") or ()
    )


def parse(text: str) -> Selector:
    if not text.strip():
        return ()
    return tuple(_requirement(part.strip(), text) for part in re.split(r",(?![^(]*\))", text))


def _requirement(part: str, text: str) -> Requirement:
    found = _SET.fullmatch(part) or _EQUALITY.fullmatch(part) or _EXISTENCE.fullmatch(part)
    if not found:
        raise InputError(
            f"cannot read {part!r} in the label selector {text!r}",
            fix="Write it as key=value, key!=value, key in (a,b), key or !key.",
        )
    values = found.groupdict().get("values")
    listed = () if values is None else tuple(value.strip() for value in values.split(","))
    return Requirement(found["key"], _OPERATORS[found["operator"]], listed)


def to_text(selector: Selector) -> str:
    return ",".join(map(str, selector))


def matches(selector: Selector, labels: Mapping[str, str]) -> bool:
    return all(requirement.holds(labels) for requirement in selector)


def cover(selectors: Iterable[Selector], *, most: int = 3) -> list[Selector]:
    """At most `most` selectors that together match all that the given ones do, and little else."""
    left = sorted(set(selectors))
    left = [one for one in left if not any(set(other) < set(one) for other in left[:most])]
    covering: list[Selector] = []
    while len(left) + len(covering) > most:
        keys = Counter(item.key for one in left for item in one if item.operator == "In")
        if not keys or len(covering) == most:
            return [()]
        key = keys.most_common(1)[0][0]
        taken = [item for one in left for item in one if item[:2] == (key, "In")]
        values = tuple(sorted({value for item in taken for value in item.values}))
        many = len(values) > _MOST_VALUES
        covering.append((Requirement(key, "Exists") if many else Requirement(key, "In", values),))
        left = [one for one in left if not any(item[:2] == (key, "In") for item in one)]
    return covering + left
