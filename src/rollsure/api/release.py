"""A whole release: deploy it, await it, take it back, delete it, and list its past.

Each function imports its operation late, so that a command pays only for its own.
"""

from __future__ import annotations

import asyncio
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Unpack

from rollsure.api.client import Client, CommonOptions, arguments
from rollsure.changes import canary
from rollsure.core.errors import InputError
from rollsure.operations import options
from rollsure.operations.policy import READERS, Duration

if TYPE_CHECKING:
    from rollsure.api.inputs import Manifests
    from rollsure.core.manifest import Manifest
    from rollsure.operations.delete import Consent
    from rollsure.operations.options import Origin
    from rollsure.operations.release.list import ReleaseHistory
    from rollsure.operations.report import Report


async def deploy(
    manifests: Manifests,
    *,
    recursive: bool = False,
    release: str | None = None,
    images: Mapping[str, str] | None = None,
    prune: bool = False,
    adopt: bool = False,
    force_conflicts: bool = False,
    fail_on_drift: bool = False,
    allow_other_namespaces: bool = False,
    change_cause: str | None = None,
    probe: Probe | None = None,
    canary: Canary | None = None,
    bundle: str | os.PathLike[str] | None = None,
    **common: Unpack[CommonOptions],
) -> Report:
    """Apply manifests, await them, name the cause if they fail, and put back what was there."""
    from rollsure.api import bundle_file
    from rollsure.changes.images import override
    from rollsure.operations.deploy.run import deploy
    from rollsure.operations.options import DeployOptions

    client = Client(common)
    wanted = override(await read(manifests, recursive=recursive), pairs(images or {}, "images"))
    on_failure = bundle_file.saver(bundle, wanted) if bundle else None
    options = DeployOptions(
        release=release,
        required_namespace=client.required_namespace(allow_other_namespaces),
        prune=prune,
        adopt=adopt,
        force_conflicts=force_conflicts,
        fail_on_drift=fail_on_drift,
        probe=probe,
        canary=canary,
        origin=await who(near=wanted[0].file, change_cause=change_cause),
    )
    async with client.open() as cluster:
        return await deploy(
            cluster,
            wanted,
            options=options,
            policy=client.policy(),
            emit=client.emit,
            on_failure=on_failure,
        )


async def wait(
    objects: str | Sequence[str] = (),
    *,
    selector: str = "",
    all_namespaces: bool = False,
    manifests: Manifests | None = None,
    recursive: bool = False,
    allow_other_namespaces: bool = False,
    probe: Probe | None = None,
    **common: Unpack[CommonOptions],
) -> Report:
    """Await what something else applied, and name the cause if it fails. It changes nothing."""
    from rollsure.operations.select import Selection
    from rollsure.operations.wait import wait

    client, chosen = Client(common), Selection(arguments(objects), selector, all_namespaces)
    if (manifests is not None) == bool(chosen.arguments or selector):
        raise InputError(
            "give either manifests, or objects or a selector",
            fix='For example: wait("deploy/api"), or wait(manifests="k8s/").',
        )
    what = chosen if manifests is None else await read(manifests, recursive=recursive)
    async with client.open() as cluster:
        return await wait(
            cluster,
            what,
            required_namespace=client.required_namespace(allow_other_namespaces),
            probe=probe,
            policy=client.policy(),
            emit=client.emit,
        )


async def rollback(
    release: str,
    *,
    to: int | None = None,
    dry_run: bool = False,
    force_conflicts: bool = False,
    **common: Unpack[CommonOptions],
) -> Report:
    """Take a whole release back to its last good state, or to deploy `to`, and await it."""
    from rollsure.operations.rollback.command import rollback

    if to is not None and to < 1:
        raise InputError(f"there is no deploy {to}", fix="Deploys are numbered from 1.")
    client, origin = Client(common), await who()
    async with client.open() as cluster:
        return await rollback(
            cluster,
            release,
            to=to,
            dry_run=dry_run,
            force_conflicts=force_conflicts,
            origin=origin,
            policy=client.policy(),
            emit=client.emit,
        )


async def delete(
    manifests: Manifests,
    *,
    recursive: bool = False,
    delete_data: bool | None = None,
    release: str | None = None,
    adopt: bool = False,
    dry_run: bool = False,
    allow_other_namespaces: bool = False,
    _ask: Consent | None = None,
    **common: Unpack[CommonOptions],
) -> Report:
    """Delete what manifests name, in reverse order, and wait until it is gone.

    Where that includes claims, namespaces or the like, `delete_data` must be True or False.
    """
    from rollsure.operations.delete import delete, refuse
    from rollsure.operations.options import DeployOptions

    client, doomed = Client(common), await read(manifests, recursive=recursive)
    is_decided = delete_data is not None or dry_run
    options = DeployOptions(
        release=release,
        required_namespace=client.required_namespace(allow_other_namespaces),
        adopt=adopt,
        origin=await who(),
    )
    async with client.open() as cluster:
        return await delete(
            cluster,
            doomed,
            consent=(lambda holding: delete_data is not False) if is_decided else _ask or refuse,
            insists=delete_data is True,
            dry_run=dry_run,
            options=options,
            policy=client.policy(),
            emit=client.emit,
        )


async def releases(
    name: str | None = None, *, all_namespaces: bool = False, **common: Unpack[CommonOptions]
) -> list[ReleaseHistory]:
    """Each release's deploys, oldest first, and who holds its lock."""
    from rollsure.operations.release.list import releases

    client = Client(common)
    async with client.open() as cluster:
        return await releases(cluster, name, all_namespaces=all_namespaces, emit=client.emit)


async def read(manifests: Manifests, **how: bool) -> list[Manifest]:
    """Files and Kustomize are slow, and the event loop may be the caller's."""
    from rollsure.api import inputs

    return await asyncio.to_thread(inputs.read, manifests, **how)


async def who(*, near: str = "", change_cause: str | None = None) -> Origin:
    from rollsure.api import origin

    return await asyncio.to_thread(origin.detect, near=near, change_cause=change_cause)


def pairs(given: Mapping[str, str], name: str) -> list[str]:
    """As the command line writes them. A value is never quoted: it may be a password."""
    if not isinstance(given, Mapping):
        raise InputError(f"{name} must be a dict, not {type(given).__name__}")
    for key, value in given.items():
        if not isinstance(key, str) or "=" in key:
            raise InputError(f"{name}: each key must be a name, with no = in it")
        if not isinstance(value, str):
            raise InputError(f"{name}: {key} must be a string, not {type(value).__name__}")
    return [f"{key}={value}" for key, value in given.items()]


_seconds = READERS["soak"]


class Probe(options.Probe):
    """Sends `rate` requests a second during a rollout, and fails it if too many fail."""

    __slots__ = ()

    def __init__(
        self,
        url: str,
        *,
        rate: float = 50.0,
        max_failed: int | str = 0,
        timeout: Duration = 5.0,
        headers: Mapping[str, str] | None = None,
        verifies_tls: bool = True,
    ) -> None:
        if not isinstance(verifies_tls, bool):
            raise InputError("verifies_tls must be True or False")
        super().__init__(
            url, rate, max_failed, _seconds(timeout), dict(headers or {}), verifies_tls
        )


class Canary(canary.Canary):
    """First runs `pods` pods of the new template, which must stay ready for `seconds`."""

    __slots__ = ()

    def __init__(self, *, pods: int = 1, seconds: Duration = 30.0) -> None:
        if type(pods) is not int:
            raise InputError("a canary's pods must be a whole number")
        super().__init__(pods, _seconds(seconds))
