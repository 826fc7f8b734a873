"""The state of the cluster, as `check --live` read it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from rollsure.core.objects import GroupKind, Object, Ref

Scope = tuple[GroupKind, str]
"""One kind in one namespace. An empty namespace means the whole cluster."""


@dataclass(frozen=True, slots=True)
class LiveState:
    """The live objects that the rules ask about. A Secret has its keys and no values."""

    objects: Mapping[Ref, Object] = field(default_factory=dict)
    # Each scope that could not be read, with the server's reason.
    unread: Mapping[Scope, str] = field(default_factory=dict)

    def knows(self, kind: GroupKind, namespace: str = "") -> bool:
        """Whether an object's absence from `objects` means that the cluster lacks it."""
        return (kind, namespace) not in self.unread
