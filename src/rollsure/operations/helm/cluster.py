"""A cluster to which rollsure writes as the field manager `helm`.

Under any other name, Helm's next upgrade would fail with conflicts.
"""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace
from typing import Any, cast

from rollsure.changes.helm import managers
from rollsure.cluster.protocol import (
    FIELD_MANAGER,
    ApiError,
    Changed,
    Cluster,
    Listed,
    Query,
    Retrying,
    WatchItem,
)
from rollsure.core.objects import Object, Ref
from rollsure.operations.context import Context


def write_as_helm(context: Context) -> None:
    context.cluster = cast(Cluster, _AsHelm(context.cluster))


class _AsHelm:
    """Renames the managers in all that is read and written. Other calls pass through."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.now: Callable[[], float] = cluster.now

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cluster, name)

    def outlast(self, seconds: float) -> None:
        if isinstance(self._cluster, Retrying):
            self._cluster.outlast(seconds)

    async def get(self, ref: Ref) -> Object | None:
        found = await self._cluster.get(ref)
        return found and managers.as_seen(found)

    async def list(self, query: Query) -> Listed:
        return _listed(await self._cluster.list(query))

    async def watch(
        self, query: Query, *, from_now: bool = False
    ) -> AsyncGenerator[WatchItem, None]:
        async with aclosing(self._cluster.watch(query, from_now=from_now)) as items:
            async for item in items:
                if isinstance(item, Changed):
                    yield Changed(managers.as_seen(item.object), item.deleted)
                else:
                    yield _listed(item) if isinstance(item, Listed) else item

    async def apply(
        self,
        obj: Object,
        *,
        force: bool = False,
        dry_run: bool = False,
        manager: str = FIELD_MANAGER,
    ) -> Object:
        name = managers.stored_name(manager)
        try:
            written = await self._cluster.apply(obj, force=force, dry_run=dry_run, manager=name)
        except ApiError as error:
            managers.rename_in_conflicts(error)
            raise
        # The values are there already, so this second write starts no second rollout.
        if not dry_run and (marks := managers.own_marks(obj, written)):
            written = await self._cluster.apply(marks, force=True)
        return managers.as_seen(written)

    async def patch(
        self, ref: Ref, patch: Object, *, manager: str = FIELD_MANAGER, dry_run: bool = False
    ) -> Object:
        sent, name = managers.as_stored(patch), managers.stored_name(manager)
        return managers.as_seen(await self._cluster.patch(ref, sent, manager=name, dry_run=dry_run))


def _listed(listed: Listed) -> Listed:
    return replace(listed, objects=[managers.as_seen(obj) for obj in listed.objects])
