"""Misspelt and misplaced fields. Any other unknown field may be new, and is left to the server."""

from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import takewhile
from typing import Any

from rollsure.core import field_schema
from rollsure.core.manifest import FieldPath, Manifest
from rollsure.core.objects import group_kind


def corrections(manifest: Manifest) -> list[tuple[FieldPath, str]]:
    """Returns the path and the fix of each such field, with the misspelt ones first."""
    type_, misspelt, misplaced = field_schema.type_of(group_kind(manifest.object)), [], []
    for path, known in _unknown(manifest.object, type_, ()):
        *here, name = (step for step in path if isinstance(step, str))
        if meant := nearest(name, known):
            misspelt.append((path, f"Did you mean {meant}?"))
        elif homes := _homes(type_).get(name):
            home = min(sorted(homes, key=len), key=partial(_distance, tuple(here)))
            misplaced.append((path, f"It belongs under {'.'.join(home) or 'the top level'}."))
    return [*misspelt, *misplaced]


def _distance(here: tuple[str, ...], home: tuple[str, ...]) -> int:
    shared = sum(1 for _ in takewhile(bool, map(str.__eq__, here, home)))
    return len(here) + len(home) - 2 * shared


@cache
def _homes(type_: str) -> dict[str, list[tuple[str, ...]]]:
    found: dict[str, list[tuple[str, ...]]] = {}
    if not (shape := field_schema.shape(type_)):
        return found
    for name, inner in shape.fields.items():
        found.setdefault(name, []).append(())
        for below, homes in _homes(inner.strip("[]")).items():
            found.setdefault(below, []).extend((name, *home) for home in homes)
    return found


def _unknown(value: Any, type_: str, path: FieldPath) -> Iterator[tuple[FieldPath, Iterable[str]]]:
    if isinstance(value, list) and type_[0] == "[":
        for index, item in enumerate(value):
            yield from _unknown(item, type_[1:-1], (*path, index))
    elif isinstance(value, dict) and (shape := field_schema.shape(type_)):
        for name, part in value.items():
            if name in shape.fields:
                if isinstance(part, dict | list):
                    yield from _unknown(part, shape.fields[name], (*path, name))
            elif type_ != "Object":
                yield (*path, name), shape.fields


def nearest(word: str, known: Iterable[str]) -> str:
    """Returns the known name within one or two edits of the word, or an empty string.

    It ignores case, `_` and `-`.
    """
    plain = word.lower().replace("_", "").replace("-", "")
    most = 1 if len(plain) < 9 else 2
    near = [name for name in known if abs(len(name) - len(plain)) <= most]
    distances = ((_edit_distance(plain, name.lower()), name) for name in near)
    edits, name = min(distances, default=(0, ""))
    return name if edits <= most else ""


def _edit_distance(first: str, second: str) -> int:
    """Returns the edit distance. A swap of two neighbours counts as one edit."""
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
