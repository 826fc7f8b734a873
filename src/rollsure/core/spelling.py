"""Fields that are clearly misspelt. Other unknown ones may be new, and are left to the server."""

from collections.abc import Iterable, Iterator
from typing import Any

from rollsure.core import shapes
from rollsure.core.manifest import FieldPath, Manifest
from rollsure.core.objects import group_kind


def misspelt(manifest: Manifest) -> list[tuple[FieldPath, str]]:
    """Each misspelt field's path, and the name that was probably meant."""
    return list(_walk(manifest.object, shapes.type_of(group_kind(manifest.object)), ()))


def _walk(value: Any, type_: str, path: FieldPath) -> Iterator[tuple[FieldPath, str]]:
    if isinstance(value, list) and type_[0] == "[":
        for index, item in enumerate(value):
            yield from _walk(item, type_[1:-1], (*path, index))
    elif isinstance(value, dict) and (shape := shapes.shape(type_)):
        for name, part in value.items():
            if name in shape.fields:
                if isinstance(part, dict | list):
                    yield from _walk(part, shape.fields[name], (*path, name))
            elif type_ != "Object" and (meant := nearest(name, shape.fields)):
                yield (*path, name), meant


def nearest(word: str, known: Iterable[str]) -> str:
    """The known name within a slip or two of the word, ignoring case, `_` and `-`; else ""."""
    plain = word.lower().replace("_", "").replace("-", "")
    most = 1 if len(plain) < 9 else 2
    near = [name for name in known if abs(len(name) - len(plain)) <= most]
    slips, name = min(((_slips(plain, name.lower()), name) for name in near), default=(0, ""))
    return name if slips <= most else ""


def _slips(first: str, second: str) -> int:
    """Edit distance, with a swap of two neighbours as one edit."""
    rows = [list(range(len(second) + 1))]
    for i, a in enumerate(first, 1):
        row = [i]
        for j, b in enumerate(second, 1):
            cost = min(rows[-1][j] + 1, row[-1] + 1, rows[-1][j - 1] + (a != b))
            if i > 1 and j > 1 and (a, b) == (second[j - 2], first[i - 2]):
                cost = min(cost, rows[-2][j - 2] + 1)
            row.append(cost)
        rows.append(row)
    return rows[-1][-1]
