"""Deleting objects, and waiting until they are gone."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol, TypeVar

from rollsure.changes.destruction import Deletable
from rollsure.core import durations, kinds, objects
from rollsure.core.causes import Cause, Code
from rollsure.core.objects import Object, Ref
from rollsure.diagnosis import finalizers
from rollsure.operations.concurrency import each
from rollsure.operations.context import Context
from rollsure.operations.gate.tracker import Tracker
from rollsure.operations.report import FailedError

T = TypeVar("T")


class Guard(Protocol):
    """Makes a write, if it is still allowed: `Lock.write`."""

    def __call__(self, request: Callable[[], Awaitable[T]], /) -> Awaitable[T]: ...


async def delete(context: Context, guard: Guard, doomed: Sequence[Deletable]) -> list[Object]:
    """By UID, and pods before their owners. Returns those that it did delete.

    A ConfigMap or Secret stays if it has changed since it was reviewed.
    """

    async def one(obj: Object) -> bool:
        request = partial(context.cluster.delete, Ref.of(obj), uid=objects.uid(obj))
        if objects.group_kind(obj) in kinds.CONFIG:
            request = partial(request, resource_version=obj["metadata"]["resourceVersion"])
        # Only an owner has anything to wait for, and each foreground deletion costs the collector.
        if finalizers.owns_others(obj):
            request = partial(request, propagation="Foreground")
        return await guard(request)

    return [obj for obj, was in zip(doomed, await each(doomed, one), strict=True) if was]


async def evict(context: Context, guard: Guard, pod: Deletable) -> bool:
    """False where a disruption budget refuses for now."""
    return await guard(partial(context.cluster.evict, Ref.of(pod), uid=objects.uid(pod)))


async def await_gone(
    context: Context,
    tracker: Tracker,
    doomed: Sequence[Object],
    timeout: float,
    *,
    ends: float | None = None,
) -> None:
    """Raises StuckTerminating for the first that outlasts the timeout, which `ends` then."""
    if not doomed:
        return
    await tracker.follow(doomed)
    clock, lost = context.cluster, tracker.seconds_lost
    ends, is_refreshed = ends or clock.now() + timeout, False
    left = list(doomed)
    while True:
        tracker.check()
        left = [
            current
            for obj in left
            if (current := tracker.snapshot.get(Ref.of(obj)))
            and objects.uid(current) == objects.uid(obj)
        ]
        remaining = ends + tracker.seconds_lost - lost - clock.now()
        if not left:
            return
        if remaining > 0 or not tracker.is_in_contact:
            await tracker.wait(max(remaining, 0.1))
        elif is_refreshed:
            break
        else:
            await tracker.refresh()
            is_refreshed = True
    await tracker.look_up((need for obj in left for need in finalizers.needs(obj)), max_age=0)
    causes = {Ref.of(obj): _stuck(context, tracker, obj, timeout) for obj in left}
    for ref, cause in causes.items():
        if ref in context.objects and context.failure is None:
            context.blame(ref, cause)
    ref = min(causes, key=lambda ref: ref.kind == "Namespace")
    raise FailedError(causes[ref], ref)


def _stuck(context: Context, tracker: Tracker, obj: Object, timeout: float) -> Cause:
    found = finalizers.diagnose(obj, tracker.snapshot, context.cluster.now())
    cause = Cause(
        Code.STUCK_TERMINATING, str(Ref.of(obj)), found.summary, found.evidence, found.fix
    )
    return context.scrubbed(
        replace(cause, clock=f"the delete timeout of {durations.to_text(timeout)}")
    )
