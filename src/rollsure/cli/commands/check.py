import asyncio
import sys

import click

from rollsure.api.checking import CheckResult
from rollsure.api.client import Connection, within
from rollsure.api.inspect import check
from rollsure.cli import flags, printing, reporting, runner
from rollsure.cluster.protocol import Cluster
from rollsure.manifests.read import read
from rollsure.operations import resolve
from rollsure.operations.policy import RolloutPolicy
from rollsure.output import findings, sarif
from rollsure.output.text import plain


@click.command("check")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@flags.files
@click.option("--live", is_flag=True, help="Also read the cluster, for the rules that need it.")
@flags.policy("strict", "ignore_checks", "timeout", "soak", "rollback_timeout", "ci_limit")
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
    if not (files or paths):
        raise click.UsageError("Give the manifests with -f or -k.")
    manifests = read(
        (*files.paths, *paths),
        recursive=files.recursive,
        kustomize=files.kustomize,
        stdin=sys.stdin.buffer if sys.stdin else None,
        may_vary=True,
    )
    resolve.validate(manifests)

    async def work(cluster: Cluster | None) -> CheckResult:
        return await check(manifests, live=live, **within(cluster, connection, policy))

    result = runner.connected(connection, work) if live else asyncio.run(work(None))
    printing.write(sys.stderr, (plain(f"warning: {text}") for text in result.warnings))
    if output == "sarif":
        printing.write_json(sarif.to_sarif(result.findings))
    elif output == "json":
        printing.write_json(result.to_json())
    else:
        printing.write(sys.stdout, findings.render(result.findings))
    reporting.annotate_findings(result.findings)
    return result.exit_code
