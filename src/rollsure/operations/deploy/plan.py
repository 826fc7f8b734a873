"""All that a deploy learns and decides before its first write."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from rollsure.changes import history, hooks, irreversible, order, record
from rollsure.changes.kept import Kept
from rollsure.changes.object_plan import Action, ObjectPlan
from rollsure.changes.record import Body, Summary
from rollsure.changes.restore import Change
from rollsure.core import kinds, objects, words, workloads
from rollsure.core.objects import Object, Ref
from rollsure.diagnosis.services import Backends
from rollsure.diagnosis.target import GateSettings
from rollsure.operations import jobs, reading, resolve
from rollsure.operations.concurrency import both
from rollsure.operations.deploy import compare, endpoints, prune, reruns, resume
from rollsure.operations.deploy.apply import Schedule
from rollsure.operations.gate import termination
from rollsure.operations.options import DeployOptions
from rollsure.operations.release import barriers
from rollsure.operations.release.deletions import Deletions
from rollsure.operations.release.session import Session
from rollsure.operations.resolve import Resolved
from rollsure.readiness import directives
from rollsure.readiness.assess import is_awaited


@dataclass(frozen=True, slots=True)
class DeployPlan:
    schedule: Schedule
    summary: Summary
    manifests: Sequence[Object]
    """All that were given, the hooks that do not run included."""
    inherited: Sequence[Change]
    """The writes of an unfinished run that a failure of this one would roll back too."""
    pruning: Deletions
    spared: Sequence[Kept]

    @property
    def doomed(self) -> Sequence[Object]:
        return self.pruning.decision.deletable

    @property
    def writes(self) -> list[ObjectPlan]:
        return [planned for planned in self.schedule.steps if planned.action is not Action.NONE]

    def body(self) -> Body:
        started = self.summary.started
        own = [Change(planned.live, _as_recorded(planned), started) for planned in self.writes]
        templates = {
            record.object_key(planned.ref): record.template_digest(planned.expected)
            for planned in self.schedule.steps
            if planned.ref.group_kind in kinds.ROLLING
            and planned.expected
            and not planned.takes_fields
        }
        replicas = {
            record.object_key(planned.ref): workloads.replicas(planned.result)
            for planned in self.schedule.steps
            if planned.ref.group_kind in kinds.SERVING
        }
        return Body(self.manifests, [*self.inherited, *own], templates, replicas)


def _as_recorded(planned: ObjectPlan) -> Object:
    if planned.live is not None:
        return {key: value for key, value in planned.result.items() if key != "status"}
    metadata = {"name": planned.ref.name, "namespace": planned.ref.namespace}
    return {"apiVersion": planned.ref.api_version, "kind": planned.ref.kind, "metadata": metadata}


async def plan_deploy(
    session: Session,
    given: Resolved,
    options: DeployOptions,
    *,
    only: Collection[Ref] | None = None,
) -> DeployPlan:
    """`only`, for a rollback: what may be pruned. Outside dependencies are then not awaited."""
    context, past = session.context, session.records.past
    live = await _read_settled(session, given)
    is_install = history.is_install(past, live.values())
    due = [m for m in given.manifests if hooks.timing(m.object, is_install=is_install) != "never"]
    resolved = replace(given, manifests=due)
    named = {Ref.of(item.object) for item in given.manifests}
    waves = order.waves([item.object for item in due], is_install=is_install)
    outside = {} if only is not None else await _outside(session, resolved, named)

    scopes = prune.scopes_of(named).union(*(item.scopes for item in past))
    dropped = []
    if options.prune:
        searched = scopes if only is None else prune.holding(only, scopes)
        found = await prune.find(context, session.release, searched, named, has_record=bool(past))
        if found.unlisted:
            context.warn(f"{found.unlisted}: none of those is pruned")
        dropped = [obj for obj in found.dropped if only is None or Ref.of(obj) in only]
    deletions = await prune.review(context, session.records, dropped, [item.object for item in due])
    doomed = deletions.decision.deletable

    watched = [
        item.object
        for item in due
        if resolved.is_served(item.object) and is_awaited(item.object, directives.read(item.object))
    ]
    leaving = set(map(Ref.of, doomed))
    steps, _ = await both(
        compare.plan_objects(context, session.records, resolved, live, options, leaving=leaving),
        session.tracker.follow([*watched, *outside.values(), *filter(_is_serving, doomed)]),
    )
    await prune.rehearse(context, doomed)
    inherited = await resume.inherit(session, steps)
    manifests = [item.object for item in given.manifests]
    digest = record.digest(manifests)
    earlier = reruns.earlier_runs(session.records, steps, digest)
    steps = irreversible.postpone([_rerun_if_stuck(session, planned) for planned in steps])
    steps = await reruns.complete(context, steps, earlier, options, is_install=is_install)

    backends = Backends(
        (planned.result for planned in steps),
        leaving=leaving,
        redirected=endpoints.redirected(steps),
    )
    at_risk = await endpoints.at_risk(context, steps, doomed, backends)
    for before in _before_failures(session):
        # A Service that an earlier try emptied must fail this one too.
        at_risk |= await endpoints.at_risk(context, resume.rewound(steps, before), doomed, backends)
    await session.tracker.follow(at_risk.values())
    policy, origin = context.policy, options.origin
    terms = GateSettings(policy.soak, policy.patience, policy.strict, policy.kinds, backends)
    summary = Summary(
        number=session.records.next_number,
        started=context.cluster.now(),
        digest=digest,
        actor=origin.actor,
        commit=origin.commit,
        change_cause=origin.change_cause,
        is_install=is_install,
        scopes=tuple(sorted(scopes)),
        shared=tuple(record.object_key(planned.ref) for planned in steps if planned.is_shared),
        barriers=await barriers.carried_over(session),
        digest_key=earlier.digest_key,
    )
    schedule = Schedule(resolved, steps, waves, terms, outside, at_risk)
    left = [Kept(planned.ref, planned.refusal.reason) for planned in steps if planned.refusal]
    spared = [*left, *deletions.decision.kept]
    return DeployPlan(schedule, summary, manifests, inherited, deletions, spared)


def _before_failures(session: Session) -> list[dict[Ref, Object | None]]:
    """The objects as they were before each failed or interrupted run that was not rolled back."""
    left = (item for item in history.since_last_good(session.records.past) if not item.was_undone)
    return history.states_before_each([body for _, body in session.records.readable(left)])


def _is_serving(obj: Object) -> bool:
    return objects.group_kind(obj) in kinds.SERVING


async def _read_settled(session: Session, resolved: Resolved) -> dict[Ref, Object]:
    """An apply to an object that is on its way out would go with it."""
    context = session.context
    live = await reading.read(context, resolved.served_refs)
    if going := [obj for obj in live.values() if objects.is_terminating(obj)]:
        context.note(f"waiting for {words.listing(map(Ref.of, going))} to finish being deleted")
        timeout = min(
            context.policy.delete_timeout, context.policy.timeout or context.policy.delete_timeout
        )
        await termination.await_gone(context, session.tracker, going, timeout)
        live = await reading.read(context, resolved.served_refs)
    return live


async def _outside(
    session: Session, resolved: Resolved, named: Collection[Ref]
) -> dict[Ref, Object]:
    found: dict[Ref, Object] = {}
    for manifest in resolved.manifests:
        dependent = Ref.of(manifest.object)
        for need in order.dependencies(manifest.object):
            if order.resolve(need, dependent, named) in named or need in found:
                continue
            obj = await _get_any_version(session, need)
            if obj is None:
                raise resolve.at(
                    manifest,
                    f"{dependent} depends on {need}, which is neither in the manifests nor in "
                    + (f"namespace {need.namespace}" if need.namespace else "the cluster"),
                    "Correct the annotation, or add that object.",
                    *("metadata", "annotations", order.DEPENDS_ON),
                )
            found[need] = obj
    return found


async def _get_any_version(session: Session, ref: Ref) -> Object | None:
    for resource in await session.context.cluster.resources():
        candidate = Ref.to(resource.api_version, resource.kind, ref.namespace, ref.name)
        if candidate == ref and resource.namespaced == bool(ref.namespace):
            return await session.context.cluster.get(candidate)
    return None


def _rerun_if_stuck(session: Session, planned: ObjectPlan) -> ObjectPlan:
    job = session.tracker.snapshot.get(planned.ref) if planned.ref.group_kind == kinds.JOB else None
    if job and jobs.is_stuck(job, session.tracker.snapshot, session.context.cluster.now()):
        return planned.with_action(Action.REPLACE)
    return planned
