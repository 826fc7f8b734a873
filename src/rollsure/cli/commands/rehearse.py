import sys

import click

from rollsure.api.rehearse import rehearse
from rollsure.cli import flags, pretending, printing, running
from rollsure.operations.options import DeployOptions
from rollsure.operations.policy import RolloutPolicy
from rollsure.operations.rehearsal import Version
from rollsure.output import closing, rehearsal


@click.command("rehearse")
@click.argument(
    "paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(readable=False)
)
@click.option("-R", "--recursive", is_flag=True, help="Read subfolders too.")
@pretending.assume
@pretending.nodes
@click.option("--keep-going", is_flag=True, help="Go on after a failure; the last deploy decides.")
@click.option("--release", metavar="NAME", help="Default: as for deploy.")
@click.option("--prune", is_flag=True, help="After success, delete what the release has dropped.")
@flags.policy(*flags.GATE, "rollback", "rollback_timeout", "restart_on_config", "ignore_checks")
@click.option("-n", "--namespace", help="Default: default.")
@flags.other_namespaces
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
        Version("standard input" if path == "-" else path, flags.Files([path], recursive).read())
        for path in paths
    ]
    progress, started = running.Progress(), list[Version]()

    def on_start(version: Version) -> None:
        if progress.report:
            printing.write(sys.stderr, closing.render(progress.report, "deploy"))
        started.append(version)
        printing.write(sys.stderr, rehearsal.opening(version.name, len(started), len(versions)))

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
        on_start=on_start,
    )
    stream = sys.stderr if output == "json" or result.exit_code == 2 else sys.stdout
    printing.write(stream, [*closing.render(result.report, "deploy"), *rehearsal.caveats(result)])
    if output == "json":
        printing.write_json(result.to_json())
    return result.exit_code
