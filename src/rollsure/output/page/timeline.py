"""The timeline of a run for the HTML report, collected from its events."""

from typing import NamedTuple

from rollsure.core.objects import Ref
from rollsure.operations import events
from rollsure.output.log import Log
from rollsure.output.names import Names
from rollsure.readiness.rollouts import Counts


class PodCounts(NamedTuple):
    at: float
    counts: Counts
    """`updated` always counts the pods of the version being deployed, even in a rollback."""


class Mark(NamedTuple):
    at: float
    label: str
    ref: Ref | None = None
    """This is None for a mark that is about the whole run."""


class Timeline:
    """The pod counts, marks and log lines of a run, collected from its events."""

    def __init__(self, names: Names | None = None) -> None:
        self.steps: dict[Ref, list[PodCounts]] = {}
        self.marks: list[Mark] = []
        self.lines: list[str] = []
        self._log = Log(names)
        self._causes: set[tuple[Ref, str]] = set()
        self._is_undoing = False

    def __call__(self, event: events.Event) -> None:
        self.lines += self._log(event)
        match event:
            case events.Phase(name=name) if name != "apply":
                self._is_undoing = name == "rollback" and bool(self.steps)
                self.marks.append(Mark(event.at, name))
            # Until its controller has seen a change, a status counts the pods the old way.
            case events.Progress(counts=Counts() as counts) if not event.message.startswith(
                "waiting for its controller"
            ):
                if self._is_undoing:
                    counts = counts._replace(updated=counts.old, old=counts.updated)
                steps = self.steps.setdefault(event.ref, [])
                if not steps or steps[-1].counts != counts:
                    steps.append(PodCounts(event.at, counts))
            case events.Diagnosed(ref=ref, cause=cause) if cause:
                if (ref, cause.code) not in self._causes:
                    self._causes.add((ref, cause.code))
                    self.marks.append(Mark(event.at, cause.code, ref))
