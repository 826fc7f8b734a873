"""Runs one operation against a cluster, and turns its report into output and an exit code.

`status` needs only `connected`, and must start quickly: the rest is imported late.
"""

from __future__ import annotations

import asyncio
import os
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

import click

from rollsure.cli import printing
from rollsure.cli.main import Terminated
from rollsure.core.errors import Exit

if TYPE_CHECKING:
    from rollsure.api.client import Connection
    from rollsure.cluster.protocol import Cluster
    from rollsure.operations import events
    from rollsure.operations.report import Report

T = TypeVar("T")

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_TICK = 0.2
_BOLD_GREEN, _BOLD_RED, _BOLD_YELLOW, _RESET = "\x1b[1;32m", "\x1b[1;31m", "\x1b[1;33m", "\x1b[0m"


class ProgressListener:
    """Shows events on standard error, passes them to the reports, and remembers the last one."""

    def __init__(self, *, may_be_live: bool = False) -> None:
        from rollsure.cli import reporting
        from rollsure.cli.display import Display

        self.report: Report | None = None
        self._reports = reporting.of(click.get_current_context(silent=True))
        # A stream of events in the same terminal would run through the view.
        is_shared = self._reports.takes_stdout and printing.is_terminal(sys.stdout)
        self._display = Display(self._reports.names, may_be_live=may_be_live and not is_shared)

    def __call__(self, event: events.Event) -> None:
        from rollsure.operations.events import Finished

        if isinstance(event, Finished):
            self.report = event.report
        self._display(event)
        self._reports(event)

    async def during(self, cluster: Cluster, work: Awaitable[T]) -> T:
        """Keeps the heartbeat or the live view going, in real time, until the work ends."""
        self._reports.names.home = cluster.namespace
        ticker = asyncio.create_task(self._tick())
        try:
            return await work
        finally:
            ticker.cancel()
            self._display.close()

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(_TICK)
            self._display.tick()


def connected(connection: Connection, operation: Callable[[Cluster], Awaitable[T]]) -> T:
    """A signal cancels the operation, so that it can let go of its lock, and is raised after."""
    received: list[int] = []
    handlers = {number: signal.getsignal(number) for number in _SIGNALS}

    async def work() -> T:
        task, loop = asyncio.current_task(), asyncio.get_running_loop()
        assert task is not None

        def stop(number: int) -> None:
            # A CI runner may send several: only the first cancels, so that clean-up can finish.
            if not received:
                task.cancel()
            received.append(number)

        for number in _SIGNALS:
            with suppress(NotImplementedError):
                loop.add_signal_handler(number, stop, number)
        async with connection.open() as cluster:
            return await operation(cluster)

    try:
        return asyncio.run(work())
    except asyncio.CancelledError:
        raise (Terminated if signal.SIGTERM in received[:1] else KeyboardInterrupt) from None
    finally:
        # Once interrupted, all that is left is to write the reports.
        for number, handler in handlers.items():
            signal.signal(number, signal.SIG_IGN if received else handler)


def gated(
    command: str,
    connection: Connection,
    output: str,
    operation: Callable[[Cluster, events.Emit], Awaitable[Report]],
) -> int:
    progress = ProgressListener(may_be_live=True)
    try:
        report = connected(
            connection, lambda cluster: progress.during(cluster, operation(cluster, progress))
        )
    except (KeyboardInterrupt, Terminated) as interrupt:
        if progress.report is None:
            raise
        show(progress.report, command, output)
        return 128 + (signal.SIGTERM if isinstance(interrupt, Terminated) else signal.SIGINT)
    show(report, command, output)
    return report.exit_code


def show(report: Report, command: str, output: str) -> None:
    from rollsure.cli import reporting
    from rollsure.output import closing

    reports = reporting.of(click.get_current_context(silent=True))
    is_aside = output == "json" or reports.takes_stdout or report.exit_code == Exit.BAD_INPUT
    stream = sys.stderr if is_aside else sys.stdout
    first, *rest = closing.render(report, command)
    if printing.is_terminal(stream) and not os.environ.get("NO_COLOR"):
        colour = {"ready": _BOLD_GREEN, "failed": _BOLD_RED}.get(report.verdict, _BOLD_YELLOW)
        first = f"{colour}{first}{_RESET}"
    printing.write(stream, [first, *rest])
    if output == "json":
        printing.write_json(report.to_json())
    reports.write(report, command)
