"""The flags that several commands share. Each group of flags becomes one argument.

Every command imports this module, so whatever only some of them need is imported late.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from rollsure.api.client import Connection
from rollsure.core import durations
from rollsure.core.errors import InputError

if TYPE_CHECKING:
    from rollsure.core.manifest import Manifest

Command = Callable[..., int]
Decorator = Callable[[Command], Command]

# This type only helps the shell's completion. The code that opens the file reports any error.
PATH = click.Path(allow_dash=True, readable=False)


class DurationType(click.ParamType[float]):
    name = "duration"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        try:
            return durations.parse(value)
        except InputError as error:
            self.fail(f"{error.summary}. {error.fix}", param, ctx)


def decorated(command: Command, *decorators: Decorator) -> Command:
    """Applies the decorators as if they were written above the command, in this order."""
    for decorator in reversed(decorators):
        command = decorator(command)
    return command


def grouped(name: str, build: Callable[..., object], options: dict[str, Decorator]) -> Decorator:
    """Adds the options, and passes `build` of their values as the argument `name`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gathering(**values: Any) -> int:
            built = build(**{key: values.pop(key) for key in options})
            return command(**values, **{name: built})

        return decorated(gathering, *options.values())

    return decorate


class LastWins(click.Option):
    """As in kubectl, the last value counts. Someone who gives two may have meant both."""

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **{**settings, "multiple": True, "callback": self._last})

    def _last(self, ctx: click.Context, _: click.Parameter, values: Sequence[str]) -> str | None:
        if len(set(values)) > 1 and not ctx.resilient_parsing:
            from rollsure.cli import printing

            text = (
                f"{self.opts[0]} is given more than once, and only the last, {values[-1]}, is "
                "used. To act on several clusters or namespaces, use --wave"
            )
            printing.warn([text])
            warnings(ctx).append(text)
        return values[-1] if values else None


def warnings(ctx: click.Context) -> list[str]:
    """The warnings about the command line, which belong in the report too."""
    found: list[str] = ctx.meta.setdefault(__name__, [])
    return found


connection = grouped(
    "connection",
    Connection,
    {
        "namespace": click.option(
            "-n", "--namespace", cls=LastWins, help="Default: the context's."
        ),
        "context": click.option("--context", cls=LastWins, help="The kubeconfig context to use."),
        "kubeconfig": click.option(
            "--kubeconfig", type=PATH, metavar="FILE", help="Default: as kubectl."
        ),
        "as_user": click.option("--as", "as_user", metavar="USER", help="Impersonate this user."),
        "as_groups": click.option(
            "--as-group", "as_groups", metavar="GROUP", multiple=True, help="And this group."
        ),
    },
)


@dataclass(frozen=True, slots=True)
class Files:
    paths: Sequence[str] = ()
    recursive: bool = False
    kustomize: Sequence[str] = ()

    def __bool__(self) -> bool:
        return bool(self.paths or self.kustomize)

    def read(self, *, may_vary: bool = False) -> list[Manifest]:
        from rollsure.api.inputs import load_files

        if not self:
            raise click.UsageError("Give the manifests with -f or -k.", click.get_current_context())
        return load_files(self.paths, self.kustomize, recursive=self.recursive, may_vary=may_vary)


files = grouped(
    "files",
    lambda filenames, **others: Files(filenames, **others),
    {
        "filenames": click.option(
            "-f",
            "--filename",
            "filenames",
            type=PATH,
            multiple=True,
            help="A file or folder of manifests, or - for standard input. Repeatable.",
        ),
        "recursive": click.option("-R", "--recursive", is_flag=True, help="Read subfolders too."),
        "kustomize": click.option(
            "-k",
            "--kustomize",
            type=PATH,
            metavar="FOLDER",
            multiple=True,
            help="Build this kustomization.",
        ),
    },
)

other_namespaces = click.option(
    "--allow-other-namespaces",
    is_flag=True,
    help="Let a manifest name a namespace other than that of -n.",
)


create_namespace = click.option(
    "--create-namespace", is_flag=True, help="Create the release's namespace if it is missing."
)
force_conflicts = click.option(
    "--force-conflicts",
    is_flag=True,
    help="Take a controller's fields, and replace Secret values that others wrote.",
)


def output(*formats: str) -> Decorator:
    choice = click.Choice(["text", "json", *formats])
    return click.option("-o", "--output", type=choice, default="text", help="The result's form.")


def is_given(name: str) -> bool:
    """Whether the command line has the flag for that parameter."""
    source = click.get_current_context().get_parameter_source(name)
    return source is click.core.ParameterSource.COMMANDLINE


def reports(command: Command) -> Command:
    """Adds the flags that ask for report files. `reporting.current` returns those reports."""
    for flag, text in (
        ("--events", "Write each event as a line of JSON; - for standard output."),
        ("--junit", "Write the result as JUnit XML."),
        ("--report", "Write a report: .html, .xml (JUnit), .json, .md or .jsonl. Repeatable."),
    ):
        command = click.option(
            flag,
            type=PATH,
            metavar="FILE",
            multiple=True,
            expose_value=False,
            is_eager=True,
            cls=_ReportOption,
            help=text,
        )(command)
    return command


class _ReportOption(click.Option):
    """It is eager, so that a mistake in another flag is written to the report too."""

    def handle_parse_result(
        self, ctx: click.Context, opts: Mapping[str, Any], args: list[str]
    ) -> tuple[Any, list[str]]:
        paths, helper = opts.get(str(self.name)), ctx.command.get_help_option(ctx)
        is_idle = ctx.resilient_parsing or (helper and opts.get(str(helper.name)) is True)
        if isinstance(paths, list) and not is_idle:
            from rollsure.cli import reporting

            if "-" in paths and opts.get("output") == "json":
                ctx.fail(f"-o json takes standard output: give {self.opts[0]} a file.")
            for path in paths:
                reporting.current().ask(self.opts[0], path)
        return super().handle_parse_result(ctx, opts, args)


assume = click.option(
    "--assume",
    metavar="IMAGE=BEHAVIOUR",
    multiple=True,
    help="missing, crashes, never-ready or starts-in:20s. IMAGE may be a glob. Repeatable.",
)
nodes = click.option(
    "--nodes",
    metavar="POOL",
    multiple=True,
    help="A count, or count=3,cpu=4,memory=16Gi,label=pool=a,taint=k=v:NoSchedule. Repeatable. "
    "Default: room for every pod.",
)
