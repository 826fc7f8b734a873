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
from rollsure.core import durations, objects, words
from rollsure.core.errors import RollsureError
from rollsure.core.objects import Object, Ref
from rollsure.diagnosis.target import Role, Target
from rollsure.operations import concurrency, reading, refusals, timeouts, writes
from rollsure.operations.gate import termination
from rollsure.operations.gate.gate import Gate
from rollsure.operations.release.lock import CLEANUP_TIMEOUT
from rollsure.operations.release.session import Session
from rollsure.operations.results import FailedError, ObjectReport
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
    context, chosen = session.context, []
    for planned in plans:
        if obstacle := canary.obstacle(planned):
            context.warn(f"{planned.ref} has no canary: {obstacle}")
        else:
            chosen.append(planned)
    if not chosen:
        return
    running: dict[Ref, Object] = {}
    stable: dict[Ref | None, Ref] = {}

    async def start(planned: ObjectPlan) -> None:
        target = await _create(session, planned, settings)
        running[target.ref], stable[target.ref] = target.applied, planned.ref
        if prober:
            prober.add_workload(target.ref)
        gate.add(target)

    size, duration = words.count(settings.pods, "pod"), durations.to_text(settings.seconds)
    names = words.listing(planned.ref for planned in chosen)
    context.phase("canary", f"canary of {names}: {size} for {duration}")
    try:
        await concurrency.each(chosen, start)
        await gate.wait(running.keys())
        if prober:
            prober.judge()
            await gate.wait(())
    except asyncio.CancelledError:
        deleting = _delete(session, list(running.values()))
        await concurrency.try_within(context.cluster, CLEANUP_TIMEOUT, deleting)
        raise
    except RollsureError as error:
        if isinstance(error, FailedError) and error.ref in stable:
            error = _blaming(stable[error.ref], error)
            on_failure(error.objects)
        with suppress(RollsureError):
            await _remove(session, list(running.values()))
        raise error from None
    finally:
        for ref in running:
            gate.discard(ref)
    await _remove(session, list(running.values()))
    context.phase("apply", "the canary held; rolling out")


async def remove_leftovers(session: Session, namespaces: Iterable[str]) -> None:
    """Removes the canaries that a killed run has left."""
    selector = f"{canary.LABEL}={canary.mark(session.release)}"
    queries = [Query("apps/v1", "Deployment", name, selector) for name in sorted(namespaces)]
    if left := await reading.list_all(session.context, queries):
        names = words.listing(map(Ref.of, left))
        session.context.note(f"removing the canary of an earlier run: {names}")
        await _remove(session, left)


async def _create(session: Session, planned: ObjectPlan, settings: CanarySettings) -> Target:
    context, now = session.context, session.context.cluster.now()
    wanted = canary.deployment(planned, session.release, settings)
    await session.tracker.follow([wanted])
    try:
        created = await session.lock.write(lambda: context.cluster.apply(wanted))
    except ApiError as error:
        raise refusals.rejected(planned.manifest, error) from None
    context.wrote(Ref.of(created), "created")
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
