"""A release while one run holds it: locked, with its records read and its outcome written down."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from rollsure.changes.ownership import Release
from rollsure.core.errors import RollsureError
from rollsure.operations import concurrency, report
from rollsure.operations.context import INTERRUPTED, Context
from rollsure.operations.gate.tracker import Tracker
from rollsure.operations.release.lock import LEAVING_TAKES, Lock
from rollsure.operations.release.records import Records


@dataclass(frozen=True, slots=True)
class Session:
    context: Context
    release: Release
    lock: Lock
    records: Records
    tracker: Tracker

    async def finish(self, verdict: str, cause: str = "") -> None:
        context = self.context
        outcome = {"verdict": verdict, "cause": cause, "rollback": context.rollback}
        times = {"seconds": round(context.elapsed, 1), "ended": context.cluster.now()}
        await self.records.finish(self.lock, **times, **outcome)


@asynccontextmanager
async def open_session(
    context: Context, release: Release, actor: str, *, needs_records: bool = False
) -> AsyncIterator[Session]:
    context.release = release.name
    async with Lock(context, release, actor) as lock, Tracker(context) as tracker:
        lock.on_takeover = tracker.fail
        records = await Records.load(context, release, is_required=needs_records)
        session = Session(context, release, lock, records, tracker)
        try:
            yield session
        except RollsureError as error:
            await _try_to_finish(session, report.verdict_of(error), error.code)
            raise
        except asyncio.CancelledError:
            await _try_to_finish(session, "unknown", INTERRUPTED.code)
            raise
        await _try_to_finish(session, "ready")


async def _try_to_finish(session: Session, verdict: str, cause: str = "") -> None:
    """The verdict stands whether or not it can be written down."""
    if verdict == "unknown":
        with suppress(RollsureError, TimeoutError):
            await concurrency.within(
                session.context.cluster, LEAVING_TAKES, session.finish(verdict, cause)
            )
        return
    try:
        await session.finish(verdict, cause)
    except RollsureError as error:
        session.context.warn(f"the verdict could not be added to the record: {error.summary}")
