import sys
from dataclasses import replace

import click

from rollsure.api.rehearse import rehearse
from rollsure.cli import flags, printing, reporting
from rollsure.cli.display import Display
from rollsure.core.errors import Exit
from rollsure.operations.events import Event, Finished
from rollsure.operations.options import DeployOptions
from rollsure.operations.plan.rehearse import Version
from rollsure.operations.policy import RolloutPolicy
from rollsure.output import closing, rehearsal
from rollsure.output.names import Names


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
@flags.policy(*flags.GATE, "rollback", "rollback_timeout", "restart_on_config", "ignore_checks")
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
    release: str | None,
    prune: bool,
    policy: RolloutPolicy,
    namespace: str | None,
    allow_other_namespaces: bool,
    output: str,
) -> int:
    """Deploy each PATH in turn on a cluster in memory. No container runs, and time is virtual.

    A PATH is a file or folder of manifests, or - for standard input. No kubeconfig is read.

    \b
    Examples:
      rollsure rehearse v1/ v2/
      rollsure rehearse v1/ v2/ --assume shop/api:2=crashes
      helm template shop ./chart | rollsure rehearse - --nodes count=2,cpu=1,memory=2Gi
    """
    if paths.count("-") > 1:
        raise click.UsageError("Standard input can be read only once.")
    versions = [
        Version("standard input" if path == "-" else path, flags.read([path], recursive=recursive))
        for path in paths
    ]
    reports = reporting.of(click.get_current_context())
    reports.names.home = namespace or "default"
    progress = _RehearsalLog(reports.names, len(versions))
    required = None if allow_other_namespaces else namespace
    result = rehearse(
        versions,
        namespace=namespace,
        assume=assume,
        nodes=nodes,
        keep_going=keep_going,
        options=DeployOptions(release=release, prune=prune, required_namespace=required),
        policy=policy,
        emit=progress,
        on_start=progress.start,
    )
    is_aside = output == "json" or reports.takes_stdout or result.exit_code == Exit.BAD_INPUT
    lines = [*closing.render(result.report, "deploy"), *rehearsal.caveats(result)]
    printing.write(sys.stderr if is_aside else sys.stdout, lines)
    if output == "json":
        printing.write_json(result.to_json())
    for event in progress.events[:-1]:
        reports(event)
    marked = replace(result.report, warnings=(rehearsal.CAVEAT, *result.report.warnings))
    reports.write(marked, "rehearse")
    return result.exit_code


class _RehearsalLog:
    """Logs each deploy under a heading, and keeps the events of the last for the report files."""

    def __init__(self, names: Names, total: int) -> None:
        self._names, self._total, self._number = names, total, 0
        self.events: list[Event] = []

    def start(self, version: Version) -> None:
        if self.events and isinstance(last := self.events[-1], Finished):
            printing.write(sys.stderr, closing.render(last.report, "deploy"))
        self._number += 1
        self.events, self._display = [], Display(self._names, may_be_live=False)
        printing.write(sys.stderr, rehearsal.opening(version.name, self._number, self._total))

    def __call__(self, event: Event) -> None:
        self.events.append(event)
        self._display(event)
