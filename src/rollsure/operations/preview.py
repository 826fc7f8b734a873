"""From manifests and live objects to steps, with every refusal met before the first write."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from rollsure.changes import (
    clashes,
    content,
    fields,
    hooks,
    kept,
    ownership,
    removals,
    restarts,
    steps,
)
from rollsure.changes.ownership import Claim, Release
from rollsure.changes.record import DamagedRecordError
from rollsure.changes.restore import Change
from rollsure.changes.steps import Action, Step
from rollsure.cluster.protocol import Query
from rollsure.core import kinds, objects, words, workloads
from rollsure.core.causes import Cause
from rollsure.core.manifest import Manifest
from rollsure.core.objects import Object, Ref, dig
from rollsure.diagnosis import conditions
from rollsure.operations import reading, refusals
from rollsure.operations.concurrency import each
from rollsure.operations.dry_run import DryRun
from rollsure.operations.options import DeployOptions
from rollsure.operations.records import Records
from rollsure.operations.report import FailedError
from rollsure.operations.resolve import Resolved
from rollsure.operations.run import Run
from rollsure.readiness import revisions
from rollsure.readiness.status import State

# A change to one of these can cure a refusal of another object.
_ADMISSION_INPUTS = (kinds.CRD, kinds.QUOTA)


async def preview(
    run: Run,
    release: Release,
    resolved: Resolved,
    live: Mapping[Ref, Object],
    options: DeployOptions,
    *,
    leaving: Collection[Ref] = (),
) -> list[Step]:
    """Reads and dry-runs only. `leaving`: what will be pruned."""
    claims = _adopted(run, release, resolved.manifests, live, options)
    autoscaled, hidden = await _autoscaled(run, resolved.manifests, live, leaving)
    drafts = []
    for manifest in resolved.manifests:
        ref = Ref.of(manifest.object)
        found = live.get(ref)
        taken = claims[ref].managers if ref in claims else ()
        if found and options.removes_hand_edits:
            taken += tuple(item.manager for item in fields.left_by_hand(found))
        folding = fields.predecessors(found, taken)
        body = ownership.marked_for(manifest.object, found, release, adopt=options.adopt)
        has_count = isinstance(dig(found, *steps.REPLICAS), int)
        is_autoscaled = (ref.kind, ref.namespace, ref.name) in autoscaled
        omits_count = ref.group_kind in kinds.SERVING and dig(body, *steps.REPLICAS) is None
        clashing = clashes.find(found, body)
        drafts.append(
            Step(
                manifest,
                steps.carry_over(body, found, folding),
                found,
                predecessors=folding,
                has_clash=bool(clashing),
                hotfixes=fields.drift(clashing, found),
                leaves_replicas=has_count and (is_autoscaled or omits_count),
                hides_autoscaler=ref.namespace in hidden,
                is_adopted=ref in claims,
            )
        )
    arriving = {step.ref for step in drafts if step.live is None}
    dry_run = DryRun(run, force_conflicts=options.force_conflicts)

    async def try_one(step: Step) -> Step:
        if not resolved.is_served(step.body):
            return replace(step, action=Action.CREATE, is_deferred=True)
        return await dry_run.first(step, arriving)

    inputs = await each((s for s in drafts if s.ref.group_kind in _ADMISSION_INPUTS), try_one)
    arriving |= {step.ref for step in inputs if step.action is not Action.NONE}
    rest = await each((s for s in drafts if s.ref.group_kind not in _ADMISSION_INPUTS), try_one)
    tried = {step.ref: step for step in (*inputs, *rest)}
    found_steps = await _with_removals(run, release, [tried[step.ref] for step in drafts])
    _report_drift(run, found_steps, options)
    _report_new_passwords(run, found_steps)
    return found_steps


def _adopted(
    run: Run,
    release: Release,
    manifests: Sequence[Manifest],
    live: Mapping[Ref, Object],
    options: DeployOptions,
) -> dict[Ref, Claim]:
    wanted = {Ref.of(item.object): item.object for item in manifests}
    claims = {
        ref: found
        for ref in wanted
        if ref in live and (found := ownership.claim(live[ref], release))
    }
    if claims and not options.adopt:
        raise ownership.refuse(claims)
    for ref in () if options.force_conflicts else claims:
        folding = fields.predecessors(live[ref], claims[ref].managers)
        if keys := ownership.replaced_secret_keys(live[ref], wanted[ref], folding):
            raise refusals.secret_replaced(ref, keys)
    for claim in dict.fromkeys(claims.values()):
        taken = words.listing((ref for ref in claims if claims[ref] == claim), most=3)
        run.warn(f"adopting {taken} from {claim.owner}. {claim.after_adoption}".strip())
    return claims


async def _autoscaled(
    run: Run, manifests: Sequence[Manifest], live: Mapping[Ref, Object], leaving: Collection[Ref]
) -> tuple[set[tuple[str, str, str]], set[str]]:
    """What autoscalers target, and the namespaces in which they could not be listed."""
    wanted = [item.object for item in manifests]
    namespaces = sorted(
        {
            objects.namespace(obj)
            for obj in wanted
            if steps.sets_replicas(obj, live.get(Ref.of(obj)))
        }
    )
    lists = await each(
        namespaces,
        lambda name: reading.try_list(
            run, Query("autoscaling/v2", "HorizontalPodAutoscaler", name)
        ),
    )
    replaced = {*leaving, *map(Ref.of, wanted)}
    others = [obj for found in lists for obj in found or () if Ref.of(obj) not in replaced]
    hidden = {name for name, found in zip(namespaces, lists, strict=True) if found is None}
    return set(steps.autoscaled([*wanted, *others])), hidden


async def _with_removals(run: Run, release: Release, found: list[Step]) -> list[Step]:
    growing = {
        step.ref
        for step in found
        if step.action is Action.UPDATE and step.live and release.holds(step.live)
        # What is kept, and a hook, may be on a record that did not apply it.
        if not (hooks.is_hook(step.body) or kept.reason(step.body, deleting=False))
        if removals.added(step.live, step.result)
    }
    # Most deploys add no field, and are spared reading the record.
    records = await Records.load(run, release) if growing else None
    if records is None or not (last := removals.last_applied(records.past)):
        return found
    try:
        recorded = {Ref.of(obj): obj for obj in records.body(last).manifests}
    except DamagedRecordError:
        return found

    def completed(step: Step) -> Step:
        if step.ref not in growing or step.ref not in recorded or step.live is None:
            return step
        gone = removals.by_hand(recorded[step.ref], step.live, step.result)
        return replace(step, hotfixes=(*step.hotfixes, *gone))

    return list(map(completed, found))


def _report_drift(run: Run, found: Sequence[Step], options: DeployOptions) -> None:
    drift = [(step.ref, item) for step in found for item in (*step.hotfixes, *step.strays)]
    if drift and options.fail_on_drift:
        raise refusals.drift(drift)
    for step in found:
        for item in step.hotfixes:
            run.warn(f"{step.ref}: the manifest replaces a change made by hand: {item}")
        report_strays(run, step)
        count = dig(step.live, *steps.REPLICAS)
        if step.leaves_replicas and dig(step.body, *steps.REPLICAS) not in (None, count):
            run.note(f"{step.ref}: an autoscaler targets it, so it keeps its {count} replicas")


def report_strays(run: Run, step: Step) -> None:
    for item in (item for item in step.strays if item.manager not in step.predecessors):
        run.warn(f"{step.ref}: a change made by hand stays, as no manifest names it: {item}")


def _report_new_passwords(run: Run, found: Sequence[Step]) -> None:
    """A database reads its password once, when it sets up its volume."""
    replaced = {
        step.ref: keys
        for step in found
        if step.live and (keys := ownership.replaced_secret_keys(step.live, step.result))
    }
    for ref, reason in kept.keys_to_data((s.live for s in found if s.live), replaced).items():
        run.warn(f"{ref} loses its present value for {words.listing(replaced[ref])}; {reason}")


async def complete(
    run: Run, found: Sequence[Step], inherited: Sequence[Change], options: DeployOptions
) -> list[Step]:
    """Adds what follows from the steps as a whole: restarts, hooks to run again, change causes."""
    result = await _with_restarts(run, found, inherited)
    has_news = bool(inherited) or any(
        step.action is not Action.NONE and not hooks.is_hook(step.body) for step in result
    )
    for index, step in enumerate(result):
        if steps.is_held_by_pause(step):
            raise _paused(run, step)
        is_rerun = has_news and hooks.is_hook(step.body) and steps.runs_once(step.body)
        if is_rerun and step.live and not _ran_for(step, inherited):
            result[index] = replace(step, action=Action.REPLACE)
        elif step.rolls:
            result[index] = _with_change_cause(step, options)
    return result


def _ran_for(step: Step, inherited: Sequence[Change]) -> bool:
    """An interrupted run of this very deploy started it already."""
    return step.action is Action.NONE and any(change.ref == step.ref for change in inherited)


async def _with_restarts(
    run: Run, found: Sequence[Step], inherited: Sequence[Change]
) -> list[Step]:
    own = restarts.edits(
        (step.live, step.result) for step in found if step.action is not Action.NONE
    )
    earlier = restarts.edits((change.before, change.after) for change in inherited)
    restarted = {
        change.ref
        for change in inherited
        if not change.before
        or revisions.template(change.before) != revisions.template(change.after)
    }
    stamp = objects.format_time(run.cluster.now(), micro=True)
    result = []
    for step in found:
        edited = own if step.ref in restarted else earlier | own
        reader = (
            edited
            and _runs_pods(step.live)
            and not step.rolls
            and restarts.reader(step.result, edited)
        )
        if reader and restarts.should_restart(reader, run.policy.restart_on_config):
            run.note(f"{step.ref} reads {reader.config}, which changed, so it is restarted")
            step = replace(
                _with(step, steps.RESTARTED_AT, stamp), action=Action.UPDATE, restarts=True
            )
        elif reader:
            run.warn(restarts.warning(reader))
        result.append(step)
    namespaces = sorted({ref.namespace for ref, edit in own.items() if not edit.is_new})
    around = [
        Query("apps/v1", kind, name) for name in namespaces for _, kind in sorted(kinds.ROLLING)
    ]
    members = {step.ref for step in found}
    for obj in await reading.list_all(run, around):
        if Ref.of(obj) not in members and _runs_pods(obj) and (other := restarts.reader(obj, own)):
            run.warn(f"outside this release, {restarts.warning(other)}")
    return result


def _runs_pods(obj: Object | None) -> bool:
    if obj is None or objects.group_kind(obj) not in (*kinds.SERVING, kinds.POD):
        return False
    return workloads.replicas(obj) > 0


def _with(step: Step, path: tuple[str, ...], value: str) -> Step:
    expected = step.expected and content.with_value(step.expected, path, value)
    return replace(step, body=content.with_value(step.body, path, value), expected=expected)


def _with_change_cause(step: Step, options: DeployOptions) -> Step:
    """Set on every new revision, which would otherwise inherit the last one's."""
    origin = options.origin
    if dig(step.manifest.object, *steps.CHANGE_CAUSE) and not origin.is_change_cause_given:
        return step
    text = origin.change_cause or " by ".join(filter(None, ("rollsure deploy", origin.actor)))
    return _with(step, steps.CHANGE_CAUSE, text)


def _paused(run: Run, step: Step) -> FailedError:
    symptom, place = conditions.paused(step.result), step.manifest
    cause = Cause(
        symptom.code,
        str(step.ref),
        symptom.summary,
        symptom.evidence,
        symptom.fix,
        file=place.file,
        line=place.line,
    )
    run.record(step.ref, State.SUSPENDED, "paused")
    run.blame(step.ref, cause)
    return FailedError(cause, step.ref)
