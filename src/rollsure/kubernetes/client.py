"""The entry point that connects to a real cluster. It imports aiohttp only then."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager

from rollsure.cluster.protocol import Cluster
from rollsure.kubernetes import tls
from rollsure.kubernetes.kubeconfig import load
from rollsure.kubernetes.settings import PATIENCE, Timings


@asynccontextmanager
async def connect(
    kubeconfig: str | None = None,
    context: str | None = None,
    namespace: str | None = None,
    as_user: str | None = None,
    as_groups: Sequence[str] = (),
    patience: float = PATIENCE,
    timings: Timings | None = None,
    overrides: Mapping[str, str] | None = None,
) -> AsyncIterator[Cluster]:
    """Yields the cluster that kubectl would use with these flags. Entering sends no request."""
    settings = load(kubeconfig, context, namespace, as_user, as_groups, overrides)
    with tls.system_authorities_deferred():
        from rollsure.kubernetes.cluster import HttpCluster

    cluster = HttpCluster(settings, patience, timings or Timings())
    try:
        yield cluster
    finally:
        await cluster.close()
