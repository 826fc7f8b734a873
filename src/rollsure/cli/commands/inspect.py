"""The commands that change no cluster: check, why, plan and rehearse.

Each imports late what only it needs, such as the embedded cluster.
"""

from __future__ import annotations

import asyncio
import gc
import sys
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from rollsure.api import inspect
from rollsure.api.client import Connection
from rollsure.cli import flags, policy_flags, printing, runner
from rollsure.core.errors import Exit

if TYPE_CHECKING:
    from rollsure import Plan, RolloutPolicy
    from rollsure.events import Event
    from rollsure.output.text import Names


@click.command("check")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@flags.files
@click.option("--live", is_flag=True, help="Also read the cluster, for the rules that need it.")
@policy_flags.policy("strict", "ignore_checks", "timeout", "soak", "rollback_timeout", "ci_limit")
@flags.connection
@flags.output("sarif")
def check_command(
    paths: tuple[str, ...],
    files: flags.Files,
    live: bool,
    policy: RolloutPolicy,
    connection: Connection,
    output: str,
) -> int:
    """Find what will lose requests, stall a rollout or leave no way back.

    It exits 1 on an error, and under --strict on a warning too.

    \b
    Examples:
      rollsure check -f k8s/ -R
      rollsure check -f k8s/ --live -n shop
      rollsure check -k overlays/prod -o sarif > rollsure.sarif
    """
    from rollsure.cli import github
    from rollsure.output import findings, sarif
    from rollsure.output.text import read_from

    manifests = replace(files, paths=(*files.paths, *paths)).read(may_vary=True)
    call = partial(inspect.check, manifests, live=live)
    if live:
        result = runner.connected(connection, call, policy)
    else:
        result = asyncio.run(call(**connection.common_options(None, policy)))
    printing.warn(result.warnings)
    if output == "sarif":
        printing.write_json(sarif.to_sarif(result.findings))
    elif output == "json":
        printing.write_json(result.to_json())
    else:
        printing.write(sys.stdout, findings.render(result.findings))
        printing.write(sys.stdout, read_from(result.location))
    github.annotate_findings(result.findings)
    return result.exit_code


@click.command("why")
@click.argument("objects", nargs=-1, metavar="[KIND/NAME]...")
@click.option("-l", "--selector", default="", help="Only the objects with these labels.")
@click.option(
    "--release", metavar="NAME", help="Only the objects of this release, which may be Helm's."
)
@click.option("-A", "--all-namespaces", is_flag=True, help="Look in every namespace.")
@click.option(
    "--from",
    "dumps",
    metavar="DUMP",
    type=flags.PATH,
    multiple=True,
    help="Read saved `kubectl get -o yaml` or JSON output, or a bundle, and no cluster: a file, "
    "a folder, or - for standard input. Repeatable.",
)
@policy_flags.waves
@policy_flags.policy(*policy_flags.READ_WAVES)
@flags.connection
@flags.output()
def why_command(
    objects: tuple[str, ...],
    selector: str,
    release: str | None,
    all_namespaces: bool,
    dumps: tuple[str, ...],
    waves: tuple[str, ...] | None,
    policy: RolloutPolicy,
    connection: Connection,
    output: str,
) -> int:
    """Say what is rolling out, stalled or degraded, name the cause, and say what to run next.

    It changes nothing. It exits with 1 if it finds a fault; a rollout under way is none.

    \b
    Examples:
      rollsure why -n shop
      rollsure why deploy/api
      rollsure why -A
      kubectl get all,pvc,events -o yaml | rollsure why --from -
    """
    from rollsure.output.why import render

    if not waves:
        gc.disable()  # It would walk a large cluster's objects again and again, and free none.
    if dumps:
        inspect.refuse_waves(waves, "a dump")
        offline = connection.common_options(None, policy)
        survey = inspect.why_from_dump(dumps, objects, selector, all_namespaces, release, **offline)
    else:
        call = partial(
            inspect.why,
            objects,
            selector=selector,
            release=release,
            all_namespaces=all_namespaces,
            waves=waves,
        )
        survey = runner.connected(connection, call, policy, waves=waves)
    printing.warn(survey.report.warnings)
    if output == "json":
        printing.write_json(survey.to_json())
    elif survey.targets:
        from rollsure.output.waves.results import of_surveys

        printing.write(sys.stdout, of_surveys(survey.report))
    else:
        printing.write(sys.stdout, render(survey))
    return survey.report.exit_code


