"""All that a deploy learns and decides before its first write."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from rollsure.changes import history, hooks, irreversible, order, record
from rollsure.changes.kept import Kept
from rollsure.changes.record import Body, Summary
from rollsure.changes.restore import Change
from rollsure.changes.steps import Action, Step
from rollsure.core import kinds, objects, words, workloads
from rollsure.core.objects import Object, Ref
from rollsure.diagnosis.services import Backends
from rollsure.diagnosis.target import Terms
from rollsure.operations import (
    endpoints,
    jobs,
    preview,
    pruning,
    reading,
    removal,
    resolve,
)
from rollsure.operations.concurrency import both
from rollsure.operations.deploy import reruns, resume
from rollsure.operations.held import Held
from rollsure.operations.options import DeployOptions
from rollsure.operations.release import barriers
from rollsure.operations.release.deletions import Deletions
from rollsure.operations.resolve import Resolved
from rollsure.operations.rollout import Schedule
from rollsure.readiness import directives
from rollsure.readiness.assess import is_awaited


@dataclass(frozen=True, slots=True)
class Groundwork:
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
    def writes(self) -> list[Step]:
        return [step for step in self.schedule.steps if step.action is not Action.NONE]

    def body(self) -> Body:
        started = self.summary.started
        own = [Change(step.live, _as_recorded(step), started) for step in self.writes]
        templates = {
            record.object_key(step.ref): record.template_digest(step.expected)
            for step in self.schedule.steps
            if step.ref.group_kind in kinds.ROLLING and step.expected and not step.takes_fields
        }
        replicas = {
            record.object_key(step.ref): workloads.replicas(step.result)
            for step in self.schedule.steps
            if step.ref.group_kind in kinds.SERVING
        }
        return Body(self.manifests, [*self.inherited, *own], templates, replicas)


def _as_recorded(step: Step) -> Object:
    if step.live is not None:
        return {key: value for key, value in step.result.items() if key != "status"}
    metadata = {"name": step.ref.name, "namespace": step.ref.namespace}
    return {"apiVersion": step.ref.api_version, "kind": step.ref.kind, "metadata": metadata}


async def lay(
    held: Held, given: Resolved, options: DeployOptions, *, only: Collection[Ref] | None = None
) -> Groundwork:
    """`only`, for a rollback: what may be pruned. Outside dependencies are then not awaited."""
    run, past = held.run, held.records.past
    live = await _read_settled(held, given)
    is_install = history.is_install(past, live.values())
    due = [m for m in given.manifests if hooks.timing(m.object, is_install=is_install) != "never"]
    resolved = replace(given, manifests=due)
    named = {Ref.of(item.object) for item in given.manifests}
    waves = order.waves([item.object for item in due], is_install=is_install)
    outside = {} if only is not None else await _outside(held, resolved, named)

    scopes = pruning.scopes_of(named).union(*(item.scopes for item in past))
    dropped = []
    if options.prune:
        searched = scopes if only is None else pruning.holding(only, scopes)
        found = await pruning.find(run, held.release, searched, named, has_record=bool(past))
        if found.unlisted:
            run.warn(f"{found.unlisted}: none of those is pruned")
        dropped = [obj for obj in found.dropped if only is None or Ref.of(obj) in only]
    deletions = await pruning.review(run, held.records, dropped, [item.object for item in due])
    doomed = deletions.decision.deletable

    watched = [
        item.object
        for item in due
        if resolved.is_served(item.object) and is_awaited(item.object, directives.read(item.object))
    ]
    leaving = set(map(Ref.of, doomed))
    steps, _ = await both(
        preview.preview(run, held.records, resolved, live, options, leaving=leaving),
        held.tracker.follow([*watched, *outside.values(), *filter(_is_serving, doomed)]),
    )
    await pruning.rehearse(run, doomed)
    inherited = await resume.inherit(held, steps)
    manifests = [item.object for item in given.manifests]
    digest = record.digest(manifests)
    earlier = reruns.earlier_runs(held.records, steps, digest)
    steps = irreversible.postpone([_rerun_if_stuck(held, step) for step in steps])
    steps = await reruns.complete(run, steps, earlier, options, is_install=is_install)

    backends = Backends(
        (step.result for step in steps), leaving=leaving, redirected=endpoints.redirected(steps)
    )
    at_risk = await endpoints.at_risk(run, steps, doomed, backends)
    for before in _before_failures(held):
        # A Service that an earlier try emptied must fail this one too.
        at_risk |= await endpoints.at_risk(run, resume.rewound(steps, before), doomed, backends)
    await held.tracker.follow(at_risk.values())
    policy, origin = run.policy, options.origin
    terms = Terms(policy.soak, policy.patience, policy.strict, policy.kinds, backends)
    summary = Summary(
        number=held.records.next_number,
        started=run.cluster.now(),
        digest=digest,
        actor=origin.actor,
        commit=origin.commit,
        change_cause=origin.change_cause,
        is_install=is_install,
        scopes=tuple(sorted(scopes)),
        shared=tuple(record.object_key(step.ref) for step in steps if step.is_shared),
        barriers=await barriers.carried_over(held),
        digest_key=earlier.digest_key,
    )
    schedule = Schedule(resolved, steps, waves, terms, outside, at_risk)
    left = [Kept(step.ref, step.refusal.reason) for step in steps if step.refusal]
    spared = [*left, *deletions.decision.kept]
    return Groundwork(schedule, summary, manifests, inherited, deletions, spared)


def _before_failures(held: Held) -> list[dict[Ref, Object | None]]:
    """The objects as they were before each failed or interrupted run that was not rolled back."""
    left = (item for item in history.since_last_good(held.records.past) if not item.was_undone)
    return history.states_before_each([body for _, body in held.records.readable(left)])


def _is_serving(obj: Object) -> bool:
    return objects.group_kind(obj) in kinds.SERVING


async def _read_settled(held: Held, resolved: Resolved) -> dict[Ref, Object]:
    """An apply to an object that is on its way out would go with it."""
    run = held.run
    live = await reading.read(run, resolved.served_refs)
    if going := [obj for obj in live.values() if objects.is_terminating(obj)]:
        run.note(f"waiting for {words.listing(map(Ref.of, going))} to finish being deleted")
        timeout = min(run.policy.delete_timeout, run.policy.timeout or run.policy.delete_timeout)
        await removal.await_gone(run, held.tracker, going, timeout)
        live = await reading.read(run, resolved.served_refs)
    return live


async def _outside(held: Held, resolved: Resolved, named: Collection[Ref]) -> dict[Ref, Object]:
    found: dict[Ref, Object] = {}
    for manifest in resolved.manifests:
        dependent = Ref.of(manifest.object)
        for need in order.dependencies(manifest.object):
            if order.resolve(need, dependent, named) in named or need in found:
                continue
            obj = await _get_any_version(held, need)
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


async def _get_any_version(held: Held, ref: Ref) -> Object | None:
    for resource in await held.run.cluster.resources():
        candidate = Ref.to(resource.api_version, resource.kind, ref.namespace, ref.name)
        if candidate == ref and resource.namespaced == bool(ref.namespace):
            return await held.run.cluster.get(candidate)
    return None


def _rerun_if_stuck(held: Held, step: Step) -> Step:
    job = held.tracker.snapshot.get(step.ref) if step.ref.group_kind == kinds.JOB else None
    if job and jobs.is_stuck(job, held.tracker.snapshot, held.run.cluster.now()):
        return step.with_action(Action.REPLACE)
    return step
