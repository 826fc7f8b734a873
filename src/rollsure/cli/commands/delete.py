import signal
import sys
from collections.abc import Sequence

import click

from rollsure.api.client import Connection, within
from rollsure.api.release import delete
from rollsure.changes.kept import Kept
from rollsure.cli import flags, printing, runner
from rollsure.core.errors import InputError
from rollsure.operations.policy import RolloutPolicy
from rollsure.output.text import plain


@click.command("delete")
@flags.files
@click.option(
    "--delete-data/--keep-data",
    default=None,
    help="Delete or keep what may hold data, such as claims and namespaces. --delete-data also "
    "deletes what other objects still name. Default: ask.",
)
@click.option("--release", metavar="NAME", help="Default: that of the live workloads.")
@click.option("--adopt", is_flag=True, help="Delete even what another tool or release marks.")
@click.option("--dry-run", is_flag=True, help="Say what would go, and delete nothing.")
@flags.policy("delete_timeout", "lock_wait")
@flags.connection
@flags.other_namespaces
@flags.output()
@flags.reports
def delete_command(
    files: flags.Files,
    delete_data: bool | None,
    release: str | None,
    adopt: bool,
    dry_run: bool,
    policy: RolloutPolicy,
    connection: Connection,
    allow_other_namespaces: bool,
    output: str,
) -> int:
    """Delete what manifests name, in reverse order, and wait until it is gone.

    It names a finalizer that blocks, and never removes one.

    \b
    Examples:
      rollsure delete -f k8s/ -n preview-42 --delete-data
      rollsure delete -f k8s/ --keep-data --timeout 2m
    """
    manifests = files.read()
    can_ask = "-" not in files.paths and sys.stdin is not None and sys.stdin.isatty()
    return runner.gated(
        "delete",
        connection,
        output,
        lambda cluster, emit: delete(
            manifests,
            delete_data=delete_data,
            release=release,
            adopt=adopt,
            dry_run=dry_run,
            allow_other_namespaces=allow_other_namespaces,
            _ask=_ask if can_ask else None,
            **within(cluster, connection, policy, emit),
        ),
    )


def _ask(holding: Sequence[Kept]) -> bool:
    printing.write(sys.stderr, (plain(f"  {item.ref}: {item.reason}") for item in holding))
    # The event loop's own handler would not be heard until the question was answered.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        is_agreed = click.confirm("Delete these too? It cannot be undone.", err=True)
    except click.Abort:
        is_agreed = False
    finally:
        signal.signal(signal.SIGINT, handler)
    if not is_agreed:
        raise InputError("nothing was deleted", fix="Add --keep-data to delete only the rest.")
    return True
