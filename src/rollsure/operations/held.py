"""A release while one run holds it: locked, with its records read and its outcome written down."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from rollsure.changes.ownership import Release
from rollsure.core.errors import RollsureError
from rollsure.operations import concurrency, report
from rollsure.operations.lock import LEAVING_TAKES, Lock
from rollsure.operations.records import Records
from rollsure.operations.run import INTERRUPTED, Run
from rollsure.operations.tracker import Tracker


@dataclass(frozen=True, slots=True)
class Held:
    run: Run
    release: Release
    lock: Lock
    records: Records
    tracker: Tracker

    async def finish(self, verdict: str, cause: str = "") -> None:
        run = self.run
        outcome = {"verdict": verdict, "cause": cause, "rollback": run.rollback}
        times = {"seconds": round(run.elapsed, 1), "ended": run.cluster.now()}
        await self.records.finish(self.lock, **times, **outcome)


@asynccontextmanager
async def hold(
    run: Run, release: Release, actor: str, *, needs_records: bool = False
) -> AsyncIterator[Held]:
    run.release = release.name
    async with Lock(run, release, actor) as lock, Tracker(run) as tracker:
        lock.on_takeover = tracker.fail
        records = await Records.load(run, release, is_required=needs_records)
        held = Held(run, release, lock, records, tracker)
        try:
            yield held
        except RollsureError as error:
            await _try_to_finish(held, report.verdict_of(error), error.code)
            raise
        except asyncio.CancelledError:
            await _try_to_finish(held, "unknown", INTERRUPTED.code)
            raise
        await _try_to_finish(held, "ready")


async def _try_to_finish(held: Held, verdict: str, cause: str = "") -> None:
    """The verdict stands whether or not it can be written down."""
    if verdict == "unknown":
        with suppress(RollsureError, TimeoutError):
            await concurrency.within(held.run.cluster, LEAVING_TAKES, held.finish(verdict, cause))
        return
    try:
        await held.finish(verdict, cause)
    except RollsureError as error:
        held.run.warn(f"the verdict could not be added to the record: {error.summary}")
