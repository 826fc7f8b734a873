"""Progress on standard error: a live view for a person at a terminal, otherwise a plain log."""

import os
import sys
import time

from rollsure.cli import printing
from rollsure.operations import events
from rollsure.output.log import Log
from rollsure.output.names import Names


class Display:
    def __init__(self, names: Names, *, may_be_live: bool) -> None:
        """A live view needs `tick` called a few times a second, and `close` at the end."""
        is_live = may_be_live and _is_watched()
        self._log = Log(names, tells_progress=not is_live)
        self._view = None
        if is_live:
            from rollsure.output.live import LiveView

            self._view = LiveView(sys.stderr, self._log.board, names)
        self._began = time.monotonic()

    def __call__(self, event: events.Event) -> None:
        self._began = time.monotonic() - event.at
        # The next tick draws the view again: a burst of events must not cost a drawing each.
        if lines := self._log(event):
            self.close()
            printing.write(sys.stderr, lines)

    def tick(self) -> None:
        now = time.monotonic() - self._began
        printing.write(sys.stderr, self._log.tick(now))
        if self._view and _is_in_front():
            printing.send(sys.stderr, self._view.draw(now))

    def close(self) -> None:
        if self._view:
            printing.send(sys.stderr, self._view.erase())


def _is_watched() -> bool:
    # Some CI systems give a job a terminal, and keep every redrawing in its log.
    is_ci = os.environ.get("CI", "").lower() not in ("", "0", "false")
    return printing.is_terminal(sys.stderr) and not is_ci and _is_in_front()


def _is_in_front() -> bool:
    """A job in the background must not draw over the shell's prompt."""
    try:
        return os.name == "posix" and os.tcgetpgrp(sys.stderr.fileno()) == os.getpgrp()
    except OSError:
        return printing.is_terminal(sys.stderr)
