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
    from rollsure import RolloutPolicy
    from rollsure.api.policy_file import PolicyFile, Setting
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


connection = grouped(
    "connection",
    Connection,
    {
        "namespace": click.option("-n", "--namespace", help="Default: the context's."),
        "context": click.option("--context", help="The kubeconfig context to use."),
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


def _duration(flag: str, name: str, text: str) -> Decorator:
    return click.option(flag, name, type=DurationType(), help=text)


def _complete_cause(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    from rollsure.core.causes import Code

    return [f"{code}=" for code in Code if code.startswith(typed)]


def _complete_check(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    from rollsure.api.policy_file import check_names

    return [name for name in check_names() if name.startswith(typed)]


def probe_option(name: str) -> Decorator:
    return click.option(
        "--probe",
        name,
        metavar="ADDRESS",
        multiple=True,
        help="Send requests to this URL or service/NAME[:PORT]/PATH during the rollout, and count "
        "those that fail. Repeatable.",
    )


def probe_expect_option(name: str) -> Decorator:
    return click.option(
        "--probe-expect",
        name,
        metavar="STATUS",
        help="The status that the probe must get, such as 200 or 2xx. Default: the class of "
        "status that it got before the rollout.",
    )


# The key is the field of RolloutPolicy that the flag sets.
_POLICY: dict[str, Decorator] = {
    "timeout": _duration("--timeout", "timeout", "Bound the wait. Default: 10m without progress."),
    "soak": _duration("--soak", "soak", "How long new pods must stay ready. Default: 10s."),
    "patience": click.option(
        "--patience",
        metavar="CODE=DURATION",
        multiple=True,
        shell_complete=_complete_cause,
        help="How long that cause may last before it fails the gate. Repeatable.",
    ),
    "strict": click.option(
        "--strict/--no-strict",
        default=None,
        help="Fail on a check's warning, and on an object that gives no signal.",
    ),
    "rollback": click.option(
        "--rollback/--no-rollback", default=None, help="Put back what was there on failure."
    ),
    "rollback_timeout": _duration("--rollback-timeout", "rollback_timeout", "Bound the rollback."),
    "delete_timeout": _duration("--timeout", "delete_timeout", "Bound the wait. Default: 5m."),
    "lock_wait": _duration(
        "--lock-wait", "lock_wait", "Wait this long for the lock. Default: 20s."
    ),
    "restart_on_config": click.option(
        "--restart-on-config",
        type=click.Choice(["auto", "always", "never"]),
        help="Restart the readers of a changed ConfigMap or Secret. auto: the Deployments that "
        "read it at start.",
    ),
    "ignore_checks": click.option(
        "--ignore-check",
        "ignore_checks",
        metavar="RULE",
        multiple=True,
        shell_complete=_complete_check,
        help="Silence a check.",
    ),
    "ci_limit": _duration(
        "--ci-limit", "ci_limit", "When the CI job is killed, to check the clocks."
    ),
    "verify": click.option(
        "--verify/--no-verify",
        default=None,
        help="Compare the errors, latency and error logs of the new pods with those of the old "
        "pods, and fail if they are worse.",
    ),
    "verify_for": _duration(
        "--verify-for",
        "verify_for",
        "Watch each step for at most this long. Implies --verify. Default: 2m.",
    ),
    "warm_up": _duration(
        "--warm-up",
        "warm_up",
        "Do not count this much of each new pod's first traffic. Implies --verify. Default: 15s.",
    ),
    "steps": click.option(
        "--steps",
        metavar="SIZE,...",
        help="The canary's sizes in turn, as pods or as shares of all pods, such as 1,25%,50%. "
        "Implies --verify. Default: one step of two pods.",
    ),
    "prometheus": click.option(
        "--prometheus",
        metavar="ADDRESS",
        help="Send the policy's [[metrics]] queries to this URL or service/NAME[.NAMESPACE]. "
        "Implies --verify.",
    ),
    "smoke_test": click.option(
        "--smoke-test",
        metavar="COMMAND",
        help="Run this shell command once the release is ready. The release fails if it does.",
    ),
    "probe": probe_option("probe"),
    "probe_expect": probe_expect_option("probe_expect"),
}
GATE = ("timeout", "soak", "patience", "strict")
ROLLBACK = ("rollback", "rollback_timeout", "lock_wait")
DEPLOY = (*GATE, *ROLLBACK, "restart_on_config", "ignore_checks", "ci_limit")
IMPLY_VERIFY = ("verify_for", "warm_up", "steps", "prometheus")
VERIFY = ("verify", *IMPLY_VERIFY, "smoke_test")
_POLICY_FILE = click.option(
    "--policy",
    "policy_path",
    type=PATH,
    metavar="FILE",
    help="Default: $ROLLSURE_POLICY, or the nearest rollsure.toml.",
)


def policy(*names: str) -> Decorator:
    """Passes `policy`: the policy file, and over it the flags for those fields."""
    return grouped("policy", _policy, _policy_options(names))


def policy_sources(*names: str) -> Decorator:
    """Passes `sources`: the policy file, and every setting in the order in which they apply."""
    return grouped("sources", _sources, _policy_options(names))


def _policy_options(names: Sequence[str]) -> dict[str, Decorator]:
    return {**{name: _POLICY[name] for name in names}, "policy_path": _POLICY_FILE}


def _policy(**given: Any) -> RolloutPolicy:
    from rollsure.api import policy_file

    return policy_file.combine(_sources(**given)[1])


def _sources(policy_path: str | None, **given: Any) -> tuple[PolicyFile, list[Setting]]:
    from rollsure.api import policy_file

    command = click.get_current_context().command
    chosen = {name: value for name, value in given.items() if value not in (None, ())}
    flags = []
    for option in (param for param in command.params if param.name in chosen):
        name, value = str(option.name), chosen[str(option.name)]
        flag = (option.secondary_opts if value is False else option.opts)[-1]
        flags.append(policy_file.flag_setting(name, value, flag))
        if name == "timeout" and command.name == "rollback" and "rollback_timeout" not in chosen:
            # For `rollback` these are the same timeout, and the file must not beat the flag.
            flags.append(policy_file.flag_setting("rollback_timeout", value, flag))
        if name in IMPLY_VERIFY and "verify" not in chosen:
            flags.append(policy_file.flag_setting("verify", True, flag))
    file = policy_file.find(policy_path)
    return file, policy_file.overlay(file.settings, flags)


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
