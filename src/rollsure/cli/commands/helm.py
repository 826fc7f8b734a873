"""`rollsure helm`: Helm's install, upgrade, rollback and uninstall, with Helm's own arguments."""

import os
import re
import sys
import time
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import partial
from typing import Any

import click

from rollsure import Chart, RolloutPolicy
from rollsure.api import helm, release
from rollsure.api.client import Connection
from rollsure.cli import deploy_flags, flags, helm_flags, policy_flags, printing, reporting, runner
from rollsure.cli.flags import Command, Decorator
from rollsure.cli.helm_syntax import HelmCommand
from rollsure.core.errors import InputError

_ALIASES = dict.fromkeys(("del", "delete", "un"), "uninstall")


class _HelmCommands(click.Group):
    command_class = HelmCommand

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Helm takes its flags before the command too."""
        widest = self.commands["upgrade"]
        assert isinstance(widest, HelmCommand)
        found = next((word.position for word in widest.words(ctx, args) if not word.flag), 0)
        if found:
            args = [args[found], *args[:found], *args[found + 1 :]]
        return super().parse_args(ctx, args)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name = _ALIASES.get(args[0], args[0])
        if name not in self.commands and not ctx.resilient_parsing:
            raise InputError(
                f"rollsure has no `helm {name}`",
                fix="It takes install, upgrade, rollback and uninstall. Run Helm's other commands "
                "without rollsure: they work on its releases as they are.",
            )
        return super().resolve_command(ctx, [name, *args[1:]])


@click.group("helm", cls=_HelmCommands)
def helm_command() -> None:
    """Put `rollsure` in front of a Helm command, to gate it like a deploy.

    Helm renders the chart. rollsure applies it, awaits it, names the cause if it fails, puts back
    what was there, and writes Helm's record. Helm itself goes on working on the release.

    \b
    Example:
      rollsure helm upgrade --install shop ./chart -n shop -f values.yaml
    """


def _chart_flags(*, is_upgrade: bool) -> Decorator:
    def decorate(command: Command) -> Command:
        return flags.decorated(
            command,
            helm_flags.for_render(is_upgrade=is_upgrade),
            click.option(
                "--dry-run", is_flag=True, help="Show the plan and the checks, and change nothing."
            ),
            flags.assume,
            helm_flags.no_hooks,
            click.option("--skip-crds", is_flag=True, help="Create nothing from crds/."),
            click.option(
                "--take-ownership",
                "--adopt",
                "adopt",
                is_flag=True,
                help="Take over objects that exist already, and are not this release's.",
            ),
            helm_flags.history_max,
            click.option(
                "-l",
                "--labels",
                metavar="KEY=VALUE,...",
                multiple=True,
                help="Put these labels on Helm's record.",
            ),
            click.option("--description", default="", help="Show this in `helm history`."),
            click.option("--hide-notes", is_flag=True, help="Do not print the chart's NOTES.txt."),
            helm_flags.done_anyway(
                *("--atomic", "--rollback-on-failure", "--cleanup-on-fail"),
                *("--wait-for-jobs", "--server-side", "--hide-secret"),
            ),
            deploy_flags.gate,
            helm_flags.connection,
            helm_flags.output,
            flags.reports,
        )

    return decorate


@helm_command.command("upgrade")
@click.argument("words", nargs=-1, metavar="RELEASE CHART")
@click.option("-i", "--install", is_flag=True, help="Install the release if it does not exist.")
@_chart_flags(is_upgrade=True)
def upgrade_command(words: tuple[str, ...], install: bool, **options: Any) -> int:
    """Upgrade a Helm release, await it, and put back what was there if it fails.

    Helm's other flags for finding and rendering a chart, such as --repo, --reuse-values and
    --post-renderer, go to Helm. --wait and --atomic are what rollsure does anyway. More flags
    for the gate, such as --probe and --smoke-test, are in `rollsure deploy --help`.

    \b
    Examples:
      rollsure helm upgrade --install shop ./chart -n shop --set image.tag=2
      rollsure helm upgrade shop oci://registry.example/shop --version 1.4.0 --verify
      rollsure helm upgrade shop ./chart -f values.yaml --dry-run
    """
    name, chart = _arguments(words, "the release's name and the chart", 2)
    return _deploy(name, chart, "upgrade --install" if install else "upgrade", **options)


@helm_command.command("install")
@click.argument("words", nargs=-1, metavar="RELEASE CHART")
@click.option("-g", "--generate-name", is_flag=True, help="Name the release after the chart.")
@click.option("--replace", is_flag=True, help="Use the name of a failed or uninstalled release.")
@_chart_flags(is_upgrade=False)
def install_command(
    words: tuple[str, ...], generate_name: bool, replace: bool, **options: Any
) -> int:
    """Install a chart, await it, and remove it again if it fails.

    Helm's other flags for finding and rendering a chart, such as --repo and --post-renderer, go to
    Helm. --wait and --atomic are what rollsure does anyway. More flags for the gate, such as
    --probe and --smoke-test, are in `rollsure deploy --help`.

    \b
    Example:
      rollsure helm install shop ./chart -n shop --create-namespace -f values.yaml
    """
    if generate_name:
        (chart,) = _arguments(words, "only the chart with --generate-name", 1)
        base = re.split(r"[.:@]", chart.rstrip("/").rpartition("/")[2])[0] or "chart"
        name = f"{base}-{int(time.time())}"
    else:
        name, chart = _arguments(words, "the release's name and the chart", 2)
    return _deploy(name, chart, "install --replace" if replace else "install", **options)


def _arguments(words: Sequence[str], wanted: str, *counts: int) -> Sequence[str]:
    """A word too many may be a value that lost its --set, so none is quoted."""
    if len(words) not in counts:
        raise click.UsageError(f"Give {wanted}. The command has {len(words)} arguments.")
    return words


def _deploy(
    name: str,
    location: str,
    command: Any,
    *,
    render_flags: list[str],
    dry_run: bool,
    assume: tuple[str, ...],
    policy: RolloutPolicy,
    connection: Connection,
    output: str,
    **options: Any,
) -> int:
    if assume and not dry_run:
        raise click.UsageError("--assume is for the forecast of --dry-run. Add that, or drop it.")
    chart = Chart(
        location,
        flags=_with_signature_check(location, render_flags, policy),
        command=command,
        hooks=not options.pop("no_hooks"),
        crds=not options.pop("skip_crds"),
        notes=not options.pop("hide_notes"),
        history_max=options.pop("history_max"),
        labels=helm_flags.labels(options.pop("labels")),
        description=options.pop("description"),
    )
    waves = options["waves"]
    if not dry_run:
        call = partial(release.deploy, chart, release=name, **options)
        return runner.gated("deploy", connection, policy, output, call, waves)
    from rollsure.api.assumptions import Assumptions
    from rollsure.cli.commands.inspect import show_plan

    planned = ("adopt", "force_conflicts", "create_namespace", "fail_on_drift", "canary")
    chosen = connection.deploy_options(True, release=name, **{key: options[key] for key in planned})
    assumptions, reports = Assumptions(assume, ()), reporting.current()
    if waves:
        from rollsure.api.waves import inspect

        planning = partial(inspect.plan, waves, chart, chosen, assumptions)
        plan = runner.connected(connection, planning, policy, waves=waves)
    else:
        prepare = partial(helm.prepare_plan, chart, chosen, assumptions)
        plan = runner.connected(connection, prepare, policy)()
    with redirect_stdout(sys.stderr if reports.takes_stdout else sys.stdout):
        code = show_plan(plan, output)
    reports.write(plan.to_report(), "deploy")
    return code


def _with_signature_check(location: str, given: list[str], policy: RolloutPolicy) -> list[str]:
    """--verify is rollsure's here. A pipeline that meant Helm's must not lose that check unseen."""
    is_folder = os.path.isdir(location)  # noqa: PTH112  # Unlike pathlib's check, it never raises.
    if not (policy.verify and flags.is_given("verify")) or is_folder or "--verify" in given:
        return given
    if any(flag.startswith("--keyring=") for flag in given):
        return [*given, "--verify"]
    printing.warn(
        ["--verify compares the new pods. To check the chart's signature, add --verify-chart"]
    )
    return given


@helm_command.command("rollback")
@click.argument("words", nargs=-1, metavar="RELEASE [REVISION]")
@click.option("--dry-run", is_flag=True, help="Say what would change, and change nothing.")
@helm_flags.no_hooks
@helm_flags.history_max
@flags.force_conflicts
@helm_flags.done_anyway("--cleanup-on-fail", "--wait-for-jobs", "--server-side")
@helm_flags.settings
@policy_flags.waves
@policy_flags.policy(
    "timeout", "rollback_timeout", "patience", "lock_wait", *policy_flags.WRITE_WAVES
)
@helm_flags.connection
@helm_flags.output
@flags.reports
def rollback_command(
    words: tuple[str, ...],
    no_hooks: bool,
    policy: RolloutPolicy,
    connection: Connection,
    output: str,
    **options: Any,
) -> int:
    """Take a Helm release back to an earlier revision, and await it.

    With no revision, it goes to the last good one. Helm would go to the one before the latest, even
    if that failed. Jobs, claims and whatever else may hold data are left as they are.

    \b
    Examples:
      rollsure helm rollback shop -n shop
      rollsure helm rollback shop 7 --dry-run
    """
    name, number, *_ = *_arguments(words, "the release's name, and perhaps a revision", 1, 2), "0"
    if not re.fullmatch("[0-9]{1,9}", number):
        raise click.UsageError("The revision must be a number, as `helm history` lists it.")
    call = partial(helm.rollback, name, to=int(number) or None, hooks=not no_hooks, **options)
    return runner.gated("rollback", connection, policy, output, call, options["waves"])


@helm_command.command("uninstall")
@click.argument("names", nargs=-1, required=True, metavar="RELEASE...")
@click.option(
    "--delete-data/--keep-data",
    help="Delete or keep what may hold data, such as claims and custom resources. --delete-data "
    "also deletes what other objects still name. Default: keep.",
)
@click.option("--keep-history", is_flag=True, help="Keep Helm's records of the release.")
@click.option("--ignore-not-found", is_flag=True, help="Succeed if there is no such release.")
@click.option("--description", default="", help="With --keep-history, show this in `helm history`.")
@click.option("--dry-run", is_flag=True, help="Say what would go, and delete nothing.")
@helm_flags.no_hooks
@helm_flags.done_anyway()
@helm_flags.cascade
@helm_flags.settings
@policy_flags.waves
@policy_flags.policy("delete_timeout", "lock_wait", *policy_flags.WRITE_WAVES)
@helm_flags.connection
@helm_flags.output
@flags.reports
def uninstall_command(
    names: tuple[str, ...],
    no_hooks: bool,
    policy: RolloutPolicy,
    connection: Connection,
    output: str,
    **options: Any,
) -> int:
    """Uninstall Helm releases, and wait until their objects are gone.

    Unlike Helm, it keeps and lists what may hold data, and what other objects still need.

    \b
    Examples:
      rollsure helm uninstall shop -n shop
      rollsure helm uninstall preview-42 --delete-data --ignore-not-found
    """
    if len(names) > 1 and output == "json":
        raise click.UsageError("-o json reports on one release. Name only one.")
    for name in names:
        call = partial(helm.uninstall, name, hooks=not no_hooks, **options)
        if code := runner.gated("delete", connection, policy, output, call, options["waves"]):
            return code
    return 0
