import click

from rollsure.api.client import Connection, within
from rollsure.api.release import rollback
from rollsure.cli import flags, runner
from rollsure.operations.policy import RolloutPolicy


@click.command("rollback")
@click.argument("name", required=False)
@click.option("--release", metavar="NAME", help="As `rollsure releases` lists it.")
@click.option("--to", type=click.IntRange(min=1), metavar="N", help="Go to this deploy instead.")
@click.option("--dry-run", is_flag=True, help="Say what would change, and change nothing.")
@click.option(
    "--force-conflicts",
    is_flag=True,
    help="Take a controller's fields, and replace Secret values that others wrote.",
)
@flags.policy("timeout", "rollback_timeout", "patience", "lock_wait")
@flags.connection
@flags.output()
@flags.reports
def rollback_command(
    name: str | None,
    release: str | None,
    to: int | None,
    dry_run: bool,
    force_conflicts: bool,
    policy: RolloutPolicy,
    connection: Connection,
    output: str,
) -> int:
    """Take a whole release back to its last good state, skipping failed deploys, and await it.

    Jobs, claims and whatever else may hold data are left as they are.

    \b
    Examples:
      rollsure rollback --release shop --dry-run
      rollsure rollback shop --to 7
    """
    chosen = release or name
    if not chosen or name not in (None, chosen):
        raise click.UsageError("Name one release, as in --release NAME.")
    return runner.gated(
        "rollback",
        connection,
        output,
        lambda cluster, emit: rollback(
            chosen,
            to=to,
            dry_run=dry_run,
            force_conflicts=force_conflicts,
            **within(cluster, connection, policy, emit),
        ),
    )
