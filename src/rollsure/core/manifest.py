"""An object as its author wrote it, and where."""

from collections.abc import Callable
from dataclasses import dataclass, field

from rollsure.core.objects import Object

FieldPath = tuple[str | int, ...]


@dataclass(frozen=True, slots=True)
class Manifest:
    object: Object
    file: str = ""
    line: int = 0
    # Finds a field's line on demand, since keeping every line of a large release costs memory.
    locate: Callable[[FieldPath], int] | None = field(default=None, compare=False, repr=False)

    def line_of(self, *path: str | int) -> int:
        """The line of that field, or of the nearest one around it that the file holds."""
        return self.locate(path) if path and self.locate else self.line

    def place(self, *path: str | int) -> str:
        """`file:line`, or as much of it as is known."""
        line = self.line_of(*path)
        return f"{self.file}:{line}" if self.file and line else self.file
