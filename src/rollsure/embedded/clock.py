"""An asyncio loop in virtual time: whenever every task is waiting, it jumps to the next timer."""

import asyncio
import selectors
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

_T = TypeVar("_T")
_MONTH = 30 * 24 * 3600.0


class DeadlockError(RuntimeError):
    """The coroutine waits for something that will never happen."""


def run(coroutine: Coroutine[Any, Any, _T], *, horizon: float = _MONTH) -> _T:
    """Like `asyncio.run`. Timers that keep firing past the horizon count as a deadlock too."""
    results: list[_T] = []

    async def main() -> None:
        # Not returned: the runner takes the repr of its task, result and all, as it ends.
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
            self.horizon += _MONTH  # leaves the cancelled tasks time to clean up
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
