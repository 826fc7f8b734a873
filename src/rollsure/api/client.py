"""The options that every function of the API takes: the cluster, the policy and the listener."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, TypedDict

from rollsure.cluster.protocol import Cluster as Cluster
from rollsure.cluster.protocol import location_of as location_of
from rollsure.core.errors import InputError

if TYPE_CHECKING:
    from rollsure.kubernetes.contexts import Contexts
    from rollsure.operations.context import Context
    from rollsure.operations.events import Event
    from rollsure.operations.options import DeployOptions
    from rollsure.operations.policy import RolloutPolicy
    from rollsure.operations.report import Report


class CommonOptions(TypedDict, total=False):
    """An option that is left out has the same default as on the command line."""

    namespace: str | None
    context: str | None
    kubeconfig: str | os.PathLike[str] | None
    as_user: str | None
    as_groups: Sequence[str]
    policy: RolloutPolicy | None
    on_event: Callable[[Event], object] | None
    _cluster: Cluster | None
    _connection: Connection
    _contexts: Contexts | None


@dataclass(frozen=True, kw_only=True)
class Connection:
    """Which cluster to use, and as whom. Whatever is left out is found as kubectl finds it."""

    kubeconfig: str | None = None
    context: str | None = None
    namespace: str | None = None
    as_user: str | None = None
    as_groups: Sequence[str] = ()
    overrides: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Keys of the kubeconfig's cluster or user, as Helm's --kube-... flags set them."""

    def open(self) -> AbstractAsyncContextManager[Cluster]:
        from rollsure.kubernetes.client import connect

        return connect(**asdict(self))

    def common_options(
        self,
        cluster: Cluster | None,
        policy: RolloutPolicy | None,
        on_event: Callable[[Event], object] | None = None,
    ) -> CommonOptions:
        """Returns the options for a call that uses a cluster which is already open, or none."""
        return CommonOptions(policy=policy, on_event=on_event, _cluster=cluster, _connection=self)

    def required_namespace(self, allow_others: bool) -> str | None:
        return None if allow_others else self.namespace

    def deploy_options(self, allow_other_namespaces: bool, **fields: Any) -> DeployOptions:
        from rollsure.operations.options import DeployOptions

        required = self.required_namespace(allow_other_namespaces)
        return DeployOptions(required_namespace=required, **fields)


class Client:
    """One call's common options, with their defaults filled in."""

    def __init__(self, common: CommonOptions) -> None:
        kubeconfig = common.get("kubeconfig")
        self._common, self.contexts = common, common.get("_contexts")
        self.connection = common.get("_connection") or Connection(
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
        """The policy for a call that brings no new version, and so verifies nothing."""
        return self.whole_policy().without_verification()

    def whole_policy(self) -> RolloutPolicy:
        from rollsure.api import policy_file

        return self._common.get("policy") or policy_file.load()

    def context(self, cluster: Cluster, *, needs_policy: bool = True) -> Context:
        """Without `needs_policy` the policy file is not read, so an error in it does no harm."""
        from rollsure.operations.context import Context

        return Context(cluster, self.policy() if needs_policy else None, self.emit)

    def emit(self, event: Event) -> None:
        if (listener := self._common.get("on_event")) is not None:
            listener(event)


def interrupted_report(exit_code: int) -> Report:
    """Returns the report of a call that a signal stopped before its operation began."""
    from rollsure.operations.report import Report
    from rollsure.operations.results import INTERRUPTED

    return Report(verdict="unknown", exit_code=exit_code, cause=INTERRUPTED)


def several(texts: str | Sequence[str]) -> tuple[str, ...]:
    """Treats a single string as one item, and not as a sequence of letters."""
    return (texts,) if isinstance(texts, str) else tuple(texts)


def arguments(objects: str | Sequence[str]) -> tuple[str, ...]:
    """Splits `"deployment api"` as a shell does. An empty string stays, so that it is refused."""
    return tuple(word for text in several(objects) for word in text.split() or [""])


def pairs(given: Mapping[str, str], name: str) -> list[str]:
    """Turns a dict into KEY=VALUE items. An error never quotes a value: it may be a password."""
    if not isinstance(given, Mapping):
        raise InputError(f"{name} must be a dict, not {type(given).__name__}")
    for key, value in given.items():
        if not isinstance(key, str) or "=" in key:
            raise InputError(f"{name}: each key must be a name, with no = in it")
        if not isinstance(value, str):
            raise InputError(f"{name}: {key} must be a string, not {type(value).__name__}")
    return [f"{key}={value}" for key, value in given.items()]
