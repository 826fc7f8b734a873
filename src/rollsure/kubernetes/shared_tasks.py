"""Shared tasks, so that concurrent callers do the same work only once."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar

_T = TypeVar("_T")


class SharedTasks(Generic[_T]):
    """Callers with one key await one task. A caller that is cancelled leaves it to the others."""

    def __init__(self) -> None:
        self._running: dict[Hashable, asyncio.Task[_T]] = {}

    async def run(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, _T]]) -> _T:
        task = self._running.get(key)
        if task is None or task.done():
            task = self._running[key] = asyncio.create_task(work())
            task.add_done_callback(_retrieve)
        await asyncio.wait([task])  # Unlike `await task`, this does not pass a cancellation on.
        return task.result()

    async def close(self) -> None:
        for task in self._running.values():
            task.cancel()
        await asyncio.gather(*self._running.values(), return_exceptions=True)


def _retrieve(task: asyncio.Task[Any]) -> None:
    """Keeps asyncio from logging a failure that every caller had stopped waiting for."""
    if not task.cancelled():
        task.exception()
