"""TOML as people save it, with the line of each key."""

import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from typing import Any

from rollsure.core.errors import InputError

KeyPath = tuple[str | int, ...]

# The first pattern that the faulty line matches gives the fix.
_SLIPS = (
    (r"[\u2018\u2019\u201c\u201d]", "Use straight quotes, not typographic ones."),
    (r"^\s*```", "Remove the Markdown fence around the text."),
    (r"[\u200b-\u200d\u2060\ufeff]", "The line holds an invisible character: type it again."),
    (r"^\s*[\w-]+\s*:", 'This file is TOML, not YAML: write key = "value".'),
    (r"=\s*(True|False|TRUE|FALSE|yes|no|on|off)\s*(#|$)", "Write true or false."),
    (r"""=\s*\[?\s*[\w.][^"'#]*(#|$)""", 'Put text and durations in quotes: "5m".'),
)


def parse(text: str, name: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise InputError(f"{name}: nested too deeply", fix="Flatten it.") from None
    except ValueError as error:
        lines = text.rstrip().split("\n")
        problem, _, place = str(error).partition(" (at ")
        found = re.match(r"line (\d+)", place)
        number = min(int(found[1]), len(lines)) if found else len(lines)
        fixes = (fix for pattern, fix in _SLIPS if re.search(pattern, lines[number - 1]))
        is_repeat = "overwrite" in problem or "twice" in problem
        raise InputError(
            f"{name}:{number}: this is not TOML: {problem[:1].lower()}{problem[1:]}",
            fix="Set each key and table once." if is_repeat else next(fixes, "Check that line."),
        ) from None


def key_lines(text: str) -> dict[KeyPath, int]:
    """tomllib keeps no positions, so each statement of a valid text is parsed on its own."""
    lines: dict[KeyPath, int] = {}
    entries: Counter[KeyPath] = Counter()
    table: KeyPath = ()
    for number, statement, parsed in _statements(text):
        paths = list(_paths(parsed))
        if statement.startswith("["):
            lines = dict.fromkeys(paths, number) | lines
            table = paths[-1]
            if statement.startswith("[["):
                entries[table[:-1]] += 1
                table = (*table[:-1], entries[table[:-1]] - 1)
            lines.setdefault(table, number)
        else:
            for path in paths:
                lines.setdefault((*table, *path), number)
    return lines


def _statements(text: str) -> Iterator[tuple[int, str, dict[str, Any]]]:
    start, statement = 1, ""
    for number, line in enumerate(text.split("\n"), 1):
        statement += f"{line}\n"
        try:
            yield start, statement.lstrip(), tomllib.loads(statement)
        except tomllib.TOMLDecodeError:
            continue
        start, statement = number + 1, ""


def _paths(value: object) -> Iterator[KeyPath]:
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield (key,)
            yield from ((key, *path) for path in _paths(inner))
