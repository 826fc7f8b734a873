"""What a verb answers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Generic, TypeVar

from rollsure.core.errors import RollsureError
from rollsure.core.objects import Object

if TYPE_CHECKING:
    from rollsure.operations.report import Report

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Done:
    object: Object
    action: str
    """In kubectl's words: "paused", "rolled back", "image updated"."""
    revision: Object | None = None
    """Where an undo goes."""


OnDone = Callable[[Done], None]
"""Called at each write, which may be long before the verb returns."""


@dataclass(slots=True)
class VerbResult(Generic[T]):
    """One object's error does not stop the others, so there may be both results and errors."""

    results: list[T] = field(default_factory=list)
    errors: list[RollsureError] = field(default_factory=list)
    report: "Report | None" = None
    """The gate's, where it was asked for."""

    @property
    def ok(self) -> bool:
        return not self.errors and not (self.report and self.report.exit_code)


def ignore(_: object) -> None:
    """For a caller that wants only what is returned."""
