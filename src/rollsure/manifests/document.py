"""One parsed YAML or JSON document."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rollsure.core.manifest import FieldPath


class Document(NamedTuple):
    value: Any
    file: str
    line: int
    locate: Callable[[FieldPath], int]
    item_lines: Sequence[int] = ()  # where a List's items start
    has_aliases: bool = False  # parts of the value are shared, and must be copied before use
