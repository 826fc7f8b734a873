"""kubectl's six rollout verbs. Standard output has only the lines that kubectl prints.

`status` must start quickly, so whatever it does not need is imported late.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from rollsure.api.client import Connection
from rollsure.api.rollout import Done, PatchVerb, VerbResult, Workloads
from rollsure.cli import flags, kubectl, policy_flags, printing, probe_flags, runner
from rollsure.cli.flags import Command, Decorator
from rollsure.core import durations
from rollsure.core.errors import InputError
from rollsure.output.text import plain

if TYPE_CHECKING:
    from rollsure import RolloutPolicy, events
    from rollsure.output.printers import Printer

rollout_command = kubectl.VerbGroup(
    "rollout", help="kubectl's rollout verbs, with its lines and codes."
)
_GATE_FLAGS = (*policy_flags.GATE, "report", "junit", "events")


def _verb(name: str, *more: Decorator) -> Callable[[Command], click.Command]:
    """The command gets `workloads` and `connection`, and whatever the other decorators add."""

    def decorate(function: Command) -> click.Command:
        def command(
            objects: Sequence[str], selector: str, files: flags.Files, **values: Any
        ) -> int:
            workloads = kubectl.workloads(objects, selector, files, values["connection"])
            return function(workloads, **values)

        argument = click.argument("objects", nargs=-1, metavar="(KIND/NAME... | KIND [NAME]...)")
        options = (flags.files, kubectl.selector, *more, flags.connection)
        register = rollout_command.command(name, cls=kubectl.Verb, help=function.__doc__)
        return register(flags.decorated(command, argument, *options))

    return decorate


def _wait(text: str, *fields: str) -> tuple[Decorator, ...]:
    policy = policy_flags.policy("timeout", "soak", "patience", *fields)
    return click.option("--wait", is_flag=True, help=text), policy, flags.reports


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
    workloads: Workloads, connection: Connection, patience: Sequence[str], **options: Any
) -> int:
    """Watch a rollout until it is done, and fail as soon as it is sure to fail.

    \b
    Examples:
      rollsure status deploy/api --timeout 5m
      rollsure status statefulset -l app=db --watch=false
    """
    policy = None  # The API then reads the policy file only if a rollout is unfinished.
    if patience:
        from rollsure.api import policy_file

        policy = policy_file.load_with_patience(patience)
    call = partial(
        workloads.status,
        on_line=lambda line: printing.write(sys.stdout, [plain(line.text)]),
        **options,
    )
    result = runner.connected(connection, call, policy, _print_event)
    _print_if_empty(result)
    return _finish("status", result)


@_verb(
    "history",
    click.option("--revision", default=0, help="Describe this revision's pod template."),
    click.option("--diff", is_flag=True, help="Show what each revision changed, and how it fared."),
    kubectl.print_flags,
)
def history_command(
    workloads: Workloads, connection: Connection, printer: Printer | None, revision: int, diff: bool
) -> int:
    """List a workload's revisions.

    \b
    Examples:
      rollsure history deploy/api --diff
      rollsure history sts/db --revision 3
    """
    from rollsure.output import revisions

    if diff and printer:
        raise click.UsageError("--diff cannot be given together with --output")
    call = partial(workloads.history, revision=revision, rated=diff)
    result = runner.connected(connection, call, on_event=_print_event)
    for found in result.results:
        if printer is None:
            printing.write(sys.stdout, revisions.history(found, revision=revision, diff=diff))
            continue
        for one in found.revisions:
            printing.send(sys.stdout, printer(revisions.as_object(found.workload, one)))
    return _finish("history", result)


@_verb(
    "undo",
    click.option("--to-revision", default=0, help="Default: the one before this."),
    click.option("--last-good", is_flag=True, help="Go to the latest revision that worked."),
    kubectl.dry_run,
    *_wait("Await the result, and name the cause if it fails."),
    kubectl.print_flags,
)
def undo_command(workloads: Workloads, **given: Any) -> int:
    """Go back to an earlier revision, and free a StatefulSet that a broken pod holds.

    \b
    Examples:
      rollsure undo deploy/api --last-good --wait
      rollsure undo sts/db --to-revision 3 --dry-run=server
    """
    return _finish("undo", _write(workloads.undo, **given))


@_verb("pause", kubectl.field_manager, kubectl.print_flags)
def pause_command(workloads: Workloads, **given: Any) -> int:
    """Pause a Deployment, so that several edits make one rollout when it is resumed."""
    return _patch("pause", workloads, **given)


@_verb(
    "resume",
    *_wait("Gate the rollout, and take the staged edits back if it fails.", *policy_flags.ROLLBACK),
    kubectl.field_manager,
    kubectl.print_flags,
)
def resume_command(workloads: Workloads, **given: Any) -> int:
    """Resume a paused Deployment."""
    return _patch("resume", workloads, **given)


@_verb(
    "restart",
    *_wait(
        "Gate the rollout, and take it back if the new pods fail.",
        *policy_flags.ROLLBACK,
        *policy_flags.VERIFY,
        "strict",
    ),
    probe_flags.probe,
    kubectl.field_manager,
    kubectl.print_flags,
)
def restart_command(
    workloads: Workloads,
    policy: RolloutPolicy,
    probe: probe_flags.ProbeFlags,
    wait: bool,
    **given: Any,
) -> int:
    """Replace a workload's pods, by its own update strategy.

    --verify, --smoke-test and --probe imply --wait.
    """
    # A key of the policy file does not make it wait, since a script may count on kubectl's way.
    is_verifying = policy.verify and any(
        map(flags.is_given, ("verify", *policy_flags.IMPLY_VERIFY))
    )
    is_testing = policy.smoke_test and flags.is_given("smoke_test")
    wait = bool(wait or is_verifying or is_testing or probe.addresses)
    probes = probe.probes(policy if wait else None)
    return _patch("restart", workloads, policy=policy, wait=wait, probe=probes, **given)


def _patch(name: PatchVerb, workloads: Workloads, **given: Any) -> int:
    result = _write(partial(workloads.patch, name), **given)
    _print_if_empty(result)
    return _finish(name, result)


def _write(
    verb: runner.ApiCall[VerbResult[Done]],
    connection: Connection,
    printer: Printer | None,
    policy: RolloutPolicy | None = None,
    **options: Any,
) -> VerbResult[Done]:
    """Runs a verb that writes. `options` are its own flags, named as the method's arguments."""
    on_done = partial(kubectl.print_done, printer, options.get("dry_run", "none"))
    call = partial(verb, on_done=on_done, **options)
    if options.get("wait"):
        return runner.ProgressListener().connected(connection, call, policy)
    _refuse_gate_flags()
    return runner.connected(connection, call, policy, _print_event)


