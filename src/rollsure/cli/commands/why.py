import gc
import sys

import click

from rollsure.api.aiming import aimed
from rollsure.api.client import Connection, within
from rollsure.api.inspect import why
from rollsure.cli import flags, printing, runner
from rollsure.operations.policy import RolloutPolicy
from rollsure.operations.select import Selection
from rollsure.operations.why.dump import why_from
from rollsure.output.text import plain
from rollsure.output.why import render


@click.command("why")
@click.argument("objects", nargs=-1, metavar="[KIND/NAME]...")
@click.option("-l", "--selector", default="", help="Only the objects with these labels.")
@click.option("-A", "--all-namespaces", is_flag=True, help="Look in every namespace.")
@click.option(
    "--from",
    "dumps",
    metavar="DUMP",
    type=click.Path(allow_dash=True, readable=False),
    multiple=True,
    help="Read saved `kubectl get -o yaml` or JSON output, or a bundle, and no cluster: a file, "
    "a folder, or - for standard input. Repeatable.",
)
@flags.policy()
@flags.connection
@flags.output()
def why_command(
    objects: tuple[str, ...],
    selector: str,
    all_namespaces: bool,
    dumps: tuple[str, ...],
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
    gc.disable()  # it would walk a large cluster's objects again and again, and free none
    if dumps:
        from rollsure.manifests.read import read_dump

        saved = read_dump(dumps, sys.stdin.buffer if sys.stdin else None)
        namespace = None if all_namespaces else connection.namespace
        chosen = Selection(objects, selector, all_namespaces)
        survey = aimed(why_from(saved, chosen, namespace=namespace, policy=policy), connection)
    else:
        survey = runner.connected(
            connection,
            lambda cluster: why(
                objects,
                selector=selector,
                all_namespaces=all_namespaces,
                **within(cluster, connection, policy),
            ),
        )
    printing.write(sys.stderr, (plain(f"warning: {text}") for text in survey.report.warnings))
    if output == "json":
        printing.write_json(survey.to_json())
    else:
        printing.write(sys.stdout, render(survey))
    return survey.report.exit_code
