"""Helm's flags and environment variables, and the way in which Helm reads a command line."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import click

from rollsure.api.client import Connection
from rollsure.cli import flags
from rollsure.cli.flags import Command, Decorator
from rollsure.core.errors import InputError
from rollsure.core.helm_flags import FLAGS, OVERRIDES, Use

_TRUE, _FALSE = ("true", "t", "1"), ("false", "f", "0")
_SWITCH_OFF = {"--verify": "--no-verify"}
# These are switches that may also name one of several ways.
_WAYS = {
    "--dry-run": ("client", "server"),
    "--server-side": ("auto",),
    "--wait": ("watcher", "hookonly", "legacy"),
}
_REPLACES = "It deletes or replaces objects, which may lose data. Leave it out."
_REFUSED = {
    "--cascade=orphan": "Remove only Helm's records: kubectl delete secret -l owner=helm,name=NAME",
    "--force": f"{_REPLACES} To take another controller's fields, use --force-conflicts.",
    "--force-replace": _REPLACES,
    "--name-template": "Give the release's name as the first argument.",
    "--output=yaml": "Use -o json, which prints rollsure's report, or `helm status -o yaml`.",
    "--recreate-pods": "Leave it out, and then run `rollsure restart`.",
    "--server-side=false": "rollsure always applies on the server. Leave it out.",
}


class HelmCommand(click.Command):
    """Also takes `--switch=true` and `-f=FILE`, and refuses by name what rollsure cannot honour."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = (item for item in self.params if isinstance(item, click.Option))
        takes_value = {name: not item.is_flag for item in options for name in item.opts}
        given, refused = list[str](), list[str]()
        for word in _in_click_spelling(args, takes_value):
            (refused if word in _REFUSED else given).append(word)
        # The report files are opened first, so that they show the refusal too.
        rest = super().parse_args(ctx, given)
        if refused and not ctx.resilient_parsing:
            raise InputError(
                f"rollsure cannot honour Helm's {refused[0]}", fix=_REFUSED[refused[0]]
            )
        return rest


def _in_click_spelling(args: Sequence[str], takes_value: Mapping[str, bool]) -> Iterator[str]:
    words = iter(args)
    for word in words:
        name, has_value, value = word.partition("=")
        if word == "--":
            yield from (word, *words)
        elif takes_value.get(name):
            following = [value] if has_value else [next(words, None)]
            long = {"-o": "--output"}.get(name, name)
            if f"{long}={following[0]}" in _REFUSED:
                yield f"{long}={following[0]}"
            else:
                yield from (name, *(text for text in following if text is not None))
        elif not has_value or word in _REFUSED:
            yield word
        elif name in takes_value or name in _REFUSED:
            yield from _switch(name, value.lower()) if name != "--name-template" else [name]
        else:
            # The value of an unknown flag may be a password, and click would quote it.
            yield word if word[:2] in takes_value or not word.startswith("-") else name


def _switch(name: str, value: str) -> list[str]:
    if value in (*_TRUE, *_WAYS.get(name, ())):
        return [name]
    if value in _FALSE or (name, value) == ("--dry-run", "none"):
        return [_SWITCH_OFF[name]] if name in _SWITCH_OFF else []
    ways = ", ".join(("true", "false", *_WAYS.get(name, ())))
    raise InputError(f"cannot read the value of {name}", fix=f"Give one of: {ways}.")


def _name(flag: str) -> str:
    return f"helm_{flag.lstrip('-').replace('-', '_')}"


def done_anyway(*switches: str, with_value: Sequence[str] = ()) -> Decorator:
    """Accepts the flags that ask for what rollsure always does, or that only affect Helm's log."""
    switches += ("--wait", "--debug")
    options = [
        click.option(flag, is_flag=flag in switches, hidden=True, expose_value=False)
        for flag in (*switches, *with_value, "--color", "--colour")
    ]
    return lambda command: flags.decorated(command, *options)


def settings(command: Command) -> Command:
    """Accepts the settings that Helm takes on every command, where no chart is rendered."""
    names = [flag for flag, about in FLAGS.items() if about.use is Use.SETTING]
    options = (click.option(flag, hidden=True, expose_value=False) for flag in names)
    return flags.decorated(command, *options)


