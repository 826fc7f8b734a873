"""Plans the hooks of a Helm release. It only reads and dry-runs.

Helm deletes a hook's object and makes it again. One that `destruction.review` will not let go is
updated in place instead, and a rollback puts it back like any other object.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from rollsure.changes import content, destruction, hook_runs, hooks, ownership
from rollsure.changes.destruction import Decision, DeleteHook, Evidence
from rollsure.changes.helm.hooks import Hook, Hooks
from rollsure.changes.object_plan import Action, ObjectPlan
from rollsure.changes.ownership import Release
from rollsure.core import kinds, objects
from rollsure.core.manifest import Manifest
from rollsure.core.objects import Object, Ref
from rollsure.operations import reading, refusals, resolve
from rollsure.operations.concurrency import each
from rollsure.operations.context import Context
from rollsure.operations.deploy import compare
from rollsure.operations.deploy.dry_run import DryRun
from rollsure.operations.options import DeployOptions
from rollsure.operations.release.records import Records
from rollsure.operations.resolve import Resolved
from rollsure.operations.results import FailedError


@dataclass(frozen=True, slots=True)
class HookPlans:
    """What the hooks would do now. Each is planned again when its turn comes."""

    before: Mapping[Ref, ObjectPlan] = field(default_factory=dict)
    after: Mapping[Ref, ObjectPlan] = field(default_factory=dict)
    early_copies: Mapping[Ref, Manifest] = field(default_factory=dict)
    """The hooks that run first, and have the name of one of the release's other objects."""

    @property
    def all(self) -> list[ObjectPlan]:
        return list({**self.after, **self.before}.values())


async def add_to(
    context: Context,
    records: Records,
    given: Hooks | None,
    plans: list[ObjectPlan],
    options: DeployOptions,
) -> tuple[Hooks | None, HookPlans, list[ObjectPlan]]:
    """Returns the hooks, their plans, and the other objects' plans with any hook of their name."""
    if given is None:
        return None, HookPlans(), plans
    by_ref = {planned.ref: planned for planned in plans}
    staying = [obj for planned in plans for obj in (planned.result, planned.live) if obj]
    given = replace(given, staying=staying)
    found = await _plan_all(context, records, given, by_ref, options)
    evidence = records.manifests_of(filter(None, (by_ref[r].live for r in found.early_copies)))
    for ref, copy in found.early_copies.items():
        by_ref[ref] = hook_runs.with_early_copy(by_ref[ref], copy, evidence)
    return given, found, list(by_ref.values())


async def _plan_all(
    context: Context,
    records: Records,
    given: Hooks,
    plans: Mapping[Ref, ObjectPlan],
    options: DeployOptions,
) -> HookPlans:
    """Raises what would refuse a hook, so that nothing is written for a run that cannot end."""
    found = await each(given.due, lambda hook: place(context, hook))
    placed = {id(hook): one for hook, one in zip(given.due, found, strict=True) if one}
    refs = {key: one.served_refs[0] for key, one in placed.items()}
    live = await reading.read(context, set(refs.values()) - plans.keys())
    arriving = {*refs.values(), *(r for r, p in plans.items() if p.action is not Action.NONE)}

    async def plan(hook: Hook) -> ObjectPlan | None:
        resolved, ref = placed.get(id(hook)), refs.get(id(hook))
        if resolved is None or ref is None:
            return None
        if ref not in plans:
            now = live.get(ref)
            return await _foresee(context, records, given, hook, resolved, now, options, arriving)
        if hook.is_run:
            summary = f"the hook {ref} has the name of another object of the release"
            raise resolve.error_at(hook.manifest, summary, "Give one of them another name.")
        return None

    try:
        before, after = await each(given.before, plan), await each(given.after, plan)
    except FailedError as error:
        # A forecast plans again without the `objects` of a failure, and a hook is none of those.
        raise FailedError(error.cause, error.ref) from None
    first = (placed[id(hook)].manifests[0] for hook in given.before if id(hook) in placed)
    return HookPlans(
        {planned.ref: planned for planned in before if planned},
        {planned.ref: planned for planned in after if planned},
        {ref: item for item in first if (ref := Ref.of(item.object)) in plans},
    )


async def place(context: Context, hook: Hook) -> Resolved | None:
    """Gives the hook its namespace. It returns None for a custom kind that is not served yet."""
    obj = hook.manifest.object
    # As a hook for a rollback or a deletion, `resolve` would leave it out.
    ordinary = replace(hook.manifest, object=hooks.as_ordinary(obj))
    is_custom = kinds.is_custom(objects.group_kind(obj))
    resolved = await resolve.resolve(context, [ordinary], skip_unserved=is_custom)
    if not resolved.manifests:
        return None
    notes = objects.annotations(content.to_apply(obj, ""))
    body = content.with_value(resolved.objects[0], ("metadata", "annotations"), notes)
    return replace(resolved, manifests=[replace(ordinary, object=body)])


def review_deletion(release: Release, given: Hooks, live: Object, *, adopts: bool) -> Decision:
    members = [Ref.of(live)] if adopts else []
    evidence = Evidence(release=release, staying=given.staying, members=members)
    return destruction.review([DeleteHook(live)], evidence)


def is_made_again(hook: Hook) -> bool:
    """A Job that is left from a failed or killed run must not block the next, whatever it asks."""
    return hook.is_run or hook.has("before-hook-creation")


async def plan_write(
    context: Context,
    records: Records,
    resolved: Resolved,
    live: Object | None,
    options: DeployOptions,
) -> ObjectPlan:
    found = {Ref.of(live): live} if live else {}
    options = replace(options, hand_edits=None)
    return (await compare.plan_objects(context, records, resolved, found, options))[0]


async def _foresee(
    context: Context,
    records: Records,
    given: Hooks,
    hook: Hook,
    resolved: Resolved,
    live: Object | None,
    options: DeployOptions,
    arriving: Collection[Ref],
) -> ObjectPlan:
    manifest, dry_run = resolved.manifests[0], DryRun(context, force_conflicts=True)
    planned = ObjectPlan(manifest, manifest.object, live)
    if live is None:
        return await dry_run.first(planned, arriving)
    keys = ownership.replaced_secret_keys(live, manifest.object)
    is_forced = options.force_conflicts or planned.forces_conflicts
    # Helm marks no hook, so only the release's history can show that this one is its own.
    if keys and not is_forced and not records.has_named(live):
        raise refusals.secret_replaced(planned.ref, keys)
    decision = review_deletion(records.release, given, live, adopts=options.adopt)
    if is_made_again(hook) and decision.deletable:
        await dry_run.require_valid_alone(planned)
        return planned.with_action(Action.REPLACE)
    return await plan_write(context, records, resolved, live, options)
