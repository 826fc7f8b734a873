"""The progress log of a run in waves, and the state of each target that the live view shows.

Only the first few targets of a wave are followed in detail. Each of the others gets a line when it
ends, so that the log of fifty targets can still be read.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass

from rollsure.core import durations, words
from rollsure.core.causes import Cause
from rollsure.operations import events
from rollsure.output import run_summary
from rollsure.output.log import Board, Log, stamped
from rollsure.output.waves.standing import label, standing, tally

_FOLLOWED, _HEARTBEAT = 3, 30.0
_STAGES = {"rolling-back": "rolling back"}


@dataclass(slots=True)
class TargetRow:
    changed: events.TargetChanged
    board: Board
    """The state of the target's own objects."""
    note: str = ""
    """Its latest notice since the stage began."""

    @property
    def is_done(self) -> bool:
        return self.changed.stage == "done"

    @property
    def state(self) -> str:
        stage = self.changed.stage
        if stage == "running" and self.board.phase == "rollback":
            return "rolling back"
        return label(self.changed.target) if self.is_done else _STAGES.get(stage, stage)

    @property
    def cause(self) -> Cause | None:
        return next((row.cause for row in self.board.waiting if row.cause), None)


class WaveBoard:
    def __init__(self, command: str) -> None:
        self.command = command
        self.rows: dict[str, TargetRow] = {}
        self.phase = ""

    @property
    def tally(self) -> str:
        return tally(row.state for row in self.rows.values())


class WaveLog:
    def __init__(self, command: str, *, tells_progress: bool = True) -> None:
        """`tells_progress` is false when a live view shows the progress instead."""
        self.board = WaveBoard(command)
        self._tells_progress = tells_progress
        self._logs: dict[str, Log] = {}
        self._offsets: dict[str, float] = {}
        """When each target's own run began."""
        self._followed: dict[str, None] = {}
        self._said: defaultdict[str, set[str]] = defaultdict(set)
        """The targets for which each notice was shown."""
        self._explained = Counter[str]()
        self._has_checks = False
        self._spoke_at = 0.0

    def __call__(self, event: events.Event) -> list[str]:
        return self._stamped(event.at, self._lines(event))

    def tick(self, now: float) -> list[str]:
        """The delayed lines that are now due, or a heartbeat. Call it about once a second."""
        rows, lines = self.board.rows, list[str]()
        for name in (name for name in self._followed if rows[name].changed.stage == "running"):
            lines += (f"{name}: {line}" for line in self._logs[name].due(now - self._offsets[name]))
        if not lines and self._tells_progress and now - self._spoke_at >= _HEARTBEAT:
            lines = [self._standing(now)]
        return self._stamped(now, lines)

    def _stamped(self, at: float, lines: list[str]) -> list[str]:
        self._spoke_at = at if lines else self._spoke_at
        return stamped(at, lines)

    def _lines(self, event: events.Event) -> list[str]:
        match event:
            case events.Notice(text=text, is_warning=is_warning):
                return [f"warning: {text}" if is_warning else text]
            case events.Phase(text=text):
                self.board.phase, self._followed = text, {}
                return [text]
            case events.TargetChanged():
                return self._changed(event)
            case events.TargetEvent():
                return [f"{event.target}: {line}" for line in self._of_target(event)]
        return []

    def _changed(self, event: events.TargetChanged) -> list[str]:
        target, rows = event.target, self.board.rows
        earlier, name = rows.get(target.name), target.name
        if earlier is None:
            self._logs[name] = Log(tells_progress=self._tells_progress)
        rows[name] = TargetRow(event, self._logs[name].board)
        if event.stage == "soaking" and earlier and earlier.changed.stage == "soaking":
            return [f"{name}: it did not stay ready, so its soak starts again"]
        if event.stage != "done" or (earlier and earlier.changed.target is target):
            return []
        lines = [f"{name}: {standing(target, self.board.command)}"]
        if (cause := target.cause) and not self._explained[cause.code]:
            self._explained[cause.code] += 1
            lines.append(f"{name}:   {run_summary.headline(cause)}")
        return lines

    def _of_target(self, outer: events.TargetEvent) -> list[str]:
        name, event, row = outer.target, outer.event, self.board.rows[outer.target]
        self._offsets[name] = outer.at - event.at
        lines = self._logs[name].lines(event)
        if isinstance(event, events.Notice):
            row.note = "" if event.is_warning else event.text
            # The dry run and the deploy give the same notices, and so do most targets.
            said = self._said[event.text]
            is_new = name not in said and len(said) < _FOLLOWED
            said.update([name] if is_new else [])
            return lines if is_new else []
        if isinstance(event, events.Checked):
            is_first, self._has_checks = not self._has_checks, True
            return lines if is_first else []
        row.note = ""
        if row.changed.stage in ("running", "rolling-back") and len(self._followed) < _FOLLOWED:
            self._followed[name] = None
        is_trouble = isinstance(event, events.Diagnosed) and event.cause is not None
        if name in self._followed or not (is_trouble and lines):
            return lines if name in self._followed else []
        # A fault that only a later target has must show as soon as it is seen.
        key = lines[0].partition(" (")[0]
        self._explained[key] += 1
        return lines if self._explained[key] <= _FOLLOWED else []

    def _standing(self, now: float) -> str:
        rows = self.board.rows.values()
        busy = [r.changed.target.name for r in rows if r.changed.stage not in ("waiting", "done")]
        parts = [self.board.tally, f"waiting for {words.listing(busy, most=3)}" if busy else ""]
        if ends := [row.changed.due for row in rows if row.changed.due]:
            parts.append(f"{durations.to_text(max(0, round(max(ends) - now)))} left of the soak")
        return "; ".join(filter(None, parts))
