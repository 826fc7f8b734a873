"""The writes and deletions of a canary. A deploy makes them, and so do `set` and `restart`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from rollsure.changes import canary, destruction
from rollsure.changes.destruction import Evidence, Replace
from rollsure.cluster.protocol import FIELD_MANAGER
from rollsure.core import kinds, objects
from rollsure.core.objects import Object, Ref
from rollsure.operations import writes
from rollsure.operations.context import Context
from rollsure.operations.gate import termination
from rollsure.operations.gate.tracker import Tracker
from rollsure.operations.release.session import Session
from rollsure.operations.results import FailedError
from rollsure.operations.writes import Guard


@dataclass(frozen=True, slots=True)
class Access:
    context: Context
    tracker: Tracker
    guard: Guard
    label: str
    """The value of the label that marks this run's canaries and their copies."""
    manager: str = FIELD_MANAGER
    """The field manager that gives a StatefulSet its new template."""

    @classmethod
    def of(cls, session: Session) -> "Access":
        label = canary.mark(session.release)
        return cls(session.context, session.tracker, session.lock.write, label)

    async def apply(self, obj: Object) -> Object:
        return await self.guard(partial(self.context.cluster.apply, obj))

    async def delete(self, made: Sequence[Object]) -> None:
        """Deletes what was made for a canary."""
        requests = [Replace(obj, Ref.of(obj)) for obj in made]
        # A StatefulSet's revision has no label of ours. It is known by the copy that it names.
        ours = {
            Ref.of(obj)
            for obj in made
            if canary.is_canary(obj) or objects.group_kind(obj) == kinds.CONTROLLER_REVISION
        }
        allowed = destruction.review(requests, Evidence(members=ours)).deletable
        for obj in await writes.delete(self.context, self.guard, allowed):
            self.context.wrote(Ref.of(obj), "deleted")

    async def await_gone(self, deployments: Sequence[Object]) -> None:
        try:
            timeout = self.context.policy.delete_timeout
            await termination.await_gone(self.context, self.tracker, deployments, timeout)
        except FailedError as error:
            self.context.warn(f"the canary is deleted but not yet gone: {error.summary}")
