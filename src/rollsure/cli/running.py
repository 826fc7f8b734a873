"""Runs one operation against a cluster, and turns its report into output and an exit code."""

import asyncio
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from rollsure.api.connection import Connection
from rollsure.cli import printing
from rollsure.cli.main import Terminated
from rollsure.cluster.protocol import Cluster
from rollsure.operations import events
from rollsure.operations.report import Report
from rollsure.output import closing
from rollsure.output.log import Log

T = TypeVar("T")


class Progress:
    """Shows events on standard error, and remembers the report."""

    def __init__(self) -> None:
        self.report: Report | None = None
        self._log = Log(sys.stderr)

    def __call__(self, event: events.Event) -> None:
        if isinstance(event, events.Finished):
            self.report = event.report
        try:
            self._log(event)
        except OSError:
            printing.silence(sys.stderr)


def connected(connection: Connection, operation: Callable[[Cluster], Awaitable[T]]) -> T:
    """A signal cancels the operation, so that it can let go of its lock, and is raised after."""
    received: list[int] = []

    async def work() -> T:
        task, loop = asyncio.current_task(), asyncio.get_running_loop()
        assert task is not None

        def stop(number: int) -> None:
            # A CI runner may send several: only the first cancels, so that clean-up can finish.
            if not received:
                task.cancel()
            received.append(number)

        for number in (signal.SIGINT, signal.SIGTERM):
            with suppress(NotImplementedError):
                loop.add_signal_handler(number, stop, number)
        async with connection.open() as cluster:
            return await operation(cluster)

    try:
        return asyncio.run(work())
    except asyncio.CancelledError:
        raise (Terminated if signal.SIGTERM in received[:1] else KeyboardInterrupt) from None


def gated(
    command: str,
    connection: Connection,
    output: str,
    operation: Callable[[Cluster, events.Emit], Awaitable[Report]],
) -> int:
    progress = Progress()
    try:
        report = connected(connection, lambda cluster: operation(cluster, progress))
    except (KeyboardInterrupt, Terminated) as interrupt:
        if progress.report is None:
            raise
        show(progress.report, command, output)
        return 128 + (signal.SIGTERM if isinstance(interrupt, Terminated) else signal.SIGINT)
    show(report, command, output)
    return report.exit_code


def show(report: Report, command: str, output: str) -> None:
    is_error = report.exit_code == 2
    stream = sys.stderr if output == "json" or is_error else sys.stdout
    printing.write(stream, closing.render(report, command))
    if output == "json":
        printing.write_json(report.to_json())
