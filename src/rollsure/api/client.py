"""What every function of the API takes: which cluster, the policy, and who listens."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypedDict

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


if TYPE_CHECKING:
    from rollsure.cluster.protocol import Cluster
    from rollsure.operations.events import Event
    from rollsure.operations.policy import RolloutPolicy


class CommonOptions(TypedDict, total=False):
    """Whatever is left out is found as the command line finds it."""

    namespace: str | None
    context: str | None
    kubeconfig: str | os.PathLike[str] | None
    as_user: str | None
    as_groups: Sequence[str]
    policy: RolloutPolicy | None
    on_event: Callable[[Event], object] | None
    _cluster: Cluster | None


def within(
    cluster: Cluster | None,
    connection: Connection,
    policy: RolloutPolicy | None = None,
    on_event: Callable[[Event], object] | None = None,
) -> CommonOptions:
    """For the command line, which opens the cluster itself to show progress and take signals."""
    return CommonOptions(
        namespace=connection.namespace,
        context=connection.context,
        kubeconfig=connection.kubeconfig,
        policy=policy,
        on_event=on_event,
        _cluster=cluster,
    )


class Client:
    def __init__(self, common: CommonOptions) -> None:
        kubeconfig = common.get("kubeconfig")
        self._common = common
        self.connection = Connection(
            kubeconfig=None if kubeconfig is None else os.fspath(kubeconfig),
            context=common.get("context"),
            namespace=common.get("namespace"),
            as_user=common.get("as_user"),
            as_groups=several(common.get("as_groups", ())),
        )

    def open(self) -> AbstractAsyncContextManager[Cluster]:
        cluster = self._common.get("_cluster")
        return self.connection.open() if cluster is None else nullcontext(cluster)

    def policy(self) -> RolloutPolicy:
        from rollsure.api import policy_file

        return self._common.get("policy") or policy_file.load()

    def emit(self, event: Event) -> None:
        if (listener := self._common.get("on_event")) is not None:
            listener(event)

    def required_namespace(self, allow_others: bool) -> str | None:
        return None if allow_others else self.connection.namespace


def several(texts: str | Sequence[str]) -> tuple[str, ...]:
    """One string is one item, and not its letters."""
    return (texts,) if isinstance(texts, str) else tuple(texts)


def arguments(objects: str | Sequence[str]) -> tuple[str, ...]:
    """`"deployment api"` is two, as in a shell. An empty one stays, to be refused."""
    return tuple(word for text in several(objects) for word in text.split() or [""])
