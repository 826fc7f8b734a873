"""Keeps the record's list of barriers true during one deploy."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from rollsure.changes import barriers
from rollsure.changes.object_plan import Action, ObjectPlan
from rollsure.changes.record import Barrier
from rollsure.changes.restore import Change
from rollsure.core.objects import Object, Ref
from rollsure.operations import jobs, reading
from rollsure.operations.release.session import Session
from rollsure.readiness import revisions
from rollsure.readiness.assess import assess
from rollsure.readiness.status import State


async def carried_over(session: Session) -> tuple[Barrier, ...]:
    """The barriers of the runs since the last good deploy, read before any Job is replaced."""
    past = session.records.past
    if not past or past[-1].verdict == "ready":
        return ()
    known = past[-1].barriers
    if known is None:
        known = tuple(
            b for _, body in session.records.readable(past[-1:]) for b in barriers.of_body(body)
        )
    return await _as_seen(session, known, None)


async def _as_seen(
    session: Session, known: Sequence[Barrier], failed: Ref | None
) -> tuple[Barrier, ...]:
    """Only the latest entry for a Job can be about the live one."""
    latest = {barrier.ref: barrier for barrier in known}
    live = await reading.read(session.context, latest)
    if live:
        await session.tracker.follow(live.values())
        await session.tracker.refresh()
    return tuple(
        barriers.as_seen(item, job, has_started=_has_started(session, job, failed))
        if item is latest[item.ref] and (job := live.get(item.ref))
        else item
        for item in known
    )


def _has_started(session: Session, job: Object, failed: Ref | None) -> bool:
    """A kept Job goes on by itself, so one that is about to start counts as started."""
    snapshot, ref = session.tracker.snapshot, Ref.of(job)
    job = snapshot.last_seen(ref) or job
    is_pending = assess(job).state is State.PROGRESSING
    is_stuck = ref == failed or jobs.is_stuck(job, snapshot, session.context.cluster.now())
    return (is_pending and not is_stuck) or barriers.has_run(job, revisions.pods(job, snapshot))


class BarrierList:
    def __init__(
        self, session: Session, known: Sequence[Barrier], changes: Sequence[Change]
    ) -> None:
        """`changes` are all the changes that this deploy is to make."""
        self._session, self._known, self._changes = session, tuple(known), changes
        self._one_at_a_time = asyncio.Lock()

    async def before_write(self, planned: ObjectPlan) -> None:
        """A barrier is on record before its Job exists, in case this run is killed."""
        if planned.action not in (Action.CREATE, Action.REPLACE) or not barriers.is_marked(
            planned.body
        ):
            return
        session = self._session
        async with self._one_at_a_time:
            entry = barriers.new(planned.ref, self._changes, session.context.cluster.now())
            # The Job that is being replaced can no longer start.
            earlier = (item for item in self._known if item.ref != planned.ref or item.may_have_run)
            self._known = (*earlier, entry)
            await session.records.amend(session.lock, barriers=self._known)

    async def ruling_out(self, undone: Sequence[Change], failed: Ref | None) -> Ref | None:
        """The barrier that forbids taking those changes back, if there is one."""
        session = self._session
        self._known = await _as_seen(session, self._known, failed)
        if session.records.current:
            session.records.current = replace(session.records.current, barriers=self._known)
        for item in self._known:
            job = session.tracker.snapshot.get(item.ref)
            if not item.may_have_run and job and assess(job).state is State.PROGRESSING:
                session.context.warn(
                    f"{item.ref} is a barrier that has not started; delete it, or it yet may"
                )
        found = barriers.ruling_out(self._known, undone, session.context.started)
        return found.ref if found else None
