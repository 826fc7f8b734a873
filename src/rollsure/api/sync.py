"""The blocking form of each function in `rollsure.aio`.

The work runs in a thread and loop of its own, so the caller may have a loop running. The caller's
thread only passes events on: however slow its listener is, the lock is renewed in time.
"""

import asyncio
import contextvars
import functools
import queue
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from typing import Any, Generic, ParamSpec, TypeVar, cast

from rollsure.api import boundary, inspect, release, rollout
from rollsure.operations.events import Event
from rollsure.operations.report import Report

P = ParamSpec("P")
T = TypeVar("T")

# A signal that lands on another thread is heard only when this one wakes.
_WAKES_EVERY = 0.2


class _Worker(Generic[T]):
    def __init__(self, work: Callable[[], Coroutine[Any, Any, T]]) -> None:
        self.result: Future[T] = Future()
        self._work, self._stop = work, Future[None]()

    def start(self, on_end: Callable[[], None]) -> None:
        self.result.add_done_callback(lambda _: on_end())
        context = contextvars.copy_context()
        threading.Thread(target=context.run, args=[self._run], name="rollsure").start()

    def stop(self) -> None:
        """Returns once the work has let go of its lock."""
        self._stop.cancel()
        if not self.result.cancel():
            self.result.exception()

    def _run(self) -> None:
        if self.result.set_running_or_notify_cancel():
            try:
                self.result.set_result(asyncio.run(self._main()))
            except BaseException as error:
                self.result.set_exception(error)

    async def _main(self) -> T:
        task = asyncio.create_task(self._work())
        stop = asyncio.wrap_future(self._stop)
        stop.add_done_callback(lambda _: task.cancel())
        # A stop that comes after the end must not reach for a loop that is closed.
        task.add_done_callback(lambda _: stop.cancel())
        return await task


def _blocking(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    guarded = boundary.public(function)

    @functools.wraps(guarded)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        listener = boundary.listener(kwargs.get("on_event"))
        events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        kwargs["on_event"] = None if listener is None else events.put
        worker, faults = _Worker(lambda: guarded(*args, **kwargs)), set[str]()
        try:
            worker.start(on_end=lambda: events.put(None))
            while event := _next(events):
                faults |= _tell(listener, event)
        except BaseException:
            worker.stop()
            while not events.empty() and (event := events.get()):
                _tell(listener, event)
            raise
        result = worker.result.result()
        if faults and isinstance(result, Report):
            return cast(T, replace(result, warnings=(*result.warnings, *sorted(faults))))
        return result

    return call


def _next(events: queue.SimpleQueue[Event | None]) -> Event | None:
    while True:
        with suppress(queue.Empty):
            return events.get(timeout=_WAKES_EVERY)


def _tell(listener: Callable[[Event], object] | None, event: Event) -> set[str]:
    try:
        if listener is not None:
            listener(event)
    except Exception as error:
        return {f"showing progress failed with {type(error).__name__}"}
    return set()


deploy = _blocking(release.deploy)
wait = _blocking(release.wait)
rollback = _blocking(release.rollback)
delete = _blocking(release.delete)
releases = _blocking(release.releases)
check = _blocking(inspect.check)
why = _blocking(inspect.why)
plan = _blocking(inspect.plan)
rehearse = _blocking(inspect.rehearse)
status = _blocking(rollout.status)
history = _blocking(rollout.history)
undo = _blocking(rollout.undo)
pause = _blocking(rollout.pause)
resume = _blocking(rollout.resume)
restart = _blocking(rollout.restart)
set_image = _blocking(rollout.set_image)
set_env = _blocking(rollout.set_env)
set_resources = _blocking(rollout.set_resources)
scale = _blocking(rollout.scale)
