"""Doing several things at once, on the cluster's clock."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

from rollsure.cluster.protocol import Cluster

T = TypeVar("T")
R = TypeVar("R")

AT_ONCE = 32


async def each(items: Iterable[T], action: Callable[[T], Awaitable[R]]) -> list[R]:
    """The results, in order. An error starts no more, but what is under way is seen to its end."""
    queue = list(enumerate(items))[::-1]
    results: dict[int, R] = {}
    errors: dict[int, Exception] = {}

    async def work() -> None:
        while queue and not errors:
            index, item = queue.pop()
            try:
                results[index] = await action(item)
            except Exception as error:
                errors[index] = error

    await asyncio.gather(*(work() for _ in range(min(AT_ONCE, len(queue)))))
    if errors:
        raise errors[min(errors)]
    return [results[index] for index in sorted(results)]


async def both(first: Awaitable[T], second: Awaitable[R]) -> tuple[T, R]:
    """If the first fails, its error is the one raised."""
    later = asyncio.ensure_future(second)
    try:
        return await first, await later
    finally:
        await cancel([later])


async def within(cluster: Cluster, seconds: float, awaitable: Awaitable[T]) -> T:
    """Raises TimeoutError once that many seconds have passed on the cluster's clock."""
    work = asyncio.ensure_future(awaitable)
    timer = asyncio.ensure_future(cluster.sleep(max(0.0, seconds)))
    try:
        await asyncio.wait([work, timer], return_when=asyncio.FIRST_COMPLETED)
        if not work.done():
            raise TimeoutError
        return work.result()
    finally:
        await cancel([work, timer])


async def cancel(tasks: Iterable[asyncio.Future[Any]]) -> None:
    waiting = list(tasks)
    for task in waiting:
        task.cancel()
    await asyncio.gather(*waiting, return_exceptions=True)
