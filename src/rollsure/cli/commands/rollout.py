"""kubectl's six rollout verbs. `status` must start quickly, so each imports its operation late."""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

from rollsure.api.client import Connection
from rollsure.cli import flags, kubectl, printing, rollout_output, runner
from rollsure.cli.flags import Command, Decorator
from rollsure.core import durations
from rollsure.core.errors import InputError
from rollsure.output.text import plain

if TYPE_CHECKING:
    from rollsure.cluster.protocol import Cluster
    from rollsure.operations import events
    from rollsure.operations.policy import RolloutPolicy
    from rollsure.operations.rollout.result import Done, VerbResult
    from rollsure.operations.rollout.targets import Targets
    from rollsure.operations.rollout.undo import DryRun
    from rollsure.output.printers import Printer

rollout_command = kubectl.VerbGroup(
    "rollout", help="kubectl's rollout verbs, with its lines and codes."
)


def _verb(name: str, *more: Decorator) -> Callable[[Command], click.Command]:
    """The command gets `targets` and `connection`, and whatever the other decorators add."""

    def decorate(function: Command) -> click.Command:
        def command(
            objects: Sequence[str], selector: str, files: flags.Files, **values: Any
        ) -> int:
            return function(
                kubectl.targets(objects, selector, files, values["connection"]), **values
            )

        argument = click.argument("objects", nargs=-1, metavar="(KIND/NAME... | KIND [NAME]...)")
        decorated: Command = command
        for add in reversed((argument, flags.files, kubectl.selector, *more, flags.connection)):
            decorated = add(decorated)
        made = click.command(name, cls=kubectl.Verb, help=function.__doc__)(decorated)
        rollout_command.add_command(made)
        return made

    return decorate


def _wait(text: str, *fields: str) -> tuple[Decorator, ...]:
    policy = flags.policy("timeout", "soak", "patience", *fields)
    return click.option("--wait", is_flag=True, help=text), policy, flags.reports


_ROLLBACK = ("rollback", "rollback_timeout", "lock_wait")


def _timeout(ctx: click.Context, param: click.Parameter, text: str) -> float | None:
    try:
        return max(0.0, durations.parse(text, signed=True)) or None
    except InputError as error:
        raise click.UsageError(
            f'invalid argument "{text}" for "--timeout" flag: {error.summary}. {error.fix}'
        ) from None


@_verb(
    "status",
    click.option("-w", "--watch/--no-watch", default=True, help="Wait until it is done."),
    click.option("--revision", default=0, help="Fail if the Deployment is at another revision."),
    click.option(
        "--timeout",
        "limit",
        default="0",
        metavar="DURATION",
        callback=_timeout,
        help="Give up after this long. Default: never.",
    ),
    click.option(
        "--patience",
        metavar="CODE=DURATION",
        multiple=True,
        help="How long that cause may last before it fails the rollout. Repeatable.",
    ),
)
def status_command(
    targets: Targets,
    connection: Connection,
    patience: Sequence[str],
    watch: bool,
    revision: int,
    limit: float | None,
) -> int:
    """Watch a rollout until it is done, and fail as soon as it is sure to fail.

    \b
    Examples:
      rollsure status deploy/api --timeout 5m
      rollsure status statefulset -l app=db --watch=false
    """
    from rollsure.operations.rollout.status import status

    policy = _status_policy(patience) if patience else _status_policy

    def work(cluster: Cluster) -> Awaitable[VerbResult[Any]]:
        return status(
            cluster,
            targets,
            watch=watch,
            revision=revision,
            timeout=limit,
            policy=policy,
            emit=rollout_output.tell,
            on_line=lambda line: printing.write(sys.stdout, [plain(line.text)]),
        )

    return rollout_output.end(
        "status",
        runner.connected(connection, lambda cluster: rollout_output.or_none(cluster, work)),
    )


def _status_policy(patience: Sequence[str] = ()) -> RolloutPolicy:
    from dataclasses import replace

    from rollsure.api import policy_file
    from rollsure.core.causes import parse_patience

    policy = policy_file.combine(policy_file.find(None).settings)
    return replace(policy, patience={**policy.patience, **parse_patience(patience)})


