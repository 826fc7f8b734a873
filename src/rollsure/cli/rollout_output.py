"""What the rollout verbs print: kubectl's result on standard output, and the rest aside."""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

import click

from rollsure.cli import kubectl, printing
from rollsure.output.text import plain

if TYPE_CHECKING:
    from rollsure.cluster.protocol import Cluster
    from rollsure.operations import events
    from rollsure.operations.rollout.result import Done, OnDone, VerbResult
    from rollsure.output.printers import Printer


async def or_none(
    cluster: Cluster, work: Callable[[Cluster], Awaitable[VerbResult[Any]]]
) -> VerbResult[Any]:
    outcome = await work(cluster)
    if not (outcome.results or outcome.errors or outcome.report):
        printing.write(sys.stderr, [plain(f"No resources found in {cluster.namespace} namespace.")])
    return outcome


def show_each(printer: Printer | None, dry_run: str) -> OnDone:
    from rollsure.output.printers import name_of

    def show(done: Done) -> None:
        action = done.action
        if dry_run == "client" and done.revision:
            from rollsure.output import revisions

            action = revisions.undo_preview(done.object, done.revision)
        line = f"{name_of(done.object)} {action}{kubectl.DRY_RUN_ENDINGS[dry_run]}\n"
        kubectl.say(printer(done.object) if printer else line)

    return show


def tell(event: events.Event) -> None:
    """Only what kubectl would not have said, on standard error."""
    from rollsure.operations import events
    from rollsure.output import closing

    match event:
        case events.Notice(text=text, is_warning=is_warning):
            lines = [f"warning: {text}" if is_warning else text]
        case events.Written(ref=ref, action=action):
            lines = [f"{ref} {action}"]
        case events.Diagnosed(cause=cause, is_fatal=False) if cause:
            lines = [f"warning: {cause.code}: {closing.headline(cause)}", *closing.describe(cause)]
        case _:
            lines = []
    printing.write(sys.stderr, map(plain, lines))


def end(name: str, outcome: VerbResult[Any]) -> int:
    kubectl.complain(outcome.errors)
    if report := outcome.report:
        from rollsure.cli import reporting
        from rollsure.output import closing

        printing.write(sys.stderr, closing.render(report, name))
        reporting.of(click.get_current_context()).write(report, name)
    return 0 if outcome.ok else 1
