"""Connects to a real cluster."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from rollsure.cluster.protocol import Cluster
from rollsure.kubernetes import tls
from rollsure.kubernetes.kubeconfig import load
from rollsure.kubernetes.settings import Timings


@asynccontextmanager
async def connect(
    kubeconfig: str | None = None,
    context: str | None = None,
    namespace: str | None = None,
    as_user: str | None = None,
    as_groups: Sequence[str] = (),
    patience: float = 45,
    timings: Timings | None = None,
) -> AsyncIterator[Cluster]:
    """The cluster that kubectl would use with these flags. Entering sends nothing.

    `patience` is how many seconds a request or watch goes on without contact.
    """
    settings = load(kubeconfig, context, namespace, as_user, as_groups)
    with tls.system_authorities_deferred():
        from rollsure.kubernetes.cluster import HttpCluster

    cluster = HttpCluster(settings, patience, timings or Timings())
    try:
        yield cluster
    finally:
        await cluster.close()
