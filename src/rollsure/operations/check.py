"""The reads behind `check --live`."""

import asyncio
from collections.abc import Sequence

from rollsure.checks import questions
from rollsure.checks.live_reads import LiveState, Scope
from rollsure.cluster.protocol import ApiError, Cluster, Query
from rollsure.core import kinds, selectors
from rollsure.core.errors import ForbiddenError, InputError
from rollsure.core.manifest import Manifest
from rollsure.core.objects import GroupKind, Object, Ref

_AT_ONCE = 16
# Beyond this many objects of one kind in one namespace, a list is cheaper than gets.
_MOST_GETS = 20
_VERSIONS = {kinds.AUTOSCALER: "v2"}
# InputError is a kind that the cluster does not serve.
_REFUSALS = (ForbiddenError, ApiError, InputError)


async def read_live(cluster: Cluster, manifests: Sequence[Manifest], namespace: str) -> LiveState:
    """Only reads. What the server refuses is recorded in `unread`; lost contact is raised."""
    asked = questions.about(manifests, namespace)
    reader = _LiveReader(cluster)
    reads = [
        *(reader.named(scope, sorted(names)) for scope, names in asked.named.items()),
        *(reader.whole(scope) for scope in sorted(asked.whole)),
        *(
            reader.whole((kinds.POD, home), selectors.to_text(selector))
            for home, wanted in asked.pods.items()
            for selector in selectors.cover(wanted)
        ),
    ]
    tasks = [asyncio.create_task(read) for read in reads]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    return LiveState(dict(sorted(reader.objects.items())), dict(sorted(reader.unread.items())))


class _LiveReader:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self.objects: dict[Ref, Object] = {}
        self.unread: dict[Scope, str] = {}

    async def whole(self, scope: Scope, labels: str = "") -> None:
        try:
            self._keep(await self._list(scope, labels))
        except _REFUSALS as error:
            self.unread[scope] = error.summary

    async def named(self, scope: Scope, names: Sequence[str]) -> None:
        if len(names) > _MOST_GETS:
            try:
                wanted = set(names)
                self._keep([obj for obj in await self._list(scope) if Ref.of(obj).name in wanted])
                return
            except _REFUSALS:
                pass  # a role may grant get and not list
        kind, namespace = scope
        try:
            for name in names:
                async with self._slots:
                    obj = await self._cluster.get(Ref(*kind, namespace, name, _version(kind)))
                self._keep([obj] if obj else [])
        except _REFUSALS as error:
            self.unread[scope] = error.summary

    async def _list(self, scope: Scope, labels: str = "") -> Sequence[Object]:
        (group, kind), namespace = scope
        api_version = f"{group}/{_version((group, kind))}".removeprefix("/")
        async with self._slots:
            return (await self._cluster.list(Query(api_version, kind, namespace, labels))).objects

    def _keep(self, found: Sequence[Object]) -> None:
        for obj in found:
            ref = Ref.of(obj)
            self.objects[ref] = _keys_only(obj) if ref.group_kind in kinds.CONFIG else obj


def _version(kind: GroupKind) -> str:
    return _VERSIONS.get(kind, "v1")


def _keys_only(obj: Object) -> Object:
    """Annotations go too, since kubectl's last-applied one repeats the values."""
    metadata = {key: value for key, value in obj["metadata"].items() if key != "annotations"}
    parts = {part: dict.fromkeys(obj.get(part) or (), "") for part in ("data", "binaryData")}
    return {**obj, "metadata": metadata, **parts}
