import gc
import sys

import click

from rollsure.api import plan as planning
from rollsure.api.assumptions import Pretence
from rollsure.api.client import Connection
from rollsure.cli import flags, printing, runner
from rollsure.operations.options import DeployOptions
from rollsure.operations.policy import RolloutPolicy
from rollsure.output.plan import render


@click.command("plan")
@flags.files
@click.option(
    "--from",
    "old_paths",
    type=click.Path(allow_dash=True, readable=False),
    multiple=True,
    help="The manifests that are deployed now. No cluster is read. Repeatable.",
)
@flags.assume
@flags.nodes
@click.option("--release", metavar="NAME", help="Default: that of the live workloads.")
@click.option("--prune", is_flag=True, help="Show what deploy --prune would delete.")
@click.option("--adopt", is_flag=True, help="Plan as deploy --adopt would go.")
@click.option("--force-conflicts", is_flag=True, help="Plan as deploy --force-conflicts would go.")
@flags.policy("restart_on_config")
@flags.connection
@flags.other_namespaces
@flags.output()
def plan_command(
    files: flags.Files,
    old_paths: tuple[str, ...],
    assume: tuple[str, ...],
    nodes: tuple[str, ...],
    release: str | None,
    prune: bool,
    adopt: bool,
    force_conflicts: bool,
    policy: RolloutPolicy,
    connection: Connection,
    allow_other_namespaces: bool,
    output: str,
) -> int:
    """Show what a deploy would change, and forecast its rollout. Nothing is written.

    It reads the live cluster, unless --from is given. It exits 1 if the rollout will block.

    \b
    Examples:
      rollsure plan -f k8s/ -n shop
      rollsure plan -f v2/ --from v1/ --assume shop/api=starts-in:20s
      helm template shop ./chart | rollsure plan -f - -o json
    """
    if "-" in old_paths and "-" in files.paths:
        raise click.UsageError("Standard input can be read only once.")
    # The process ends with the plan, and sweeping up the simulations would add a fifth to it.
    gc.disable()
    manifests = files.read()
    options = DeployOptions(
        release=release,
        required_namespace=None if allow_other_namespaces else connection.namespace,
        prune=prune,
        adopt=adopt,
        force_conflicts=force_conflicts,
    )
    if old_paths:
        plan = planning.plan(
            manifests,
            old=flags.read(old_paths, recursive=files.recursive),
            connection=connection,
            assume=assume,
            nodes=nodes,
            options=options,
            policy=policy,
        )
    else:
        pretence = Pretence(assume, nodes)
        pretence.refuse_nodes()
        survey = runner.connected(
            connection,
            lambda cluster: planning.survey(cluster, manifests, options=options, policy=policy),
        )
        plan = planning.conclude(survey, pretence)
    gc.freeze()
    stream = sys.stderr if output == "json" else sys.stdout
    is_ascii = "utf" not in (stream.encoding or "").lower()
    printing.write(stream, render(plan, is_ascii=is_ascii))
    if output == "json":
        printing.write_json(plan.to_json())
    return plan.exit_code
