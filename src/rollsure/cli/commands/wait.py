import click

from rollsure.api.client import Connection, within
from rollsure.api.release import wait
from rollsure.cli import flags, runner
from rollsure.operations.options import Probe
from rollsure.operations.policy import RolloutPolicy


@click.command("wait")
@click.argument("objects", nargs=-1, metavar="[KIND/NAME]...")
@flags.files
@click.option("-l", "--selector", default="", help="Await the objects with these labels.")
@click.option("-A", "--all-namespaces", is_flag=True, help="Look in every namespace.")
@flags.policy(*flags.GATE)
@flags.probe
@flags.connection
@flags.other_namespaces
@flags.output()
@flags.reports
def wait_command(
    objects: tuple[str, ...],
    files: flags.Files,
    selector: str,
    all_namespaces: bool,
    policy: RolloutPolicy,
    probe: Probe | None,
    connection: Connection,
    allow_other_namespaces: bool,
    output: str,
) -> int:
    """Await what Helm, Pulumi, Argo CD or kubectl applied, and name the cause if it fails.

    It changes nothing.

    \b
    Examples:
      rollsure wait deploy/api sts/db --timeout 5m
      rollsure wait -l app.kubernetes.io/instance=shop
      helm get manifest shop | rollsure wait -f -
    """
    if bool(files) == bool(objects or selector):
        raise click.UsageError("Give either manifests (-f, -k), or KIND/NAME or -l.")
    manifests = files.read() if files else None
    return runner.gated(
        "wait",
        connection,
        output,
        lambda cluster, emit: wait(
            objects,
            selector=selector,
            all_namespaces=all_namespaces,
            manifests=manifests,
            allow_other_namespaces=allow_other_namespaces,
            probe=probe,
            **within(cluster, connection, policy, emit),
        ),
    )
