"""Virtual time: an asyncio loop, and the queue of work and timers that controllers share.

Whenever every task is waiting, the loop jumps to the next timer. Work in the queue takes no time
and is never interleaved, so a run is the same every time.
"""

import asyncio
import heapq
import itertools
import math
import selectors
from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from rollsure.core.garbage_collection import collector_paused
from rollsure.core.objects import format_time

_T = TypeVar("_T")
_Item = tuple[Callable[[Any], None], Any]
_MONTH = 30 * 24 * 3600.0


class DeadlockError(RuntimeError):
    """The coroutine waits for something that will never happen."""


def run(coroutine: Coroutine[Any, Any, _T], *, horizon: float = _MONTH) -> _T:
    """Runs like `asyncio.run`. Timers that keep firing past the horizon count as a deadlock."""
    results: list[_T] = []

    async def main() -> None:
        # The result is not returned, because the runner takes its repr when the task ends.
        results.append(await coroutine)

    with asyncio.Runner(loop_factory=lambda: _Loop(horizon)) as runner:
        runner.run(main())
    return results[0]


class _Selector(selectors.DefaultSelector):
    """Moves the clock where a real selector would block. Signals and threads still get through."""

    def __init__(self, horizon: float) -> None:
        super().__init__()
        self.horizon = horizon
        self.time = 0.0
        self.threads = 0
        self.is_closing = False
        self.failure: BaseException | None = None

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if self.failure:
            failure, self.failure = self.failure, None
            raise failure
        if timeout != 0 and (self.threads or self.is_closing):
            return super().select(None)
        ready = super().select(0)
        if ready or timeout == 0:
            return ready
        if timeout is None:
            raise DeadlockError("every task is waiting, and no timer is left to wake one")
        self.time += timeout
        if self.time > self.horizon:
            self.horizon += _MONTH  # The cancelled tasks need time to clean up.
            raise DeadlockError(f"still waiting after {self.time:.0f} virtual seconds")
        return []


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self, horizon: float) -> None:
        self._virtual = _Selector(horizon)
        super().__init__(self._virtual)

    def time(self) -> float:
        return self._virtual.time

    def run_in_executor(  # type: ignore[override]
        self, executor: Any, func: Callable[..., _T], *args: Any
    ) -> asyncio.Future[_T]:
        future = super().run_in_executor(executor, func, *args)
        self._virtual.threads += 1
        future.add_done_callback(self._thread_ended)
        return future

    def _thread_ended(self, _: object) -> None:
        self._virtual.threads -= 1

    async def shutdown_default_executor(self, *timeout: Any) -> None:
        self._virtual.is_closing = True
        await super().shutdown_default_executor(*timeout)

    def default_exception_handler(self, context: dict[str, Any]) -> None:
        # Controllers run in callbacks. One that broke must end the run, not look like a stall.
        if "handle" in context and "exception" in context:
            self._virtual.failure = context["exception"]
        else:
            super().default_exception_handler(context)


class WorkQueue:
    def __init__(self, start: float) -> None:
        self.now = start
        self._stamp = (-1, "")
        self._first: deque[_Item] = deque()
        self._last: deque[_Item] = deque()
        self._queued: set[_Item] = set()
        self._heap: list[tuple[float, int, _Item]] = []
        self._timers: dict[_Item, float] = {}
        self._awaited: set[_Item] = set()
        self._order = itertools.count()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._offset = 0.0
        self._wakeup: asyncio.Handle | None = None
        self._wakeup_at = math.inf
        self._settle_waiters: list[asyncio.Future[None]] = []

    @property
    def timestamp(self) -> str:
        if self._stamp[0] != int(self.now):
            self._stamp = int(self.now), format_time(int(self.now))
        return self._stamp[1]

    def add(self, work: Callable[[_T], None], key: _T, *, last: bool = False) -> None:
        """Queues work to run once, however often it is added.

        With `last`, it runs after the other work.
        """
        item = work, key
        if item not in self._queued:
            self._queued.add(item)
            (self._last if last else self._first).append(item)

    def add_at(
        self, when: float, work: Callable[[_T], None], key: _T, *, repeats_failure: bool = False
    ) -> None:
        """Replaces this work's timer. `settle` does not wait for one that repeats a failure."""
        item = work, key
        if self._timers.get(item) != when:
            self._timers[item] = when
            heapq.heappush(self._heap, (when, next(self._order), item))
        (self._awaited.discard if repeats_failure else self._awaited.add)(item)

    def cancel(self, work: Callable[[_T], None], key: _T) -> None:
        if self._timers.pop((work, key), None) is not None:
            self._awaited.discard((work, key))

    def tick(self) -> float:
        """Reads the running loop's clock. Time goes on from where an earlier loop left it."""
        if self._loop:
            self.now = max(self.now, self._offset + self._loop.time())
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            return self.now
        if loop is not self._loop:
            self._loop, self._offset = loop, self.now - loop.time()
            self._wakeup_at = math.inf
            self.wake()
        return self.now

    def skip_to(self, when: float) -> None:
        if when > self.tick():
            self._offset += when - self.now
            self.now, self._wakeup_at = when, math.inf

    def wake(self) -> None:
        """Asks the loop to call back when there is next something to do."""
        heap = self._heap
        while heap and self._timers.get(heap[0][2]) != heap[0][0]:
            heapq.heappop(heap)
        when = self.now if self._queued else heap[0][0] if heap else math.inf
        if when == self._wakeup_at or not self._loop or self._loop.is_closed():
            return
        if self._wakeup:
            self._wakeup.cancel()
        self._wakeup_at = when
        if when <= self.now:
            self._wakeup = self._loop.call_soon(self._on_wakeup)
        elif heap:
            self._wakeup = self._loop.call_at(when - self._offset, self._on_wakeup)

    def _on_wakeup(self) -> None:
        self.now = max(self.tick(), self._wakeup_at)
        self._wakeup, self._wakeup_at = None, math.inf
        self.drain()

    def drain(self) -> None:
        heap, first, last = self._heap, self._first, self._last
        while heap and heap[0][0] <= self.now:
            when, _, item = heapq.heappop(heap)
            if self._timers.get(item) == when:
                self.cancel(*item)
                self.add(*item)
        with collector_paused():
            while first or last:
                item = (first or last).popleft()
                self._queued.remove(item)
                item[0](item[1])
        while self._settle_waiters and not self._awaited:
            self._settle_waiters.pop().set_result(None)
        self.wake()

    async def settle(self, limit: float) -> bool:
        self.tick()
        rest: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._settle_waiters.append(rest)
        try:
            self.drain()
            await asyncio.wait([rest], timeout=limit)
        finally:
            if not rest.done():
                self._settle_waiters.remove(rest)
        self.tick()
        return rest.done()
