"""Whether a deploy takes over the way back of the unfinished one before it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from rollsure.changes import unfinished
from rollsure.changes.record import DamagedRecordError
from rollsure.changes.restore import Change
from rollsure.changes.steps import Action, Step
from rollsure.changes.unfinished import Leftovers
from rollsure.core.objects import Object, Ref
from rollsure.diagnosis import services
from rollsure.diagnosis.judge import judge
from rollsure.diagnosis.services import Backends
from rollsure.diagnosis.target import History, Outcome, Target, Terms
from rollsure.operations import endpoints, reading
from rollsure.operations.held import Held
from rollsure.readiness import directives
from rollsure.readiness.assess import is_awaited
from rollsure.readiness.status import State


async def inherit(held: Held, steps: Sequence[Step]) -> Leftovers:
    """That run's writes, while the cluster still shows them and they are not healthy."""
    run, past = held.run, held.records.past
    if not past or not past[-1].is_unfinished:
        return Leftovers()
    try:
        recorded = held.records.body(past[-1]).changes
    except DamagedRecordError as error:
        run.warn(f"{error.summary}: a rollback would return to what is live now")
        return Leftovers()
    left = unfinished.find(recorded, await read_served(held, recorded), held.release)
    if not left.changes or (not left.is_partial and await _is_well(held, left.changes, steps)):
        return Leftovers()
    run.note(
        f"deploy {past[-1].number} did not finish; this one picks it up and keeps its way back"
    )
    return left


def rewound(steps: Sequence[Step], inherited: Sequence[Change]) -> list[Step]:
    """The steps as they would be, had the unfinished run written nothing."""
    before = {change.ref: change.before for change in inherited if not change.is_creation}
    return [
        replace(step, live=before[step.ref], action=Action.UPDATE) if step.ref in before else step
        for step in steps
    ]


async def read_served(held: Held, changes: Sequence[Change]) -> Mapping[Ref, Object]:
    """The live objects. A recorded kind may never have been installed, or be gone by now."""
    refs = {change.ref for change in changes}
    served = {
        (resource.api_version, resource.kind)
        for version in sorted({ref.api_version for ref in refs})
        for resource in await held.run.cluster.resources(version)
    }
    return await reading.read(
        held.run, sorted(r for r in refs if (r.api_version, r.kind) in served)
    )


async def _is_well(held: Held, changes: Sequence[Change], steps: Sequence[Step]) -> bool:
    after = Backends(step.result for step in steps)
    at_risk = await endpoints.at_risk(held.run, rewound(steps, changes), [], after)
    others = [obj for ref, obj in at_risk.items() if all(step.ref != ref for step in steps)]
    subjects = [*(change.after for change in changes), *others]
    awaited = [obj for obj in subjects if is_awaited(obj, directives.read_leniently(obj))]
    tracker, policy = held.tracker, held.run.policy
    terms = Terms(policy.soak, rules=policy.kinds)
    await tracker.follow(awaited)
    await tracker.look_up(
        (query for obj in awaited for query in services.needs(obj, terms.backends)), max_age=0
    )
    now = held.run.cluster.now()
    targets = [
        Target(obj, now, directives=directives.read_leniently(obj), was_served=True)
        for obj in awaited
    ]
    judged = [judge(target, History(now), tracker.snapshot, terms, now) for target in targets]
    return all(j.outcome is Outcome.PASSED or j.status.state is State.UNKNOWN for j in judged)
