"""Runs the canaries before a rollout, and always removes them afterwards."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from rollsure.changes import canary, destruction
from rollsure.changes.canary import CanarySettings
from rollsure.changes.destruction import Evidence, Replace
from rollsure.changes.object_plan import ObjectPlan
from rollsure.cluster.protocol import ApiError, Query
from rollsure.core import durations, kinds, objects, words
from rollsure.core.causes import Cause
from rollsure.core.errors import RollsureError
from rollsure.core.objects import Object, Ref
from rollsure.diagnosis.target import Role, Target
from rollsure.operations import concurrency, reading, refusals, timeouts, writes
from rollsure.operations.gate import termination
from rollsure.operations.gate.gate import Gate
from rollsure.operations.release.lock import CLEANUP_TIMEOUT
from rollsure.operations.release.session import Session
from rollsure.operations.results import FailedError, ObjectReport
from rollsure.operations.traffic import room
from rollsure.operations.traffic.probe import Prober
from rollsure.readiness import directives


async def run(
    session: Session,
    gate: Gate,
    prober: Prober | None,
    plans: Sequence[ObjectPlan],
    settings: CanarySettings,
    on_failure: Callable[[Sequence[ObjectReport]], None],
) -> None:
    """Returns if every canary stays ready and the probe holds. Otherwise it raises the failure.

    `on_failure` gets the failed object first, since an interrupt may come during the removal.
    """
    context, canaries = session.context, _Canaries(session, gate, prober, settings, on_failure)
    chosen = [planned for planned in plans if await canaries.can_run(planned)]
    if not chosen:
        return
    # Each of these may fit once the other canaries have gone.
    for planned in await canaries.run(chosen):
        await canaries.run([planned])
    context.phase("apply", "the canary held; rolling out" if canaries.has_held else "rolling out")


class _Canaries:
    def __init__(
        self,
        session: Session,
        gate: Gate,
        prober: Prober | None,
        settings: CanarySettings,
        on_failure: Callable[[Sequence[ObjectReport]], None],
    ) -> None:
        self._session, self._context, self._gate = session, session.context, gate
        self._prober, self._settings, self._on_failure = prober, settings, on_failure
        self._running: dict[Ref, Target] = {}
        """Each canary, by the Deployment that it stands for."""
        self.has_held = False

    async def can_run(self, planned: ObjectPlan) -> bool:
        if planned.ref.group_kind != kinds.DEPLOYMENT:
            self._context.warn(f"{planned.ref} has no canary: only a Deployment can have one")
        elif canary.is_recreated(planned):
            reason = "its Recreate strategy says that two versions must not run at once"
            self._go_without(planned, f"has no canary: {reason}")
        elif claim := await room.claim_in_the_way(self._session, planned):
            reason = f"only one node can mount {claim}, and its old pod holds that"
            self._go_without(planned, f"has no canary: {reason}")
        else:
            return True
        return False

    def _go_without(self, planned: ObjectPlan, shortfall: str) -> None:
        """The user asked for a proof that cannot be had. That fails only under --strict."""
        ref, manifest = planned.ref, planned.manifest
        if not self._context.policy.strict:
            self._context.warn(f"{ref} {shortfall}")
            return
        cause = Cause(
            "NoCanary",
            str(ref),
            f"--strict is on, and it {shortfall}",
            fix="Make room for the canary beside the old pods, or leave out --canary or --strict.",
            file=manifest.file,
            line=manifest.line,
        )
        failure = FailedError.of_object(cause, ref, "no canary ran; its own pods were not touched")
        self._on_failure(failure.objects)
        raise failure

    async def run(self, plans: Sequence[ObjectPlan]) -> list[ObjectPlan]:
        """Runs these side by side. Returns those for which the others may have left no room."""
        context, gate, settings = self._context, self._gate, self._settings
        size, duration = words.count(settings.pods, "pod"), durations.to_text(settings.seconds)
        names = words.listing(planned.ref for planned in plans)
        context.phase("canary", f"canary of {names}: {size} for {duration}")
        try:
            postponed = await self._place(plans)
            await self._judge()
        except asyncio.CancelledError:
            deleting = _delete(self._session, self._objects())
            await concurrency.try_within(context.cluster, CLEANUP_TIMEOUT, deleting)
            raise
        except RollsureError as error:
            stable = {target.ref: ref for ref, target in self._running.items()}
            if isinstance(error, FailedError) and error.ref and error.ref in stable:
                error = _blaming(stable[error.ref], error)
                self._on_failure(error.objects)
            with suppress(RollsureError):
                await _remove(self._session, self._objects())
            raise error from None
        finally:
            for target in self._running.values():
                gate.discard(target.ref)
        await _remove(self._session, self._objects())
        self._running.clear()
        return postponed

    def _objects(self) -> list[Object]:
        return [target.applied for target in self._running.values()]

    async def _place(self, plans: Sequence[ObjectPlan]) -> list[ObjectPlan]:
        """Starts the canaries, and withdraws the pods for which there is no room."""
        session, running = self._session, self._running

        async def start(planned: ObjectPlan) -> None:
            try:
                running[planned.ref] = await _apply(session, planned, self._settings, "created")
            except FailedError as error:
                if not any("exceeded quota" in line for line in (error.summary, *error.evidence)):
                    raise
                self._go_without(planned, "has no canary: a quota allows no further Deployment")
                return
            if self._prober:
                self._prober.add_workload(running[planned.ref].ref)

        await concurrency.each(plans, start)
        shortages = await room.await_shortages(session, running)
        is_any_placed = any(r not in shortages or shortages[r].placed for r in running)
        postponed = []
        for planned in (planned for planned in plans if planned.ref in shortages):
            shortage, wanted = shortages[planned.ref], self._settings.pods
            if shortage.placed:
                size = f"{shortage.placed} of the {wanted} canary pods"
                self._go_without(planned, f"has room for only {size}: {shortage}")
                fewer = replace(self._settings, pods=shortage.placed)
                running[planned.ref] = await _apply(session, planned, fewer, "configured")
                continue
            if is_any_placed:
                postponed.append(planned)
            elif await room.would_rollout_fit(session, planned, shortage):
                reason = f"there is no room for one beside its old pods: {shortage}"
                self._go_without(planned, f"has no canary: {reason}")
            else:
                # The rollout would meet the same fault, so the gate judges it.
                continue
            await _remove(session, [running[planned.ref].applied])
            del running[planned.ref]
        return postponed

    async def _judge(self) -> None:
        if not self._running:
            return
        for target in self._running.values():
            self._gate.add(target)
        await self._gate.wait({target.ref for target in self._running.values()})
        if self._prober:
            await self._prober.judge()
            await self._gate.wait(())
        self.has_held = True


async def remove_leftovers(session: Session, namespaces: Iterable[str]) -> None:
    """Removes the canaries that a killed run has left."""
    selector = f"{canary.LABEL}={canary.mark(session.release)}"
    queries = [Query("apps/v1", "Deployment", name, selector) for name in sorted(namespaces)]
    if left := await reading.list_all(session.context, queries):
        names = words.listing(map(Ref.of, left))
        session.context.note(f"removing the canary of an earlier run: {names}")
        await _remove(session, left)


async def _apply(
    session: Session, planned: ObjectPlan, settings: CanarySettings, action: str
) -> Target:
    context, now = session.context, session.context.cluster.now()
    wanted = canary.deployment(planned, session.release, settings)
    await session.tracker.follow([wanted])
    try:
        created = await session.lock.write(lambda: context.cluster.apply(wanted))
    except ApiError as error:
        raise refusals.rejected(planned.manifest, error) from None
    context.wrote(Ref.of(created), action)
    annotated = replace(directives.read(planned.body), wait_for=(), fail_if=())
    return Target(
        applied=created,
        role=Role.CANARY,
        began=now,
        changed_at=now,
        before=planned.live,
        directives=annotated,
        deadline=timeouts.deadline(annotated, context.policy, is_new=False, written=now, began=now),
        soak=settings.seconds,
        file=planned.manifest.file,
        line=planned.manifest.line,
    )


def _blaming(stable: Ref, failure: FailedError) -> FailedError:
    """The report names the user's Deployment, and not the canary that rollsure made of it."""
    summary = f"in its canary, {failure.cause.summary}"
    cause = replace(failure.cause, object=str(stable), summary=summary)
    return FailedError.of_object(cause, stable, "its canary failed; its own pods were not touched")


async def _delete(session: Session, running: Sequence[Object]) -> list[Object]:
    mark = canary.mark(session.release)
    ours = {Ref.of(obj) for obj in running if objects.labels(obj).get(canary.LABEL) == mark}
    requests = [Replace(obj, Ref.of(obj)) for obj in running]
    allowed = destruction.review(requests, Evidence(members=ours)).deletable
    return await writes.delete(session.context, session.lock.write, allowed)


async def _remove(session: Session, running: Sequence[Object]) -> None:
    context = session.context
    for obj in await _delete(session, running):
        context.wrote(Ref.of(obj), "deleted")
    try:
        timeout = context.policy.delete_timeout
        await termination.await_gone(context, session.tracker, running, timeout)
    except FailedError as error:
        context.warn(f"the canary is deleted but not yet gone: {error.summary}")
