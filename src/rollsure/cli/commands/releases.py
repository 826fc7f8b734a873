import sys

import click

from rollsure.api.client import Connection
from rollsure.cli import flags, printing, runner
from rollsure.operations.release.list import releases
from rollsure.operations.report import SCHEMA
from rollsure.output.releases import render


@click.command("releases")
@click.argument("name", required=False)
@click.option("-A", "--all-namespaces", is_flag=True, help="Look in every namespace.")
@flags.connection
@flags.output()
def releases_command(
    name: str | None, all_namespaces: bool, connection: Connection, output: str
) -> int:
    """List each deploy of a release: when, who, which commit, and how it ended.

    \b
    Examples:
      rollsure releases -n shop
      rollsure releases shop -A -o json
    """
    emit = runner.ProgressListener()
    found = runner.connected(
        connection,
        lambda cluster: releases(cluster, name, all_namespaces=all_namespaces, emit=emit),
    )
    if output == "json":
        printing.write_json({"schema": SCHEMA, "releases": [item.to_json() for item in found]})
    elif found:
        printing.write(sys.stdout, render(found))
    else:
        printing.write(sys.stderr, ["No releases found."])
    return 0
