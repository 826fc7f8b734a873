"""Ctrl-C and SIGTERM. They cancel the running operation, so that it can release its lock."""

import signal
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NoReturn, TypeVar

T = TypeVar("T")

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Terminated(BaseException):
    """This is to SIGTERM what KeyboardInterrupt is to SIGINT."""


def raise_on_sigterm() -> None:
    def terminate(*_: object) -> NoReturn:
        raise Terminated

    signal.signal(signal.SIGTERM, terminate)


def exit_code(interrupt: BaseException) -> int:
    return 128 + (signal.SIGTERM if isinstance(interrupt, Terminated) else signal.SIGINT)


def run(operation: Callable[[], Awaitable[T]]) -> T:
    """Runs the operation in an event loop. A signal cancels it, and is raised once it has ended."""
    import asyncio  # It is slow to load, and `--help` imports this module.

    received: list[int] = []
    handlers = {number: signal.getsignal(number) for number in _SIGNALS}

    async def work() -> T:
        task, loop = asyncio.current_task(), asyncio.get_running_loop()
        assert task is not None

        def stop(number: int) -> None:
            # A CI runner may send several signals. Only the first cancels, so clean-up can finish.
            if not received:
                task.cancel()
            received.append(number)

        for number in _SIGNALS:
            with suppress(NotImplementedError):
                loop.add_signal_handler(number, stop, number)
        return await operation()

    try:
        return asyncio.run(work())
    except asyncio.CancelledError:
        raise (Terminated if signal.SIGTERM in received[:1] else KeyboardInterrupt) from None
    finally:
        # After a signal only the reports are left to write, so later signals are ignored.
        for number, handler in handlers.items():
            signal.signal(number, signal.SIG_IGN if received else handler)
