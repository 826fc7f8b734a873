"""The flags that several commands share. Each group reaches its command as one value."""

import functools
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import click

from rollsure.api.connection import Connection
from rollsure.core import causes, durations
from rollsure.core.errors import InputError
from rollsure.core.manifest import Manifest
from rollsure.operations.policy import RolloutPolicy

Command = Callable[..., int]
Decorator = Callable[[Command], Command]


class Duration(click.ParamType[float]):
    name = "duration"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        try:
            return durations.parse(value)
        except InputError as error:
            self.fail(f"{error.summary}. {error.fix}", param, ctx)


def grouped(name: str, build: Callable[..., object], options: dict[str, Decorator]) -> Decorator:
    """Adds the options, and passes `build` of their values as the argument `name`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gathering(**values: Any) -> int:
            built = build(**{key: values.pop(key) for key in options})
            return command(**values, **{name: built})

        decorated: Command = gathering
        for option in reversed(options.values()):
            decorated = option(decorated)
        return decorated

    return decorate


connection = grouped(
    "connection",
    Connection,
    {
        "namespace": click.option("-n", "--namespace", help="Default: the context's."),
        "context": click.option("--context", help="The kubeconfig context to use."),
        "kubeconfig": click.option("--kubeconfig", metavar="FILE", help="Default: as kubectl."),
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

    def read(self) -> list[Manifest]:
        from rollsure.manifests.read import read
        from rollsure.operations.resolve import validate

        if not self:
            raise click.UsageError("Give the manifests with -f or -k.", click.get_current_context())
        stdin = sys.stdin.buffer if sys.stdin else None
        found = read(self.paths, recursive=self.recursive, kustomize=self.kustomize, stdin=stdin)
        validate(found)
        return found


files = grouped(
    "files",
    Files,
    {
        "paths": click.option(
            "-f",
            "--filename",
            "paths",
            type=click.Path(allow_dash=True, readable=False),
            multiple=True,
            help="A file or folder of manifests, or - for standard input. Repeatable.",
        ),
        "recursive": click.option("-R", "--recursive", is_flag=True, help="Read subfolders too."),
        "kustomize": click.option(
            "-k", "--kustomize", metavar="FOLDER", multiple=True, help="Build this kustomization."
        ),
    },
)

other_namespaces = click.option(
    "--allow-other-namespaces",
    is_flag=True,
    help="Let a manifest name a namespace other than that of -n.",
)


def output(*formats: str) -> Decorator:
    choice = click.Choice(["text", "json", *formats])
    return click.option("-o", "--output", type=choice, default="text", help="The result's form.")


def _timer(flag: str, name: str, text: str) -> Decorator:
    return click.option(flag, name, type=Duration(), help=text)


# Keyed by the RolloutPolicy field that each sets.
_POLICY: dict[str, Decorator] = {
    "timeout": _timer("--timeout", "timeout", "Bound the wait. Default: 10m without progress."),
    "soak": _timer("--soak", "soak", "How long new pods must stay ready. Default: 10s."),
    "patience": click.option(
        "--patience",
        metavar="CODE=DURATION",
        multiple=True,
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
    "rollback_timeout": _timer("--rollback-timeout", "rollback_timeout", "Bound the rollback."),
    "delete_timeout": _timer("--timeout", "delete_timeout", "Bound the wait. Default: 5m."),
    "lock_wait": _timer("--lock-wait", "lock_wait", "Wait this long for the lock. Default: 20s."),
    "restart_on_config": click.option(
        "--restart-on-config",
        type=click.Choice(["auto", "always", "never"]),
        help="Restart the readers of a changed ConfigMap or Secret. auto: the Deployments that "
        "read it at start.",
    ),
    "ignore_checks": click.option(
        "--ignore-check", "ignore_checks", metavar="RULE", multiple=True, help="Silence a check."
    ),
    "ci_limit": _timer("--ci-limit", "ci_limit", "When the CI job is killed, to check the clocks."),
}
GATE = ("timeout", "soak", "patience", "strict")


def policy(*names: str) -> Decorator:
    return grouped("policy", _policy, {name: _POLICY[name] for name in names})


def _policy(**given: Any) -> RolloutPolicy:
    base = RolloutPolicy()
    chosen = {name: value for name, value in given.items() if value not in (None, ())}
    if "patience" in chosen:
        chosen["patience"] = {**base.patience, **causes.parse_patience(chosen["patience"])}
    if "ignore_checks" in chosen:
        names = {name.strip() for text in chosen["ignore_checks"] for name in text.split(",")}
        chosen["ignore_checks"] = base.ignore_checks | names
    return replace(base, **chosen)
