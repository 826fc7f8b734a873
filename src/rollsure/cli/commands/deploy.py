import click

from rollsure.api.client import Connection, within
from rollsure.api.release import deploy
from rollsure.changes.canary import Canary
from rollsure.changes.images import parse
from rollsure.cli import flags, runner
from rollsure.operations.options import Probe
from rollsure.operations.policy import RolloutPolicy


@click.command("deploy")
@flags.files
@click.option("--release", metavar="NAME", help="Default: that of the live workloads.")
@click.option(
    "--image",
    "images",
    metavar="NAME=REF",
    multiple=True,
    help="Use this image for that container or repository.",
)
@click.option("--prune", is_flag=True, help="After success, delete what the release has dropped.")
@click.option(
    "--adopt", is_flag=True, help="Take over from Helm, Argo CD, Flux or another release."
)
@click.option(
    "--force-conflicts",
    is_flag=True,
    help="Take a controller's fields, and replace Secret values that others wrote.",
)
@click.option("--fail-on-drift", is_flag=True, help="Stop if someone changed a field by hand.")
@click.option("--change-cause", metavar="TEXT", help="Default: the commit and its subject.")
@flags.policy(
    *flags.GATE,
    *(
        "rollback",
        "rollback_timeout",
        "lock_wait",
        "restart_on_config",
        "ignore_checks",
        "ci_limit",
    ),
)
@flags.probe
@click.option("--canary", type=click.IntRange(min=0), metavar="N", help="First run N new pods.")
@click.option(
    "--canary-for", type=flags.DurationType(), help="How long they must hold. Default: 30s."
)
@click.option("--bundle", metavar="FILE", help="On failure, save the state for `why --from`.")
@flags.connection
@flags.other_namespaces
@flags.output()
@flags.reports
def deploy_command(
    files: flags.Files,
    policy: RolloutPolicy,
    connection: Connection,
    output: str,
    release: str | None,
    change_cause: str | None,
    images: tuple[str, ...],
    bundle: str | None,
    probe: Probe | None,
    canary: int | None,
    canary_for: float | None,
    prune: bool,
    adopt: bool,
    force_conflicts: bool,
    fail_on_drift: bool,
    allow_other_namespaces: bool,
) -> int:
    """Apply manifests, await them, name the cause if they fail, and put back what was there.

    Run again, it picks up a deploy that was interrupted.

    \b
    Examples:
      rollsure deploy -f k8s/ -n shop
      rollsure deploy -k overlays/prod --release shop --prune --timeout 5m
      helm template shop ./chart -n shop | rollsure deploy -f - -n shop -o json
    """
    if canary is None and canary_for is not None:
        raise click.UsageError("--canary-for needs --canary N.")
    seconds = Canary().seconds if canary_for is None else canary_for
    manifests, chosen = files.read(), parse(images)
    trial = Canary(canary, seconds) if canary else None
    return runner.gated(
        "deploy",
        connection,
        output,
        lambda cluster, emit: deploy(
            manifests,
            release=release,
            images=chosen,
            prune=prune,
            adopt=adopt,
            force_conflicts=force_conflicts,
            fail_on_drift=fail_on_drift,
            allow_other_namespaces=allow_other_namespaces,
            change_cause=change_cause,
            probe=probe,
            canary=trial,
            bundle=bundle,
            **within(cluster, connection, policy, emit),
        ),
    )