@_verb(
    "history",
    click.option("--revision", default=0, help="Describe this revision's pod template."),
    click.option("--diff", is_flag=True, help="Show what each revision changed, and how it fared."),
    kubectl.print_flags,
)
def history_command(
    targets: Targets, connection: Connection, printer: Printer | None, revision: int, diff: bool
) -> int:
    """List a workload's revisions.

    \b
    Examples:
      rollsure history deploy/api --diff
      rollsure history sts/db --revision 3
    """
    from rollsure.operations.rollout.history import history
    from rollsure.output import revisions

    if diff and printer:
        raise click.UsageError("--diff cannot be given together with --output")
    outcome = runner.connected(
        connection,
        lambda cluster: history(
            cluster, targets, revision=revision, rated=diff, emit=rollout_output.tell
        ),
    )
    for found in outcome.results:
        if printer is None:
            printing.write(sys.stdout, revisions.history(found, revision=revision, diff=diff))
            continue
        for one in found.revisions:
            printing.send(sys.stdout, printer(revisions.as_object(found.workload, one)))
    return rollout_output.end("history", outcome)


@_verb(
    "undo",
    click.option("--to-revision", default=0, help="Default: the one before this."),
    click.option("--last-good", is_flag=True, help="Go to the latest revision that worked."),
    kubectl.dry_run,
    *_wait("Await the result, and name the cause if it fails."),
    kubectl.print_flags,
)
def undo_command(
    targets: Targets, connection: Connection, printer: Printer | None, dry_run: DryRun, **given: Any
) -> int:
    """Go back to an earlier revision, and free a StatefulSet that a broken pod holds.

    \b
    Examples:
      rollsure undo deploy/api --last-good --wait
      rollsure undo sts/db --to-revision 3 --dry-run=server
    """
    from rollsure.operations.rollout.undo import undo

    def work(cluster: Cluster, emit: events.Emit) -> Awaitable[VerbResult[Done]]:
        on_done = rollout_output.show_each(printer, dry_run)
        return undo(cluster, targets, dry_run=dry_run, emit=emit, on_done=on_done, **given)

    return rollout_output.end("undo", _run(connection, work, wait=given["wait"]))


@_verb("pause", kubectl.field_manager, kubectl.print_flags)
def pause_command(targets: Targets, **given: Any) -> int:
    """Pause a Deployment, so that several edits make one rollout when it is resumed."""
    from rollsure.operations.rollout.pause_resume_restart import pause

    return _switch("pause", pause, targets, **given)


@_verb(
    "resume",
    *_wait("Gate the rollout, and take the staged edits back if it fails.", *_ROLLBACK),
    kubectl.field_manager,
    kubectl.print_flags,
)
def resume_command(targets: Targets, **given: Any) -> int:
    """Resume a paused Deployment."""
    from rollsure.operations.rollout.pause_resume_restart import resume

    return _switch("resume", resume, targets, **given)


@_verb(
    "restart",
    *_wait("Gate the rollout, and take it back if the new pods fail.", *_ROLLBACK),
    flags.probe,
    kubectl.field_manager,
    kubectl.print_flags,
)
def restart_command(targets: Targets, **given: Any) -> int:
    """Replace a workload's pods, by its own update strategy."""
    from rollsure.operations.rollout.pause_resume_restart import restart

    given["wait"] = given["wait"] or given["probe"] is not None
    return _switch("restart", restart, targets, **given)


def _switch(
    name: str,
    operation: Callable[..., Awaitable[VerbResult[Done]]],
    targets: Targets,
    connection: Connection,
    printer: Printer | None,
    **given: Any,
) -> int:
    if wait := given.get("wait", False):
        from rollsure.api import origin

        given["actor"] = origin.detect().actor

    def work(cluster: Cluster, emit: events.Emit) -> Awaitable[VerbResult[Done]]:
        on_done = rollout_output.show_each(printer, "none")
        return rollout_output.or_none(
            cluster, lambda c: operation(c, targets, emit=emit, on_done=on_done, **given)
        )

    return rollout_output.end(name, _run(connection, work, wait=wait))


def _run(
    connection: Connection,
    work: Callable[[Cluster, events.Emit], Awaitable[VerbResult[Done]]],
    *,
    wait: bool,
) -> VerbResult[Done]:
    if not wait:
        _refuse_gate_flags()
        return runner.connected(connection, lambda cluster: work(cluster, rollout_output.tell))
    progress = runner.ProgressListener()
    return runner.connected(connection, lambda c: progress.during(c, work(c, progress)))


def _refuse_gate_flags() -> None:
    """Ignoring one would let a script believe that it had waited."""
    ctx = click.get_current_context()
    for param in ctx.command.params:
        is_for_gate = param.name in ("timeout", "soak", "patience", "report", "junit", "events")
        source = ctx.get_parameter_source(param.name or "")
        if is_for_gate and source is click.core.ParameterSource.COMMANDLINE:
            raise click.UsageError(f"{param.opts[0]} needs --wait")