@click.command("plan")
@flags.files
@click.option(
    "--from",
    "old_paths",
    type=flags.PATH,
    multiple=True,
    help="The manifests that are deployed now. No cluster is read. Repeatable.",
)
@flags.assume
@flags.nodes
@click.option("--release", metavar="NAME", help="Default: that of the live workloads.")
@click.option("--prune", is_flag=True, help="Show what deploy --prune would delete.")
@click.option("--adopt", is_flag=True, help="Plan as deploy --adopt would go.")
@click.option("--force-conflicts", is_flag=True, help="Plan as deploy --force-conflicts would go.")
@click.option(
    "--create-namespace", is_flag=True, help="Plan as deploy --create-namespace would go."
)
@policy_flags.waves
@policy_flags.policy("restart_on_config", "verify", "steps", *policy_flags.READ_WAVES)
@flags.connection
@flags.other_namespaces
@flags.output()
def plan_command(
    files: flags.Files,
    old_paths: tuple[str, ...],
    assume: tuple[str, ...],
    nodes: tuple[str, ...],
    waves: tuple[str, ...] | None,
    policy: RolloutPolicy,
    connection: Connection,
    output: str,
    **deploy_flags: Any,
) -> int:
    """Show what a deploy would change, and forecast its rollout. Nothing is written.

    It reads the live cluster, unless --from is given. It exits 1 if the rollout will block.

    \b
    Examples:
      rollsure plan -f k8s/ -n shop
      rollsure plan -f v2/ --from v1/ --assume shop/api=starts-in:20s
      rollsure plan -f k8s/ --steps 1,25%
      rollsure plan -k overlays/prod -o json
    """
    from rollsure.api.assumptions import Assumptions
    from rollsure.api.inputs import load_paths
    from rollsure.api.plan import plan_offline

    if "-" in old_paths and "-" in files.paths:
        raise click.UsageError("Standard input can be read only once.")
    options, assumptions = connection.deploy_options(**deploy_flags), Assumptions(assume, nodes)
    if old_paths:
        inspect.refuse_waves(waves, "the old version")
    elif waves:
        from rollsure.api.waves.inspect import plan

        planning = partial(
            plan,
            waves,
            files.read() if files else None,
            options,
            assumptions,
            recursive=files.recursive,
            allow_other_namespaces=deploy_flags["allow_other_namespaces"],
        )
        return show_plan(runner.connected(connection, planning, policy, waves=waves), output)
    # The process ends with the plan, and garbage collection would add a fifth to its time.
    gc.disable()
    manifests = files.read()
    old = load_paths(old_paths, recursive=files.recursive) if old_paths else None
    if old is not None:
        result = plan_offline(manifests, old, connection.namespace, options, assumptions, policy)
    else:
        assumptions.refuse_nodes()
        call = partial(inspect.prepare_live_plan, manifests, options, assumptions)
        simulate = runner.connected(connection, call, policy)
        result = simulate()
    return show_plan(result, output)


def show_plan(result: Plan, output: str) -> int:
    from rollsure.output.plan import render

    gc.freeze()
    stream = sys.stderr if output == "json" else sys.stdout
    is_ascii = "utf" not in (stream.encoding or "").lower()
    if result.report:
        from rollsure.output.waves.results import of_plans

        printing.write(stream, of_plans(result.report, is_ascii=is_ascii))
    else:
        printing.write(stream, render(result, is_ascii=is_ascii))
    if output == "json":
        printing.write_json(result.to_json())
    return result.exit_code


@click.command("rehearse")
@click.argument(
    "paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(readable=False)
)
@click.option("-R", "--recursive", is_flag=True, help="Read subfolders too.")
@flags.assume
@flags.nodes
@click.option("--keep-going", is_flag=True, help="Go on after a failure; the last deploy decides.")
@click.option("--release", metavar="NAME", help="Default: as for deploy.")
@click.option("--prune", is_flag=True, help="After success, delete what the release has dropped.")
@policy_flags.policy(
    *policy_flags.GATE,
    "rollback",
    "rollback_timeout",
    "restart_on_config",
    "ignore_checks",
    "verify",
    "steps",
)
@click.option("-n", "--namespace", help="Default: default.")
@flags.other_namespaces
@flags.reports
@flags.output()
def rehearse_command(
    paths: tuple[str, ...],
    recursive: bool,
    assume: tuple[str, ...],
    nodes: tuple[str, ...],
    keep_going: bool,
    policy: RolloutPolicy,
    namespace: str | None,
    output: str,
    **deploy_flags: Any,
) -> int:
    """Deploy each PATH in turn on a cluster in memory. No container runs, and time is virtual.

    A PATH is a file or folder of manifests, or - for standard input. No kubeconfig is read.

    \b
    Examples:
      rollsure rehearse v1/ v2/
      rollsure rehearse v1/ v2/ --assume shop/api:2=crashes
      helm template shop ./chart --include-crds | rollsure rehearse - --nodes count=2,cpu=1
    """
    from rollsure.api.rehearse import load_version, rehearse
    from rollsure.cli import reporting
    from rollsure.output import plan, run_summary

    if paths.count("-") > 1:
        raise click.UsageError("Standard input can be read only once.")
    versions = [load_version(path, recursive=recursive) for path in paths]
    reports = reporting.current()
    reports.names.home = namespace or "default"
    progress = _RehearsalLog(reports.names, len(versions))
    result = rehearse(
        versions,
        namespace=namespace,
        assume=assume,
        nodes=nodes,
        keep_going=keep_going,
        options=Connection(namespace=namespace).deploy_options(**deploy_flags),
        policy=policy,
        emit=progress,
        on_start=lambda version: progress.start(version.name),
    )
    is_aside = output == "json" or reports.takes_stdout or result.exit_code == Exit.BAD_INPUT
    lines = [*run_summary.render(result.report, "deploy"), *plan.caveats(result)]
    printing.write(sys.stderr if is_aside else sys.stdout, lines)
    if output == "json":
        printing.write_json(result.to_json())
    for event in progress.events[:-1]:
        reports(event)
    marked = replace(result.report, warnings=(plan.CAVEAT, *result.report.warnings))
    reports.write(marked, "rehearse")
    return result.exit_code


class _RehearsalLog:
    """Logs each deploy under a heading, and keeps the events of the last for the report files."""

    def __init__(self, names: Names, total: int) -> None:
        self._names, self._total, self._number = names, total, 0
        self.events: list[Event] = []

    def start(self, name: str) -> None:
        from rollsure.cli.display import Display
        from rollsure.events import Finished
        from rollsure.output import plan, run_summary

        if self.events and isinstance(last := self.events[-1], Finished):
            printing.write(sys.stderr, run_summary.render(last.report, "deploy"))
        self._number += 1
        self.events, self._display = [], Display.of_one_cluster(self._names, may_be_live=False)
        printing.write(sys.stderr, plan.opening(name, self._number, self._total))

    def __call__(self, event: Event) -> None:
        self.events.append(event)
        self._display(event)
