"""What changes no cluster: check, why, plan and rehearse. Each imports its operation late."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Unpack

from rollsure.api.client import Client, CommonOptions, arguments, several
from rollsure.api.release import pairs, read

if TYPE_CHECKING:
    from rollsure.api.checking import CheckResult
    from rollsure.api.inputs import Manifests
    from rollsure.operations.events import Event
    from rollsure.operations.plan.rehearse import Rehearsal
    from rollsure.operations.plan.result import Plan
    from rollsure.operations.why.result import Survey


async def check(
    manifests: Manifests,
    *,
    recursive: bool = False,
    live: bool = False,
    **common: Unpack[CommonOptions],
) -> CheckResult:
    """Find what will lose requests, stall a rollout or leave no way back.

    It reads a cluster only with `live`.
    """
    from rollsure.api.checking import examine

    client, found = Client(common), await read(manifests, recursive=recursive, may_vary=True)
    namespace, policy, state = client.connection.namespace or "default", client.policy(), None
    if live:
        from rollsure.operations.check import read_live

        async with client.open() as cluster:
            namespace = cluster.namespace
            state = await read_live(cluster, found, namespace)
    return await asyncio.to_thread(examine, found, namespace, policy, state)


async def why(
    objects: str | Sequence[str] = (),
    *,
    selector: str = "",
    all_namespaces: bool = False,
    dump: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None = None,
    **common: Unpack[CommonOptions],
) -> Survey:
    """Say what is rolling out, stalled or degraded, and the cause.

    With `dump`, it reads saved `kubectl get -o yaml` output or a bundle, and no cluster.
    """
    from rollsure.api.aiming import aimed
    from rollsure.operations.select import Selection

    client, chosen = Client(common), Selection(arguments(objects), selector, all_namespaces)
    policy = client.policy()
    if dump is not None:
        from rollsure.manifests.read import read_dump
        from rollsure.operations.why.dump import why_from

        paths = [dump] if isinstance(dump, str | os.PathLike) else dump
        namespace = client.required_namespace(all_namespaces)
        survey = await asyncio.to_thread(
            lambda: why_from(read_dump(paths), chosen, namespace=namespace, policy=policy)
        )
        return aimed(survey, client.connection)
    from rollsure.operations.why.live import why

    async with client.open() as cluster:
        return aimed(await why(cluster, chosen, policy=policy, emit=client.emit), client.connection)


async def plan(
    manifests: Manifests,
    *,
    old: Manifests | None = None,
    recursive: bool = False,
    assume: Mapping[str, str] | None = None,
    nodes: str | Sequence[str] = (),
    release: str | None = None,
    prune: bool = False,
    adopt: bool = False,
    force_conflicts: bool = False,
    allow_other_namespaces: bool = False,
    **common: Unpack[CommonOptions],
) -> Plan:
    """Show what a deploy would change, and forecast its rollout.

    It reads the live cluster, unless `old` gives the manifests that are deployed now.
    """
    from rollsure.api import plan as planning
    from rollsure.api.assumptions import Pretence
    from rollsure.operations.options import DeployOptions

    client, wanted = Client(common), await read(manifests, recursive=recursive)
    policy, assumed = client.policy(), pairs(assume or {}, "assume")
    options = DeployOptions(
        release=release,
        required_namespace=client.required_namespace(allow_other_namespaces),
        prune=prune,
        adopt=adopt,
        force_conflicts=force_conflicts,
    )
    if old is not None:
        return await asyncio.to_thread(
            planning.plan,
            wanted,
            old=await read(old, recursive=recursive),
            connection=client.connection,
            assume=assumed,
            nodes=several(nodes),
            options=options,
            policy=policy,
        )
    pretence = Pretence(assumed, several(nodes))
    pretence.refuse_nodes()
    async with client.open() as cluster:
        survey = await planning.survey(cluster, wanted, options=options, policy=policy)
    return await asyncio.to_thread(planning.conclude, survey, pretence)


async def rehearse(
    *versions: Manifests,
    recursive: bool = False,
    assume: Mapping[str, str] | None = None,
    nodes: str | Sequence[str] = (),
    keep_going: bool = False,
    release: str | None = None,
    prune: bool = False,
    allow_other_namespaces: bool = False,
    **common: Unpack[CommonOptions],
) -> Rehearsal:
    """Deploy each version in turn on a cluster in memory. No container runs; time is virtual."""
    from rollsure.api.inputs import name_of
    from rollsure.api.rehearse import rehearse
    from rollsure.operations.options import DeployOptions
    from rollsure.operations.plan.rehearse import Version

    client, loop = Client(common), asyncio.get_running_loop()
    named = [
        Version(name_of(given, f"version {number}"), await read(given, recursive=recursive))
        for number, given in enumerate(versions, 1)
    ]

    def tell(event: Event) -> None:
        with suppress(Exception):  # as in a real run, a listener's fault stops nothing
            client.emit(event)

    def relay(event: Event) -> None:
        loop.call_soon_threadsafe(tell, event)

    required = client.required_namespace(allow_other_namespaces)
    # Virtual time needs a loop, and so a thread, of its own.
    return await asyncio.to_thread(
        rehearse,
        named,
        namespace=client.connection.namespace,
        assume=pairs(assume or {}, "assume"),
        nodes=several(nodes),
        keep_going=keep_going,
        options=DeployOptions(release=release, prune=prune, required_namespace=required),
        policy=client.policy(),
        emit=relay,
    )
