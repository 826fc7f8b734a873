"""Connects to many contexts of one kubeconfig, which is read once."""

from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING

from rollsure.cluster.protocol import Cluster
from rollsure.kubernetes import kubeconfig, tls
from rollsure.kubernetes.kubeconfig_files import merge
from rollsure.kubernetes.settings import PATIENCE, Timings

if TYPE_CHECKING:
    from rollsure.kubernetes.connections import Connections


class Contexts:
    def __init__(
        self, path: str | None, as_user: str | None, as_groups: Sequence[str], stack: AsyncExitStack
    ) -> None:
        self._merged, self._stack = merge(path), stack
        self._as_user, self._as_groups = as_user, as_groups
        self._connections: dict[str, Connections] = {}
        self.names: Collection[str] = self._merged.named["context"].keys()
        self.current = self._merged.current_context

    def open(self, context: str | None, namespace: str | None) -> Cluster:
        """It sends no request."""
        with tls.system_authorities_deferred():
            from rollsure.kubernetes.cluster import HttpCluster
            from rollsure.kubernetes.connections import Connections

        user, groups, timings = self._as_user, self._as_groups, Timings()
        settings = kubeconfig.choose(self._merged, context, namespace, user, groups, {})
        if settings.context not in self._connections:
            self._connections[settings.context] = Connections(settings, timings)
        cluster = HttpCluster(settings, PATIENCE, timings, self._connections[settings.context])
        self._stack.push_async_callback(cluster.close)
        return cluster


@asynccontextmanager
async def opened(
    path: str | None, as_user: str | None, as_groups: Sequence[str]
) -> AsyncIterator[Contexts]:
    """Each cluster that was opened is closed at the end."""
    async with AsyncExitStack() as stack:
        yield Contexts(path, as_user, as_groups, stack)
