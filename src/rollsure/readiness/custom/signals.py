"""One thing that an object's status says about its readiness."""

from dataclasses import dataclass
from enum import Enum, auto


class Says(Enum):
    """In order of precedence: the first that any signal says is the answer."""

    STALE = auto()
    TERMINAL = auto()
    SUSPENDED = auto()
    FAULT = auto()
    WORKING = auto()
    READY = auto()
    """The object's own summary: it outweighs a doubt."""
    DOUBT = auto()
    """A detail that looks wrong, but which a summary may know better."""
    FINE = auto()
    """A detail that looks right: enough only where nothing else speaks."""

    def of_a_part(self) -> "Says":
        """What it says of the whole, when it was said of one part."""
        if self in (Says.READY, Says.FINE):
            return Says.FINE
        return {Says.TERMINAL: Says.FAULT, Says.SUSPENDED: Says.DOUBT}.get(self, self)

    def in_passing(self) -> "Says":
        """What it says of the whole, when it may well not matter."""
        return Says.FINE if self in (Says.READY, Says.FINE) else Says.DOUBT

    def aside(self) -> "Says | None":
        """What it says of the whole, when it tells of the past or of another system."""
        return None if self in (Says.READY, Says.FINE) else Says.DOUBT


@dataclass(frozen=True, slots=True)
class Signal:
    says: Says
    text: str
