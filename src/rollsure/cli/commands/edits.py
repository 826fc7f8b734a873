"""`set image`, `set env`, `set resources` and `scale`."""

import sys
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import click

from rollsure.api import origin
from rollsure.api.client import Connection
from rollsure.changes import images
from rollsure.changes.edits import Edit, Scale, SetEnv, SetImage, SetResources
from rollsure.cli import flags, kubectl, printing, runner
from rollsure.cli.flags import Command, Decorator
from rollsure.cluster.protocol import Cluster
from rollsure.core import text
from rollsure.core.errors import InputError
from rollsure.core.objects import Object
from rollsure.operations import events
from rollsure.operations.context import Context
from rollsure.operations.policy import RolloutPolicy
from rollsure.operations.report import Report
from rollsure.operations.rollout import edit
from rollsure.operations.rollout.edit import EditOptions, EnvSource
from rollsure.operations.rollout.result import Done
from rollsure.operations.rollout.targets import Targets
from rollsure.operations.rollout.undo import DryRun
from rollsure.output import revisions
from rollsure.output.printers import name_of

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

    def targets(self, arguments: Sequence[str]) -> Targets:
        is_only_a_kind = len(arguments) == 1 and "/" not in arguments[0]
        if is_only_a_kind and not (self.every or self.selector):
            raise InputError(
                "resource(s) were provided, but no name was specified",
                fix=f"Write {arguments[0]}/NAME, or choose with -l or --all.",
            )
        return kubectl.targets(arguments, self.selector, self.files, self.connection)


_COMMON: tuple[Decorator, ...] = (
    flags.files,
    kubectl.selector,
    click.option("--all", "every", is_flag=True, help="Every object of that kind."),
    click.option("--local", is_flag=True, help="Print the edited manifests; use no cluster."),
    kubectl.dry_run,
    click.option("--change-cause", metavar="TEXT", help="Default: the command, and who ran it."),
    kubectl.field_manager,
    flags.policy("timeout", "soak", "patience", "rollback", "rollback_timeout", "lock_wait"),
    flags.connection,
    *kubectl.PRINT_OPTIONS.values(),
    flags.reports,
)
_containers = click.option(
    "-c", "--containers", default="*", metavar="NAME", help="May hold wildcards. Default: all."
)


def _edit(name: str, usage: str, *own: Decorator) -> Callable[[Command], click.Command]:
    def decorate(function: Command) -> click.Command:
        def command(arguments: Sequence[str], **values: Any) -> int:
            common = EditFlags(**{key: values.pop(key) for key in EditFlags.__slots__})
            return function(arguments, common, **values)

        decorated: Command = command
        for add in reversed((click.argument("arguments", nargs=-1, metavar=usage), *own, *_COMMON)):
            decorated = add(decorated)
        return click.command(name, cls=kubectl.GoFlagsCommand, help=function.__doc__)(decorated)

    return decorate


@_edit("image", "KIND/NAME... CONTAINER=IMAGE...")
def image_command(arguments: Sequence[str], common: EditFlags) -> int:
    """Set images, await the rollout, and put the old ones back if it fails.

    \b
    Examples:
      rollsure set image deploy/api api=registry/api:1.4
      rollsure set image deploy -l tier=web '*=registry/web:2' --timeout 5m
    """
    named, pairs = _split(arguments)
    if not pairs:
        raise click.UsageError("Give at least one CONTAINER=IMAGE.")
    return _run("set", named, SetImage(images.parse(pairs)), common)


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
    common: EditFlags,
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
    change = replace(SetEnv.parse(items, prefix=prefix), containers=containers, overwrite=overwrite)
    if keys and not source:
        raise click.UsageError("--keys needs --from.")
    if is_list:
        if source or common.output:
            raise click.UsageError("--list cannot be given together with --from or --output.")
        for obj in _objects(named, change, common):
            printing.write(sys.stdout, revisions.environment(change.apply(obj), containers))
        return 0
    if not items and not source:
        raise click.UsageError("Give at least one NAME=VALUE or NAME-, or --from.")
    chosen = [key for item in keys for key in item.split(",")]
    return _run("set", named, change, common, EnvSource(source, chosen, prefix) if source else None)


