"""The protocol of a signal, which is one source of figures about a workload's pods."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from rollsure.core.objects import Object
from rollsure.verification.readings import Sample


class Pods(NamedTuple):
    """The ready pods to read. Of a large workload, these are a sample."""

    new: Sequence[Object]
    warming: Sequence[Object]
    """The new pods that do not count yet. They are read to see when their traffic begins."""
    old: Sequence[Object]

    @property
    def all(self) -> list[Object]:
        return [*self.new, *self.warming, *self.old]


class Signal(Protocol):
    """Reads one workload's pods, once in each interval."""

    async def read(self, pods: Pods) -> Sample:
        """Returns what has happened since the last call. A pod's first call only marks its start.

        It returns within one interval. What cannot be read is a warning, and is never raised.
        """

    @property
    def looked_for(self) -> str:
        """A sentence for when there is no data: what was looked for, and how to provide it."""

    async def close(self) -> None: ...