def for_render(*, is_upgrade: bool) -> Decorator:
    """Passes `render_flags`: the flags that go to Helm as they are."""
    taken = {
        flag: about for flag, about in FLAGS.items() if is_upgrade or about.use is not Use.UPGRADE
    }
    spelled: dict[str, tuple[str, ...]] = {
        "--values": ("-f", "--values"),
        "--verify": ("--verify-chart",),
    }
    shown = {
        "--values": "A file of values, or - for standard input. Repeatable.",
        "--set": "A value, as KEY=VALUE. Helm's other --set-... flags work too. Repeatable.",
        "--version": "The chart's version. Default: the latest.",
        "--verify": "Check the chart's signature. This is Helm's --verify.",
    }

    def gather(**given: Any) -> list[str]:
        found: list[str] = []
        for flag, about in taken.items():
            value = given[_name(flag)]
            if about.takes_value:
                found += (f"{flag}={text}" for text in value)
            elif value:
                found.append(flag)
        return found

    options: dict[str, Decorator] = {
        _name(flag): click.option(
            *spelled.get(flag, (flag,)),
            _name(flag),
            is_flag=not about.takes_value,
            multiple=about.takes_value,
            hidden=flag not in shown,
            help=shown.get(flag),
        )
        for flag, about in taken.items()
    }
    return flags.grouped("render_flags", gather, options)


def _connection(
    namespace: str | None,
    context: str | None,
    kubeconfig: str | None,
    as_user: str | None,
    as_groups: Sequence[str],
    **given: Any,
) -> Connection:
    variable = os.environ.get
    overrides = {
        key: str(value)
        for key, (flag, name) in OVERRIDES.items()
        if (value := given[_name(flag)] or variable(name))
    }
    if overrides.get("insecure-skip-tls-verify", "").lower() not in _TRUE:
        overrides.pop("insecure-skip-tls-verify", None)
    return Connection(
        namespace=namespace or variable("HELM_NAMESPACE") or None,
        context=context or variable("HELM_KUBECONTEXT") or None,
        kubeconfig=kubeconfig,
        as_user=as_user or variable("HELM_KUBEASUSER") or None,
        as_groups=as_groups or [g for g in variable("HELM_KUBEASGROUPS", "").split(",") if g],
        overrides=overrides,
    )


connection = flags.grouped(
    "connection",
    _connection,
    {
        "namespace": click.option(
            "-n", "--namespace", help="Default: $HELM_NAMESPACE, or the context's."
        ),
        "context": click.option(
            "--kube-context",
            "--context",
            "context",
            help="The kubeconfig context. Helm's other --kube-... flags and variables work too.",
        ),
        "kubeconfig": click.option(
            "--kubeconfig", type=flags.PATH, metavar="FILE", help="Default: as Helm."
        ),
        "as_user": click.option("--kube-as-user", "--as", "as_user", hidden=True),
        "as_groups": click.option(
            "--kube-as-group", "--as-group", "as_groups", multiple=True, hidden=True
        ),
        **{
            _name(flag): click.option(flag, _name(flag), is_flag="insecure" in flag, hidden=True)
            for flag, _ in OVERRIDES.values()
        },
    },
)

history_max = click.option(
    "--history-max",
    type=click.IntRange(min=0),
    default=10,
    envvar="HELM_MAX_HISTORY",
    metavar="N",
    help="Keep this many revisions, or all with 0. Default: $HELM_MAX_HISTORY, or 10.",
)
no_hooks = click.option("--no-hooks", is_flag=True, help="Run none of the chart's hooks.")
output = click.option(
    "-o",
    "--output",
    type=click.Choice(["table", "text", "json"]),
    default="text",
    help="The result's form. json is rollsure's report, which holds no values.",
)


def labels(given: Sequence[str]) -> dict[str, str]:
    pairs = [part.partition("=") for text in given for part in text.split(",") if part]
    if not all(key and has_value for key, has_value, _ in pairs):
        raise InputError("cannot read --labels", fix="Write it as KEY=VALUE,KEY=VALUE.")
    return {key: value for key, _, value in pairs}
