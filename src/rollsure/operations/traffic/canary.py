"""Runs canaries before a rollout, and always removes them."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from rollsure.changes import canary, destruction
from rollsure.changes.canary import Canary
from rollsure.changes.destruction import Evidence, Replace
from rollsure.changes.object_plan import ObjectPlan
from rollsure.cluster.protocol import ApiError, Query
from rollsure.core import durations, objects, words
from rollsure.core.errors import RollsureError
from rollsure.core.objects import Object, Ref
from rollsure.diagnosis.target import Target
from rollsure.operations import concurrency, reading, refusals, timeouts
from rollsure.operations.gate import termination
from rollsure.operations.gate.gate import Gate
from rollsure.operations.release.lock import LEAVING_TAKES
from rollsure.operations.release.session import Session
from rollsure.operations.report import FailedError
from rollsure.operations.traffic.probe import Prober
from rollsure.readiness import directives
from rollsure.readiness.status import State


async def remove_leftovers(session: Session, namespaces: Iterable[str]) -> None:
    selector = f"{canary.LABEL}={canary.mark(session.release)}"
    queries = [Query("apps/v1", "Deployment", name, selector) for name in sorted(namespaces)]
    if left := await reading.list_all(session.context, queries):
        session.context.note(
            f"removing the canary of an earlier run: {words.listing(map(Ref.of, left))}"
        )
        await _remove(session, left)


async def _delete(session: Session, running: Sequence[Object]) -> list[Object]:
    ours = {
        Ref.of(o)
        for o in running
        if objects.labels(o).get(canary.LABEL) == canary.mark(session.release)
    }
    requests = [Replace(obj, Ref.of(obj)) for obj in running]
    allowed = destruction.review(requests, Evidence(members=ours)).deletable
    return await termination.delete(session.context, session.lock.write, allowed)


async def _remove(session: Session, running: Sequence[Object]) -> None:
    for obj in await _delete(session, running):
        session.context.wrote(Ref.of(obj), "deleted")
    try:
        await termination.await_gone(
            session.context, session.tracker, running, session.context.policy.delete_timeout
        )
    except FailedError as error:
        session.context.warn(f"the canary is deleted but not yet gone: {error.summary}")


class Canaries:
    def __init__(
        self, session: Session, gate: Gate, settings: Canary, prober: Prober | None
    ) -> None:
        self._session, self._gate, self._settings, self._prober = session, gate, settings, prober
        self._running: dict[Ref, tuple[Object, ObjectPlan]] = {}

    async def prove(self, steps: Sequence[ObjectPlan]) -> None:
        context, settings = self._session.context, self._settings
        for planned in filter(canary.obstacle, steps):
            context.warn(f"{planned.ref} has no canary: {canary.obstacle(planned)}")
        chosen = [planned for planned in steps if not canary.obstacle(planned)]
        if not chosen:
            return
        size, span = words.count(settings.pods, "pod"), durations.to_text(settings.seconds)
        context.phase(
            "canary", f"canary of {words.listing(s.ref for s in chosen)}: {size} for {span}"
        )
        try:
            await concurrency.each(chosen, self._start)
            await self._gate.wait(self._running.keys())
            if self._prober:
                self._prober.judge()
                await self._gate.wait(())
        except asyncio.CancelledError:
            with suppress(RollsureError, TimeoutError):
                request = _delete(self._session, self._stop_watching())
                await concurrency.within(context.cluster, LEAVING_TAKES, request)
            raise
        except RollsureError as error:
            failure = self._blame_stable(error) if isinstance(error, FailedError) else error
            with suppress(RollsureError):
                await _remove(self._session, self._stop_watching())
            raise failure from None
        await _remove(self._session, self._stop_watching())
        context.phase("apply", "the canary held; rolling out")

    async def _start(self, planned: ObjectPlan) -> None:
        session, context, now = (
            self._session,
            self._session.context,
            self._session.context.cluster.now(),
        )
        wanted = canary.deployment(planned, session.release, self._settings)
        await session.tracker.follow([wanted])
        try:
            made = await session.lock.write(lambda: context.cluster.apply(wanted))
        except ApiError as error:
            raise refusals.rejected(planned.manifest, error) from None
        ref = Ref.of(made)
        self._running[ref] = made, planned
        context.wrote(ref, "created")
        if self._prober:
            self._prober.spans.workloads.append(ref)
        said = replace(directives.read(planned.body), wait_for=(), fail_if=())
        deadline = timeouts.deadline(said, context.policy, is_new=False, written=now, began=now)
        self._gate.add(
            Target(
                applied=made,
                began=now,
                changed_at=now,
                before=planned.live,
                directives=said,
                deadline=deadline,
                soak=self._settings.seconds,
                file=planned.manifest.file,
                line=planned.manifest.line,
            )
        )

    def _stop_watching(self) -> list[Object]:
        for ref in self._running:
            self._gate.discard(ref)
            self._session.context.objects.pop(ref, None)
        return [made for made, _ in self._running.values()]

    def _blame_stable(self, failure: FailedError) -> FailedError:
        """The report speaks of the user's objects, not of ours."""
        if failure.ref not in self._running:
            return failure
        ref, context = self._running[failure.ref][1].ref, self._session.context
        cause = replace(
            failure.cause, object=str(ref), summary=f"in its canary, {failure.cause.summary}"
        )
        context.record(ref, State.FAILED, "its canary failed; its own pods were not touched")
        context.blame(ref, cause)
        return FailedError(cause, ref)
