"""kubectl's edits: `set image`, `set env`, `set resources` and `scale`."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import click

from rollsure import RolloutPolicy
from rollsure.api.client import Connection
from rollsure.api.edits import WorkloadEdit
from rollsure.api.rollout import Done, DryRun, Workloads
from rollsure.cli import flags, kubectl, policy_flags, printing, probe_flags, reporting, runner
from rollsure.cli.flags import Command, Decorator
from rollsure.core.errors import MARK_DAMAGED, InputError, refuse_damaged
from rollsure.output import revisions, run_summary

set_command = kubectl.CommandGroup(
    "set", help="Set an image, env or resources, gated like a deploy."
)


@dataclass(frozen=True, slots=True)
class EditFlags:
    """The flags that all four take."""

    files: flags.Files
    selector: str
    every: bool
    local: bool
    dry_run: DryRun
    change_cause: str | None
    manager: str
    policy: RolloutPolicy
    connection: Connection
    output: str
    template: str
    show_managed_fields: bool
    probe: probe_flags.ProbeFlags | None = None
    """`scale` has none."""

    def workloads(self, arguments: Sequence[str]) -> Workloads:
        if Workloads(arguments).has_only_kinds and not (self.every or self.selector):
            raise InputError(
                "resource(s) were provided, but no name was specified",
                fix=f"Write {arguments[0]}/NAME, or choose with -l or --all.",
            )
        return kubectl.workloads(arguments, self.selector, self.files, self.connection)


_COMMON: tuple[Decorator, ...] = (
    flags.files,
    kubectl.selector,
    click.option("--all", "every", is_flag=True, help="Every object of that kind."),
    click.option("--local", is_flag=True, help="Print the edited manifests; use no cluster."),
    kubectl.dry_run,
    click.option("--change-cause", metavar="TEXT", help="Default: the command, and who ran it."),
    kubectl.field_manager,
    flags.connection,
    *kubectl.PRINT_OPTIONS.values(),
    flags.reports,
)
_SET_GATE = (
    policy_flags.policy(*policy_flags.GATE, *policy_flags.ROLLBACK, *policy_flags.VERIFY),
    probe_flags.probe,
)
_SCALE_GATE = (policy_flags.policy("timeout", "soak", "patience", *policy_flags.ROLLBACK),)
_containers = click.option(
    "-c", "--containers", default="*", metavar="NAME", help="May hold wildcards. Default: all."
)


def _edit(
    name: str, usage: str, *own: Decorator, gate: Sequence[Decorator] = _SET_GATE
) -> Callable[[Command], click.Command]:
    def decorate(function: Command) -> click.Command:
        def command(arguments: Sequence[str], **values: Any) -> int:
            given = EditFlags(**{key: values.pop(key, None) for key in EditFlags.__slots__})
            return function(arguments, given, **values)

        argument = click.argument("arguments", nargs=-1, metavar=usage)
        decorated = flags.decorated(command, argument, *own, *gate, *_COMMON)
        return click.command(name, cls=kubectl.GoFlagsCommand, help=function.__doc__)(decorated)

    return decorate


@_edit("image", "KIND/NAME... CONTAINER=IMAGE...")
def image_command(arguments: Sequence[str], given: EditFlags) -> int:
    """Set images, await the rollout, and put the old ones back if it fails.

    \b
    Examples:
      rollsure set image deploy/api api=registry/api:1.4
      rollsure set image deploy -l tier=web '*=registry/web:2' --timeout 5m
    """
    named, pairs = _split(arguments)
    if not pairs:
        raise click.UsageError("Give at least one CONTAINER=IMAGE.")
    return _run("set", named, WorkloadEdit.of_images(pairs), given)


@_edit(
    "env",
    "KIND/NAME... [NAME=VALUE | NAME-]...",
    _containers,
    click.option("-e", "--env", multiple=True, help="NAME=VALUE, or - for standard input."),
    click.option("--from", "source", metavar="KIND/NAME", help="Refer to a ConfigMap or Secret."),
    click.option("--keys", multiple=True, metavar="KEY,...", help="Only these keys of --from."),
    click.option("--prefix", default="", help="Put this before each name."),
    click.option("--overwrite/--no-overwrite", default=True, help="Replace a value that is set."),
    click.option("--list", "is_list", is_flag=True, help="Show the variables; change nothing."),
)
def env_command(
    arguments: Sequence[str],
    given: EditFlags,
    containers: str,
    env: Sequence[str],
    source: str | None,
    keys: Sequence[str],
    prefix: str,
    overwrite: bool,
    is_list: bool,
) -> int:
    """Set or remove variables, await the rollout, and put the old ones back if it fails.

    \b
    Examples:
      rollsure set env deploy/api LOG_LEVEL=debug OLD_FLAG-
      rollsure set env deploy/api --from secret/db --keys password --prefix DB_
    """
    named, pairs = _split(arguments)
    items = [line for item in (*env, *pairs) for line in (_stdin() if item == "-" else [item])]
    chosen = [key for item in keys for key in item.split(",")]
    edit = WorkloadEdit.of_env(
        items, containers, prefix=prefix, overwrite=overwrite, source=source, keys=chosen
    )
    if keys and not source:
        raise click.UsageError("--keys needs --from.")
    if is_list:
        if source or given.output:
            raise click.UsageError("--list cannot be given together with --from or --output.")
        for done in _preview(named, edit, given):
            printing.write(sys.stdout, revisions.environment(done.object, containers))
        return 0
    if not items and not source:
        raise click.UsageError("Give at least one NAME=VALUE or NAME-, or --from.")
    return _run("set", named, edit, given)


@_edit(
    "resources",
    "KIND/NAME...",
    _containers,
    click.option("--limits", default="", metavar="LIST", help="Such as cpu=1,memory=512Mi."),
    click.option("--requests", default="", metavar="LIST", help="Such as cpu=100m."),
)
def resources_command(arguments: Sequence[str], given: EditFlags, **amounts: str) -> int:
    """Set requests and limits, await the rollout, and put the old ones back if it fails.

    \b
    Example:
      rollsure set resources deploy/api -c api --limits memory=512Mi --requests cpu=200m
    """
    return _run("set", arguments, WorkloadEdit.of_resources(**amounts), given)


@_edit(
    "scale",
    "KIND/NAME...",
    click.option("--replicas", type=int, required=True, help="The new size."),
    click.option("--current-replicas", default=-1, help="Only if this is the size now."),
    click.option("--resource-version", default="", help="Only if this is the object's version."),
    gate=_SCALE_GATE,
)
def scale_command(
    arguments: Sequence[str],
    given: EditFlags,
    replicas: int,
    current_replicas: int,
    resource_version: str,
) -> int:
    """Set the number of replicas, await them, and go back to the old number if they fail.

    \b
    Example:
      rollsure scale deploy/api --replicas 6
    """
    expected = None if current_replicas == -1 else current_replicas
    edit = WorkloadEdit.of_replicas(replicas, expected, resource_version)
    return _run("scale", arguments, edit, given)


for _command in (image_command, env_command, resources_command):
    set_command.add_command(_command)


def _split(arguments: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
    """Splits the arguments into the objects, and the changes that follow them."""
    is_change = ["=" in word or word.endswith("-") for word in arguments]
    count = is_change.index(True) if any(is_change) else len(arguments)
    if not all(is_change[count:]):
        raise click.UsageError("Name every object before the first change. Is a quote missing?")
    return arguments[:count], arguments[count:]


def _stdin() -> list[str]:
    data = sys.stdin.buffer.read() if sys.stdin else b""
    whole = data.decode(json.detect_encoding(data), MARK_DAMAGED).lstrip("\ufeff")
    lines = [line.removesuffix("\r").lstrip() for line in whole.split("\n")]
    for number, line in enumerate(lines, 1):
        if not line.startswith("#"):
            refuse_damaged(line, "standard input", number)
    return [line.removeprefix("export ") for line in lines if line and not line.startswith("#")]


def _preview(arguments: Sequence[str], edit: WorkloadEdit, given: EditFlags) -> Iterator[Done]:
    """Edits copies of the objects. They come from the manifests with --local, else the cluster."""
    if given.local:
        if arguments or given.dry_run == "server":
            raise click.UsageError("--local takes only -f or -k, and no --dry-run=server.")
        found = [manifest.object for manifest in given.files.read()]
    else:
        found = runner.connected(given.connection, given.workloads(arguments).read)
    return edit.preview(found, from_files=bool(given.files))


def _run(command: str, arguments: Sequence[str], edit: WorkloadEdit, given: EditFlags) -> int:
    is_dry = given.local or given.dry_run != "none"
    wants_report = given.output == "json" and not is_dry
    form = "" if wants_report else given.output
    printer = kubectl.printer(form, given.template, given.show_managed_fields)

    def show(done: Done) -> None:
        if not wants_report:
            kubectl.print_done(printer, given.dry_run, done)

    if given.local:
        if edit.env_source:
            raise click.UsageError("--from needs the cluster, so it cannot be given with --local.")
        # Make every edit first, so that nothing is printed if one is refused.
        for done in list(_preview(arguments, edit, given)):
            show(done)
        return 0
    call = partial(
        edit.apply,
        given.workloads(arguments),
        dry_run=given.dry_run,
        change_cause=given.change_cause,
        probe=given.probe.probes(given.policy) if given.probe else None,
        manager=given.manager,
        on_done=show,
    )
    if not printer and not is_dry:
        return runner.gated(command, given.connection, given.policy, given.output or "text", call)
    # Standard output is kept for kubectl's own result.
    report = runner.ProgressListener().connected(given.connection, call, given.policy)
    printing.write(sys.stderr, run_summary.render(report, command))
    if report.cause and given.output == "json":
        printing.write_json(report.to_json())
    reporting.current().write(report, command)
    return report.exit_code
