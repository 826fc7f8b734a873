import sys

import click

from rollsure.api.connection import Connection
from rollsure.checks.finding import Severity
from rollsure.checks.live import LiveState
from rollsure.checks.run import check
from rollsure.cli import flags, printing, reporting, running
from rollsure.cluster.protocol import Cluster
from rollsure.core.errors import Exit
from rollsure.manifests.read import read, variants
from rollsure.operations import resolve
from rollsure.operations.check import read_live
from rollsure.operations.policy import RolloutPolicy
from rollsure.operations.report import SCHEMA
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

    async def look(cluster: Cluster) -> tuple[str, LiveState | None]:
        return cluster.namespace, await read_live(cluster, manifests, cluster.namespace)

    offline = connection.namespace or "default", None
    namespace, state = running.connected(connection, look) if live else offline
    each = (
        check(release, namespace=namespace, settings=policy.check_settings, live=state)
        for release in variants(manifests)
    )
    found = list(dict.fromkeys(finding for listed in each for finding in listed))
    warnings = [f"not checked: {reason}" for reason in state.unread.values()] if state else []
    printing.write(sys.stderr, (plain(f"warning: {text}") for text in warnings))
    failing = (Severity.ERROR, Severity.WARNING) if policy.strict else (Severity.ERROR,)
    has_failed = any(finding.severity in failing for finding in found)
    if output == "sarif":
        printing.write_json(sarif.to_sarif(found))
    elif output == "json":
        listed = [finding.to_json() for finding in found]
        verdict = "failed" if has_failed else "ready"
        printing.write_json(
            {"schema": SCHEMA, "verdict": verdict, "findings": listed, "warnings": warnings}
        )
    else:
        printing.write(sys.stdout, findings.render(found))
    reporting.annotate_findings(found)
    return Exit.FAILED if has_failed else Exit.READY
