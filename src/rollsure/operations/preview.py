"""From manifests and live objects to steps, with every refusal met before the first write."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from rollsure.changes import (
    clashes,
    destruction,
    fields,
    hooks,
    kept,
    ownership,
    removals,
    steps,
    users,
)
from rollsure.changes.claims import has_claims
from rollsure.changes.ownership import Claim, Release
from rollsure.changes.record import DamagedRecordError
from rollsure.changes.steps import Action, Step
from rollsure.cluster.protocol import Query
from rollsure.core import kinds, objects, words
from rollsure.core.manifest import Manifest
from rollsure.core.objects import Object, Ref, dig
from rollsure.operations import reading, refusals
from rollsure.operations.concurrency import each
from rollsure.operations.dry_run import DryRun
from rollsure.operations.options import DeployOptions
from rollsure.operations.records import Records
from rollsure.operations.resolve import Resolved
from rollsure.operations.run import Run

# A change to one of these can cure a refusal of another object.
_ADMISSION_INPUTS = (kinds.CRD, kinds.QUOTA)


async def preview(
    run: Run,
    records: Records,
    resolved: Resolved,
    live: Mapping[Ref, Object],
    options: DeployOptions,
    *,
    leaving: Collection[Ref] = (),
) -> list[Step]:
    """Reads and dry-runs only. `leaving`: what will be pruned."""
    release, wanted = records.release, [item.object for item in resolved.manifests]
    shared = {} if options.adopt else ownership.may_share(wanted, live, release)
    claims = _adopted(run, release, [o for o in wanted if Ref.of(o) not in shared], live, options)
    autoscaled, hidden = await _autoscaled(run, resolved.manifests, live, leaving)
    stopped = options.hand_edits.scaled_to_zero if options.hand_edits else {}
    drafts = []
    for manifest in resolved.manifests:
        ref = Ref.of(manifest.object)
        found = live.get(ref)
        taken = claims[ref].managers if ref in claims else ()
        if found and options.hand_edits:
            taken += options.hand_edits.managers(found)
        folding = fields.predecessors(found, taken)
        body = ownership.marked_for(manifest.object, found, release, adopt=options.adopt)
        has_count = isinstance(dig(found, *steps.REPLICAS), int)
        is_autoscaled = (ref.kind, ref.namespace, ref.name) in autoscaled and ref not in stopped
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
                is_shared=ref in shared,
            )
        )
    drafts = _without_destruction(drafts, records, options)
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
    found_steps = _with_removals(records, _sharing(run, release, [tried[s.ref] for s in drafts]))
    _report_drift(run, found_steps, options)
    _report_new_passwords(run, found_steps)
    return found_steps


def _adopted(
    run: Run,
    release: Release,
    manifests: Sequence[Object],
    live: Mapping[Ref, Object],
    options: DeployOptions,
) -> dict[Ref, Claim]:
    wanted = {Ref.of(obj): obj for obj in manifests}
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


def _without_destruction(
    drafts: Sequence[Step], records: Records, options: DeployOptions
) -> list[Step]:
    """Leaves the live value in each field whose change `destruction.review` refuses."""
    is_rollback = options.hand_edits is not None
    requests = [
        request
        for step in drafts
        if (
            request := steps.destructive_update(
                step, is_rollback=is_rollback, is_forced=options.force_conflicts
            )
        )
    ]
    evidence = records.manifests_of(request.live for request in requests)
    refused = destruction.review(requests, evidence).refusals
    unrecorded = destruction.review(requests, replace(evidence, has_record=False)).refusals
    return [
        replace(
            steps.leaving_refused(step, refused.get(step.ref)),
            needs_record=unrecorded.get(step.ref) != refused.get(step.ref),
        )
        if step.ref in unrecorded
        else step
        for step in drafts
    ]


def _sharing(run: Run, release: Release, found: Sequence[Step]) -> list[Step]:
    """Another release's object is used as it is if the content is the same, and refused if not."""
    result = [steps.as_shared(step) if step.is_shared else step for step in found]
    different = {
        step.ref: claim
        for step in result
        if step.is_shared and step.action is not Action.NONE and step.live
        if (claim := ownership.claim(step.live, release))
    }
    if different:
        raise ownership.refuse(different)
    for step in result:
        if step.is_shared and step.live and step.ref.group_kind != kinds.NAMESPACE:
            run.note(f"{step.ref} belongs to {ownership.owner_of(step.live)}, and is used as it is")
    return result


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


def _with_removals(records: Records, found: list[Step]) -> list[Step]:
    release = records.release
    growing = {
        step.ref
        for step in found
        if step.action is Action.UPDATE and step.live and release.holds(step.live)
        # What is kept, and a hook, may be on a record that did not apply it.
        if not (hooks.is_hook(step.body) or kept.reason(step.body, deleting=False))
        if removals.added(step.live, step.result)
    }
    # Most deploys add no field, and are spared reading the record.
    if not growing or not (last := removals.last_applied(records.past)):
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
    drift += [(step.ref, item) for step in found for item in steps.refused_hand_edits(step)]
    if drift and options.fail_on_drift:
        raise refusals.drift(drift)
    for step in found:
        for item in step.hotfixes:
            run.warn(f"{step.ref}: the manifest replaces a change made by hand: {item}")
        report_strays(run, step)
        count = dig(step.live, *steps.REPLICAS)
        if step.refusal:
            run.warn(f"{step.ref}: {step.refusal.reason}. {_how_to_insist(step)}")
        elif step.leaves_replicas and dig(step.body, *steps.REPLICAS) not in (None, count):
            run.note(f"{step.ref}: an autoscaler targets it, so it keeps its {count} replicas")


def _how_to_insist(step: Step) -> str:
    if step.ref.group_kind == kinds.SECRET:
        return "To write the manifest's value, add --force-conflicts"
    count = dig(step.manifest.object, *steps.REPLICAS)
    command = f"rollsure scale {step.ref} -n {step.ref.namespace} --replicas={count}"
    return f"If their data may go, run `{command}`"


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
    index = users.Index(replaced)
    for user in (step.live for step in found if replaced and step.live and has_claims(step.live)):
        for use in index.uses(user):
            lost, reason = words.listing(replaced[use.target]), kept.for_data_of(Ref.of(user))
            run.warn(f"{use.target} loses its present value for {lost}; {reason}")