def _refuse_gate_flags() -> None:
    """Refuses flags that need --wait. Otherwise a script could believe that it had waited."""
    for param in click.get_current_context().command.params:
        if param.name in _GATE_FLAGS and flags.is_given(param.name):
            raise click.UsageError(f"{param.opts[0]} needs --wait")


def _print_event(event: events.Event) -> None:
    """Prints on standard error what kubectl would not have said."""
    from rollsure import events
    from rollsure.output import run_summary

    match event:
        case events.Notice(text=text, is_warning=is_warning):
            lines = [f"warning: {text}" if is_warning else text]
        case events.Written(ref=ref, action=action):
            lines = [f"{ref} {action}"]
        case events.Diagnosed(cause=cause, is_fatal=False) if cause:
            lines = [
                f"warning: {cause.code}: {run_summary.headline(cause)}",
                *run_summary.describe(cause),
            ]
        case _:
            lines = []
    printing.write(sys.stderr, map(plain, lines))


def _print_if_empty(result: VerbResult[Any]) -> None:
    if not (result.results or result.errors or result.report):
        printing.write(sys.stderr, [plain(f"No resources found in {result.namespace} namespace.")])


def _finish(name: str, result: VerbResult[Any]) -> int:
    """Prints the errors and the gate's report, and returns kubectl's exit code."""
    kubectl.print_errors(result.errors)
    if report := result.report:
        from rollsure.cli import reporting
        from rollsure.output import run_summary

        printing.write(sys.stderr, run_summary.render(report, name))
        reporting.current().write(report, name)
    return 0 if result.ok else 1
