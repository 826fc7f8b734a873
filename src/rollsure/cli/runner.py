"""Calls the API on a cluster, shows its progress, and turns its report into an exit code.

`status` needs only `connected` and must start quickly, so the rest imports what it needs late.
"""

from __future__ import annotations

import asyncio
import os
import sys
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

from rollsure.api.client import Connection
from rollsure.cli import printing, signals
from rollsure.core.errors import Exit

if TYPE_CHECKING:
    from rollsure import Report, RolloutPolicy, events
    from rollsure.output.text import Names

T = TypeVar("T")

ApiCall = Callable[..., Awaitable[T]]
"""A function of the API, with its own arguments bound. It gets the common options as keywords."""

_TICK = 0.2
_BOLD_GREEN, _BOLD_RED, _BOLD_YELLOW, _RESET = "\x1b[1;32m", "\x1b[1;31m", "\x1b[1;33m", "\x1b[0m"


def connected(
    connection: Connection,
    call: ApiCall[T],
    policy: RolloutPolicy | None = None,
    on_event: Callable[[events.Event], None] | None = None,
) -> T:
    async def work() -> T:
        async with connection.open() as cluster:
            return await call(**connection.common_options(cluster, policy, on_event))

    return signals.run(work)


def gated(
    command: str, connection: Connection, policy: RolloutPolicy, output: str, call: ApiCall[Report]
) -> int:
    """Runs a command that ends in a report, prints the report, and returns the exit code."""
    progress = ProgressListener(may_be_live=True)
    try:
        report = progress.connected(connection, call, policy)
    except (KeyboardInterrupt, signals.Terminated) as interrupt:
        if progress.report is None:
            raise
        _show(progress.report, command, output)
        return signals.exit_code(interrupt)
    _show(report, command, output)
    return report.exit_code


def _show(report: Report, command: str, output: str) -> None:
    from rollsure.cli import reporting
    from rollsure.output import run_summary

    reports = reporting.current()
    is_aside = output == "json" or reports.takes_stdout or report.exit_code == Exit.BAD_INPUT
    stream = sys.stderr if is_aside else sys.stdout
    first, *rest = run_summary.render(report, command)
    if printing.is_terminal(stream) and not os.environ.get("NO_COLOR"):
        colour = {"ready": _BOLD_GREEN, "failed": _BOLD_RED}.get(report.verdict, _BOLD_YELLOW)
        first = f"{colour}{first}{_RESET}"
    printing.write(stream, [first, *rest])
    if output == "json":
        printing.write_json(report.to_json())
    reports.write(report, command)


class ProgressListener:
    """Shows events on standard error, passes them to the report files, and keeps the report."""

    def __init__(self, *, may_be_live: bool = False) -> None:
        from rollsure.cli import reporting

        self.report: Report | None = None
        self._reports = reporting.current()
        # A stream of events in the same terminal would run through the live view.
        is_shared = self._reports.takes_stdout and printing.is_terminal(sys.stdout)
        self._display = Display(self._reports.names, may_be_live=may_be_live and not is_shared)

    def __call__(self, event: events.Event) -> None:
        from rollsure.events import Finished

        if isinstance(event, Finished):
            self.report = event.report
        self._display(event)
        self._reports(event)

    def connected(
        self, connection: Connection, call: ApiCall[T], policy: RolloutPolicy | None
    ) -> T:
        """Runs the call, and keeps the heartbeat or the live view going until it ends."""

        async def work() -> T:
            async with connection.open() as cluster:
                self._reports.names.home = cluster.namespace
                ticker = asyncio.create_task(self._tick())
                try:
                    return await call(**connection.common_options(cluster, policy, self))
                finally:
                    ticker.cancel()
                    self._display.close()

        return signals.run(work)

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(_TICK)
            self._display.tick()


class Display:
    """Progress on standard error: a live view for a person at a terminal, or else a plain log."""

    def __init__(self, names: Names, *, may_be_live: bool) -> None:
        """A live view needs `tick` called a few times a second, and `close` at the end."""
        from rollsure.output.log import Log

        is_live = may_be_live and _is_interactive()
        self._log = Log(names, tells_progress=not is_live)
        self._view = None
        if is_live:
            from rollsure.output.live import LiveView

            self._view = LiveView(sys.stderr, self._log.board, names)
        self._began = time.monotonic()

    def __call__(self, event: events.Event) -> None:
        self._began = time.monotonic() - event.at
        # Only the next tick draws the view again, so that a burst of events stays cheap.
        if lines := self._log(event):
            self.close()
            printing.write(sys.stderr, lines)

    def tick(self) -> None:
        now = time.monotonic() - self._began
        printing.write(sys.stderr, self._log.tick(now))
        if self._view and _is_foreground():
            printing.send(sys.stderr, self._view.draw(now))

    def close(self) -> None:
        if self._view:
            printing.send(sys.stderr, self._view.erase())


def _is_interactive() -> bool:
    # Some CI systems give a job a terminal, and keep every redrawing in its log.
    is_ci = os.environ.get("CI", "").lower() not in ("", "0", "false")
    return printing.is_terminal(sys.stderr) and not is_ci and _is_foreground()


def _is_foreground() -> bool:
    """A job in the background must not draw over the shell's prompt."""
    try:
        return os.name == "posix" and os.tcgetpgrp(sys.stderr.fileno()) == os.getpgrp()
    except OSError:
        return printing.is_terminal(sys.stderr)
