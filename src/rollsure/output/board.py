"""Where each awaited object stands now, gathered from events."""

from dataclasses import dataclass

from rollsure.core import durations
from rollsure.core.causes import Cause
from rollsure.core.objects import Ref
from rollsure.operations import events
from rollsure.readiness.status import State


@dataclass(slots=True)
class Row:
    latest: events.Progress
    cause: Cause | None = None

    @property
    def is_ready(self) -> bool:
        return self.latest.state is State.READY

    @property
    def urgency(self) -> int:
        """Lowest first."""
        if self.cause or self.latest.state is State.FAILED:
            return 0
        return 3 if self.is_ready else 2 if self.latest.clock == "soak" else 1

    def next_clock(self, now: float) -> str:
        clock, due = self.latest.clock, self.latest.due
        if not clock or due is None or self.latest.state in (State.READY, State.FAILED):
            return ""
        left = durations.to_text(max(0, round(due - now)))
        return f"{left} left of {'the soak' if clock == 'soak' else clock}"


class Board:
    def __init__(self) -> None:
        self.rows: dict[Ref, Row] = {}
        self.phase = ""
        self.probed: events.Probed | None = None

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.Phase(name=name):
                self.phase = name
                self.rows.clear()
            case events.Progress(ref=ref):
                self.rows.setdefault(ref, Row(event)).latest = event
            case events.Diagnosed(ref=ref) if ref in self.rows:
                self.rows[ref].cause = event.cause
            case events.Probed():
                self.probed = event

    @property
    def waiting(self) -> list[Row]:
        """The most urgent first."""
        rows = (row for row in self.rows.values() if not row.is_ready)
        return sorted(rows, key=lambda row: row.urgency)

    @property
    def tally(self) -> str:
        return f"{sum(row.is_ready for row in self.rows.values())} of {len(self.rows)} ready"

    @property
    def requests(self) -> str:
        return f"{self.probed.failed} of {self.probed.sent} requests failed" if self.probed else ""
