"""A cluster through which nothing can be written."""

from collections.abc import Callable

from rollsure.changes import content, fields
from rollsure.cluster.protocol import Cluster
from rollsure.core.errors import ForbiddenError
from rollsure.core.objects import Object, Ref

Estimate = Callable[[Object, Object | None], Object]
"""What applying a body to a live object would give, worked out with no server."""


class Reader:
    """The protocol's reads and dry runs alone. A dry run that RBAC refuses is estimated."""

    def __init__(self, cluster: Cluster, estimate: Estimate) -> None:
        self._cluster, self._estimate = cluster, estimate
        self.namespace, self.now, self.sleep = cluster.namespace, cluster.now, cluster.sleep
        self.resources, self.get, self.list = cluster.resources, cluster.get, cluster.list
        self.estimated: set[Ref] = set()

    async def apply(self, obj: Object, *, force: bool = False, dry_run: bool) -> Object:
        try:
            return await self._cluster.apply(obj, force=force, dry_run=True)
        except ForbiddenError:
            self.estimated.add(Ref.of(obj))
        live = await self.get(Ref.of(obj))
        found = self._estimate(obj, live)
        return content.with_value(found, ("metadata", "managedFields"), fields.entries(live))

    async def create(self, obj: Object, *, dry_run: bool) -> Object:
        try:
            return await self._cluster.create(obj, dry_run=True)
        except ForbiddenError:
            return self._estimate(obj, None)
