"""With no earlier good deploy, a rollback goes to what was live before the first one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from rollsure.changes import content, history, record, restore, unfinished
from rollsure.changes.destruction import Delete, Evidence, Purpose
from rollsure.changes.record import Body, Summary
from rollsure.changes.restore import Change, Restoration
from rollsure.core import kinds
from rollsure.core.errors import InputError
from rollsure.core.objects import Object, Ref, dig
from rollsure.operations import reading
from rollsure.operations.deploy import resume
from rollsure.operations.held import Held
from rollsure.operations.release import deletions
from rollsure.operations.release.deletions import Deletions
from rollsure.operations.rollback.revert import FailedRelease, Restorer
from rollsure.operations.run import Run


async def roll_back(held: Held, actor: str) -> None:
    run, past = held.run, held.records.past
    bodies = [held.records.body(item) for item in past] if past[0].number == 1 else []
    recorded = [change for body in bodies for change in body.changes]
    live = await resume.read_served(held, recorded)
    left = unfinished.find(recorded, live, held.release)
    plan = restore.plan([_resuming(change) for change in left.changes])
    # Without a workload to return to, this would only delete the application.
    broken = history.found_broken(plan, live)
    if left.superseded or broken or not history.found_a_workload(plan):
        raise InputError(
            f"the release {held.release.name} has no earlier good state on record",
            evidence=[f"{ref} was failing before the first deploy" for ref in broken],
            fix="Deploy the version that you want from its files, or use `rollsure delete`.",
        )
    run.note("going back to what was live before the first deploy")
    run.kept = list(plan.kept)
    pruned = history.found_and_deleted(bodies, live)
    if run.is_dry:
        run.recreated = list(map(Ref.of, pruned))
        await _foresee(held, plan)
        return
    summary = Summary(
        number=held.records.next_number,
        started=run.cluster.now(),
        digest=record.digest([]),
        action="rollback",
        actor=actor,
        change_cause="rollback to before the first deploy",
        restores=0,
        scopes=past[-1].scopes,
        barriers=(),
    )
    await held.records.begin(held.lock, summary, Body([], [], {}))
    run.rollback = "failed"
    for obj in pruned:
        await held.lock.write(partial(run.cluster.apply, obj))
        run.recreated.append(Ref.of(obj))
        run.wrote(Ref.of(obj), "created")
    created = [change.after for change in left.changes if change.is_creation]
    await deletions.store_reasons(run, held.lock.write, created, plan.refusals)
    release = FailedRelease(held.records, await _live_workloads(run, bodies))
    await Restorer(run, held.tracker, held.lock.write, release).restore(plan, has_served=True)
    run.rollback = "done"


async def _foresee(held: Held, plan: Restoration) -> None:
    run, reverted = held.run, [*plan.configuration, *plan.rest]
    requests = [Delete(c.after, Purpose.UNDO) for c in (*plan.created, *plan.created_configuration)]
    known = Evidence(members={change.ref for change in reverted}, leaving=plan.leaving)
    will_be = [change.before for change in reverted if change.before]
    found = await Deletions.review(run, held.records, requests, known, will_be=will_be)
    run.restored = [change.ref for change in reverted]
    run.removed = list(map(Ref.of, found.decision.deletable))
    run.kept += found.decision.kept


def _resuming(change: Change) -> Change:
    if change.before is None or not dig(change.after, "spec", "paused"):
        return change
    return replace(change, before=content.with_value(change.before, ("spec", "paused"), None))


async def _live_workloads(run: Run, bodies: Sequence[Body]) -> list[Object]:
    refs = {Ref.of(obj) for body in bodies for obj in body.manifests}
    live = await reading.read(run, sorted(ref for ref in refs if ref.group_kind in kinds.SERVING))
    return list(live.values())
