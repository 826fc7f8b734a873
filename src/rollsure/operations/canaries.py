"""Runs canaries before a rollout, and always removes them."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from rollsure.changes import canary, destruction
from rollsure.changes.canary import Canary
from rollsure.changes.destruction import Evidence, Replace
from rollsure.changes.steps import Step
from rollsure.cluster.errors import ApiError
from rollsure.cluster.protocol import Query
from rollsure.core import durations, objects, words
from rollsure.core.errors import RollsureError
from rollsure.core.objects import Object, Ref
from rollsure.diagnosis.target import Target
from rollsure.operations import clocks, concurrency, reading, refusals, removal
from rollsure.operations.gate import Gate
from rollsure.operations.held import Held
from rollsure.operations.lock import LEAVING_TAKES
from rollsure.operations.probe.prober import Prober
from rollsure.operations.report import FailedError
from rollsure.readiness import directives
from rollsure.readiness.status import State


async def remove_leftovers(held: Held, namespaces: Iterable[str]) -> None:
    selector = f"{canary.LABEL}={canary.mark(held.release)}"
    queries = [Query("apps/v1", "Deployment", name, selector) for name in sorted(namespaces)]
    if left := await reading.list_all(held.run, queries):
        held.run.note(f"removing the canary of an earlier run: {words.listing(map(Ref.of, left))}")
        await _remove(held, left)


async def _delete(held: Held, running: Sequence[Object]) -> list[Object]:
    ours = {
        Ref.of(o)
        for o in running
        if objects.labels(o).get(canary.LABEL) == canary.mark(held.release)
    }
    requests = [Replace(obj, Ref.of(obj)) for obj in running]
    allowed = destruction.review(requests, Evidence(members=ours)).deletable
    return await removal.delete(held.run, held.lock.write, allowed)


async def _remove(held: Held, running: Sequence[Object]) -> None:
    for obj in await _delete(held, running):
        held.run.wrote(Ref.of(obj), "deleted")
    try:
        await removal.await_gone(held.run, held.tracker, running, held.run.policy.delete_timeout)
    except FailedError as error:
        held.run.warn(f"the canary is deleted but not yet gone: {error.summary}")


class Canaries:
    def __init__(self, held: Held, gate: Gate, settings: Canary, prober: Prober | None) -> None:
        self._held, self._gate, self._settings, self._prober = held, gate, settings, prober
        self._running: dict[Ref, tuple[Object, Step]] = {}

    async def prove(self, steps: Sequence[Step]) -> None:
        run, settings = self._held.run, self._settings
        for step in filter(canary.obstacle, steps):
            run.warn(f"{step.ref} has no canary: {canary.obstacle(step)}")
        chosen = [step for step in steps if not canary.obstacle(step)]
        if not chosen:
            return
        size, span = words.count(settings.pods, "pod"), durations.to_text(settings.seconds)
        run.phase("canary", f"canary of {words.listing(s.ref for s in chosen)}: {size} for {span}")
        try:
            await concurrency.each(chosen, self._start)
            await self._gate.wait(self._running.keys())
            if self._prober:
                self._prober.judge()
                await self._gate.wait(())
        except asyncio.CancelledError:
            with suppress(RollsureError, TimeoutError):
                request = _delete(self._held, self._stop_watching())
                await concurrency.within(run.cluster, LEAVING_TAKES, request)
            raise
        except RollsureError as error:
            failure = self._blame_stable(error) if isinstance(error, FailedError) else error
            with suppress(RollsureError):
                await _remove(self._held, self._stop_watching())
            raise failure from None
        await _remove(self._held, self._stop_watching())
        run.phase("apply", "the canary held; rolling out")

    async def _start(self, step: Step) -> None:
        held, run, now = self._held, self._held.run, self._held.run.cluster.now()
        wanted = canary.deployment(step, held.release, self._settings)
        await held.tracker.follow([wanted])
        try:
            made = await held.lock.write(lambda: run.cluster.apply(wanted))
        except ApiError as error:
            raise refusals.rejected(step.manifest, error) from None
        ref = Ref.of(made)
        self._running[ref] = made, step
        run.wrote(ref, "created")
        if self._prober:
            self._prober.spans.workloads.append(ref)
        said = replace(directives.read(step.body), wait_for=(), fail_if=())
        deadline = clocks.deadline(said, run.policy, is_new=False, written=now, began=now)
        self._gate.add(
            Target(
                applied=made,
                began=now,
                changed_at=now,
                before=step.live,
                directives=said,
                deadline=deadline,
                soak=self._settings.seconds,
                file=step.manifest.file,
                line=step.manifest.line,
            )
        )

    def _stop_watching(self) -> list[Object]:
        for ref in self._running:
            self._gate.discard(ref)
            self._held.run.objects.pop(ref, None)
        return [made for made, _ in self._running.values()]

    def _blame_stable(self, failure: FailedError) -> FailedError:
        """The report speaks of the user's objects, not of ours."""
        if failure.ref not in self._running:
            return failure
        ref, run = self._running[failure.ref][1].ref, self._held.run
        cause = replace(
            failure.cause, object=str(ref), summary=f"in its canary, {failure.cause.summary}"
        )
        run.record(ref, State.FAILED, "its canary failed; its own pods were not touched")
        run.blame(ref, cause)
        return FailedError(cause, ref)
