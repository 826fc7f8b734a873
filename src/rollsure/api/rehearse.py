"""The real deploy operation, on a cluster in memory."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from rollsure.api.pretence import Pretence
from rollsure.core.errors import InputError
from rollsure.embedded import clock
from rollsure.embedded.cluster import EmbeddedCluster
from rollsure.operations import events
from rollsure.operations.deploy import deploy
from rollsure.operations.options import DeployOptions, Origin
from rollsure.operations.policy import RolloutPolicy
from rollsure.operations.rehearsal import Rehearsal, Rehearsed, Version

# Time for old pods to exit, as it would pass between two real deploys.
_PAUSE = 600.0


def rehearse(
    versions: Sequence[Version],
    *,
    namespace: str | None = None,
    assume: Sequence[str] = (),
    nodes: Sequence[str] = (),
    keep_going: bool = False,
    options: DeployOptions | None = None,
    policy: RolloutPolicy | None = None,
    emit: events.Emit | None = None,
    on_start: Callable[[Version], None] = lambda version: None,
) -> Rehearsal:
    """Deploys each in turn, up to the first that fails. It runs an event loop of its own."""
    if not versions:
        raise InputError("there is nothing to rehearse", fix="Give at least one version.")
    pretence = Pretence(assume, nodes)
    cluster = EmbeddedCluster(
        namespace=namespace or "default", nodes=pretence.nodes, assumptions=pretence.assumptions
    )
    done: list[Rehearsed] = []

    async def work() -> None:
        for version in versions:
            await cluster.settle(_PAUSE)
            on_start(version)
            cluster.serve(item.object for item in version.manifests)
            origin = Origin(actor="rehearsal", change_cause=f"rehearsal of {version.name}")
            chosen = replace(options or DeployOptions(), origin=origin)
            report = await deploy(
                cluster, version.manifests, options=chosen, policy=policy, emit=emit
            )
            done.append(Rehearsed(version.name, report))
            if report.exit_code and not keep_going:
                return

    clock.run(work())
    wanted = [item.object for version in versions for item in version.manifests]
    told = pretence.about_images(wanted)
    rest = f"every {'other ' if told else ''}image starts at once and works (see --assume)"
    return Rehearsal(
        deploys=tuple(done),
        skipped=tuple(version.name for version in versions[len(done) :]),
        assumed=(*told, rest, pretence.about_nodes()),
        unused=pretence.unused(wanted),
        not_modelled=tuple(cluster.not_modelled),
    )
