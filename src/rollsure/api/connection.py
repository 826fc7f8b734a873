"""Which cluster, and as whom."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from rollsure.cluster.protocol import Cluster


@dataclass(frozen=True, kw_only=True)
class Connection:
    """Whatever is left out is found as kubectl finds it."""

    kubeconfig: str | None = None
    context: str | None = None
    namespace: str | None = None
    as_user: str | None = None
    as_groups: Sequence[str] = ()

    def open(self) -> AbstractAsyncContextManager[Cluster]:
        from rollsure.kubernetes.client import connect

        return connect(
            kubeconfig=self.kubeconfig,
            context=self.context,
            namespace=self.namespace,
            as_user=self.as_user,
            as_groups=self.as_groups,
        )
