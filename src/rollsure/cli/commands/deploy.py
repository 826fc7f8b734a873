import click

from rollsure.api import bundle_file, origin
from rollsure.api.connection import Connection
from rollsure.changes.canary import Canary
from rollsure.changes.images import override
from rollsure.cli import flags, probing, running
from rollsure.operations.deploy import deploy
from rollsure.operations.options import DeployOptions
from rollsure.operations.policy import RolloutPolicy
from rollsure.operations.probe.settings import Probe


@click.command("deploy")
@flags.files
@click.option("--release", metavar="NAME", help="Default: what the live objects carry.")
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
@click.option("--force-conflicts", is_flag=True, help="Take fields that a controller owns.")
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
@probing.probe
@click.option("--canary", type=click.IntRange(min=0), metavar="N", help="First run N new pods.")
@click.option("--canary-for", type=flags.Duration(), help="How long they must hold. Default: 30s.")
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
    allow_other_namespaces: bool,
    **switches: bool,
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
    manifests = override(files.read(), images)
    on_failure = bundle_file.saver(bundle, manifests) if bundle else None
    options = DeployOptions(
        release=release,
        required_namespace=None if allow_other_namespaces else connection.namespace,
        origin=origin.detect(near=manifests[0].file, change_cause=change_cause),
        probe=probe,
        canary=Canary(canary, seconds) if canary else None,
        **switches,
    )
    return running.gated(
        "deploy",
        connection,
        output,
        lambda cluster, emit: deploy(
            cluster, manifests, options=options, policy=policy, emit=emit, on_failure=on_failure
        ),
    )
