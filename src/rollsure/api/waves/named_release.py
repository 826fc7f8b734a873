"""`rollback` and `helm uninstall` with `waves`."""

from collections.abc import Sequence

from rollsure.api.client import Client
from rollsure.api.waves import targets
from rollsure.changes.waves.targets import Wave
from rollsure.operations.helm.options import HelmOptions
from rollsure.operations.options import DeployOptions
from rollsure.operations.report import Report
from rollsure.operations.rollback.command import rollback_policy
from rollsure.operations.waves import named_release


async def rollback(
    client: Client,
    waves: Sequence[Wave],
    name: str,
    *,
    to: int | None,
    dry_run: bool,
    options: DeployOptions,
    helm: HelmOptions,
    is_helm: bool,
) -> Report:
    policy = rollback_policy(client.policy())
    async with targets.opened(client, waves, policy) as found:
        runner = found.runner(client, policy)
        return await named_release.rollback(
            runner, name, to=to, dry_run=dry_run, options=options, helm=helm, is_helm=is_helm
        )


async def uninstall(
    client: Client,
    waves: Sequence[Wave],
    name: str,
    *,
    delete_data: bool,
    dry_run: bool,
    options: DeployOptions,
    helm: HelmOptions,
) -> Report:
    policy = client.policy()
    async with targets.opened(client, waves, policy) as found:
        runner = found.runner(client, policy)
        return await named_release.uninstall(
            runner, name, delete_data=delete_data, dry_run=dry_run, options=options, helm=helm
        )