@_edit(
    "resources",
    "KIND/NAME...",
    _containers,
    click.option("--limits", default="", metavar="LIST", help="Such as cpu=1,memory=512Mi."),
    click.option("--requests", default="", metavar="LIST", help="Such as cpu=100m."),
)
def resources_command(arguments: Sequence[str], common: EditFlags, **given: str) -> int:
    """Set requests and limits, await the rollout, and put the old ones back if it fails.

    \b
    Example:
      rollsure set resources deploy/api -c api --limits memory=512Mi --requests cpu=200m
    """
    return _run("set", arguments, SetResources.parse(**given), common)


@_edit(
    "scale",
    "KIND/NAME...",
    click.option("--replicas", type=int, required=True, help="The new size."),
    click.option("--current-replicas", default=-1, help="Only if this is the size now."),
    click.option("--resource-version", default="", help="Only if this is the object's version."),
)
def scale_command(
    arguments: Sequence[str],
    common: EditFlags,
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
    return _run("scale", arguments, Scale(replicas, expected, resource_version), common)


for _command in (image_command, env_command, resources_command):
    set_command.add_command(_command)


def _split(arguments: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
    """The objects, and after them the changes."""
    is_change = ["=" in word or word.endswith("-") for word in arguments]
    count = is_change.index(True) if any(is_change) else len(arguments)
    if not all(is_change[count:]):
        raise click.UsageError("Name every object before the first change. Is a quote missing?")
    return arguments[:count], arguments[count:]


def _stdin() -> list[str]:
    whole = text.decode(sys.stdin.buffer.read() if sys.stdin else b"", "standard input")
    lines = (line.removesuffix("\r").lstrip() for line in whole.split("\n"))
    return [line.removeprefix("export ") for line in lines if line and not line.startswith("#")]


def _objects(arguments: Sequence[str], change: Edit, common: EditFlags) -> list[Object]:
    """As they are: in the manifests with --local, and else in the cluster."""
    if common.local:
        if arguments or common.dry_run == "server":
            raise click.UsageError("--local takes only -f or -k, and no --dry-run=server.")
        found = [manifest.object for manifest in common.files.read()]
    else:
        targets = common.targets(arguments)
        found = runner.connected(common.connection, lambda c: edit.read(Context(c), targets))
    return edit.concerned(found, change, from_files=bool(common.files))


def _run(
    command: str,
    arguments: Sequence[str],
    change: Edit,
    common: EditFlags,
    source: EnvSource | None = None,
) -> int:
    is_dry = common.local or common.dry_run != "none"
    wants_report = common.output == "json" and not is_dry
    form = "" if wants_report else common.output
    printer = kubectl.printer(form, common.template, common.show_managed_fields)
    ending = kubectl.DRY_RUN_ENDINGS[common.dry_run]

    def show(done: Done) -> None:
        line = f"{name_of(done.object)} {done.action}{ending}\n"
        if not wants_report:
            kubectl.say(printer(done.object) if printer else line)

    if common.local:
        if source:
            raise click.UsageError("--from needs the cluster, so it cannot be given with --local.")
        for edited in [change.apply(obj) for obj in _objects(arguments, change, common)]:
            show(Done(edited, change.action))
        return 0
    targets = common.targets(arguments)
    options = EditOptions(
        dry_run=common.dry_run,
        origin=origin.detect(change_cause=common.change_cause),
        manager=common.manager,
        env_source=source,
    )

    def work(cluster: Cluster, emit: events.Emit) -> Awaitable[Report]:
        policy = common.policy
        return edit.edit(
            cluster, targets, change, options=options, policy=policy, emit=emit, on_done=show
        )

    if not printer and not is_dry:
        return runner.gated(command, common.connection, common.output or "text", work)
    return _with_report_aside(command, common, work)


def _with_report_aside(
    command: str, common: EditFlags, work: Callable[[Cluster, events.Emit], Awaitable[Report]]
) -> int:
    """Standard output is kept for kubectl's own result."""
    from rollsure.cli import reporting
    from rollsure.output import closing

    progress = runner.ProgressListener()
    report = runner.connected(common.connection, lambda c: progress.during(c, work(c, progress)))
    printing.write(sys.stderr, closing.render(report, command))
    if report.cause and common.output == "json":
        printing.write_json(report.to_json())
    reporting.of(click.get_current_context()).write(report, command)
    return report.exit_code
