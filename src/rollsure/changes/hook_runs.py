"""Plans the objects that one deploy applies more than once.

Those are the hooks for two events, and the objects that have a hook of the same name. An object's
`ObjectPlan` is for its last turn, and holds the plans of the turns before that.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from rollsure.changes import content, destruction, hooks, object_plan, replacement, restarts
from rollsure.changes.destruction import Evidence
from rollsure.changes.hooks import Timing
from rollsure.changes.object_plan import RELEASE_DIGEST, Action, ObjectPlan
from rollsure.changes.ownership import Release
from rollsure.changes.restarts import EarlierRuns
from rollsure.core import merge_patch
from rollsure.core.manifest import Manifest
from rollsure.core.objects import Object, Ref, dig

EarlyTurns = Mapping[Ref, Sequence[tuple[Timing, Manifest]]]
_RUNS = (Action.CREATE, Action.REPLACE)


def with_turns(
    plans: Sequence[ObjectPlan],
    early: EarlyTurns,
    earlier: EarlierRuns,
    evidence: Evidence,
    *,
    is_install: bool,
) -> list[ObjectPlan]:
    """Decides which hooks run, and adds each object's `early` turns.

    `evidence` names the release, and has the recorded manifests of those objects.
    """
    digest = restarts.keyed_digest([earlier.digest], earlier.digest_key)
    halfway = {p.ref for p in plans if p.ref in early and _is_halfway(p, digest)}
    # Whether the run that such a hook has had still counts is decided as for any other hook.
    plans = [p.with_action(Action.NONE) if p.ref in halfway else p for p in plans]
    plans = restarts.with_hooks(plans, earlier, is_install=is_install)
    writes = [p for p in plans if p.action is not Action.NONE]
    has_changes = any(not object_plan.is_hook_run(p.body) for p in writes)

    def with_runs(planned: ObjectPlan) -> ObjectPlan:
        assert evidence.release is not None
        turns = early[planned.ref]
        if planned.ref in halfway and planned.action is Action.NONE:
            last = dig(planned.live, *object_plan.HOOK_TURN)
            done = 1 + max((i for i, (when, _) in enumerate(turns) if when == last), default=-1)
        elif planned.action in _RUNS or has_changes:
            done = 0
        else:
            return replace(planned, early=(planned.with_action(Action.NONE),) * len(turns))
        planned = planned.with_action(Action.REPLACE if planned.live else Action.CREATE)
        runs = [_run(planned, *turn, evidence.release, digest) for turn in turns]
        runs[:done] = [run.with_action(Action.NONE) for run in runs[:done]]
        if hooks.is_hook(planned.body):
            planned = planned.with_value(RELEASE_DIGEST, digest)
        return replace(planned, early=tuple(runs))

    plans = [with_runs(p) if p.ref in early and hooks.runs_once(p.body) else p for p in plans]
    has_runs = any(p.action in _RUNS and hooks.runs_once(p.body) for p in plans)

    def with_copies(planned: ObjectPlan) -> ObjectPlan:
        turns = early[planned.ref]
        if planned.is_shared or (planned.action is Action.NONE and not has_runs):
            return replace(planned, early=(planned.with_action(Action.NONE),) * len(turns))
        if planned.action is Action.NONE:
            planned = planned.with_action(Action.UPDATE)
        return replace(planned, early=tuple(_copy(planned, item, evidence) for _, item in turns))

    return [with_copies(p) if p.ref in early and not hooks.runs_once(p.body) else p for p in plans]


def with_early_copy(planned: ObjectPlan, hook: Manifest, evidence: Evidence) -> ObjectPlan:
    """Plans an object of a Helm release that has the name of a hook which runs before it."""
    has_it_all = content.is_part_of(hooks.as_ordinary(hook.object), planned.result)
    if planned.action is Action.NONE:
        if has_it_all:
            return planned
        planned = planned.with_action(Action.UPDATE)
    return replace(planned, early=(_copy(planned, hook, evidence),))


def _is_halfway(planned: ObjectPlan, digest: str) -> bool:
    """Returns True if the live object is an early run for these same manifests."""
    live = planned.live
    if live is None or planned.is_stuck or object_plan.has_failed(live):
        return False
    return bool(dig(live, *object_plan.HOOK_TURN)) and dig(live, *RELEASE_DIGEST) == digest


def _run(
    last: ObjectPlan, when: Timing, manifest: Manifest, release: Release, digest: str
) -> ObjectPlan:
    """An early run is marked, so that a resumed deploy sees that another is still owed."""
    run = replace(last, manifest=manifest, body=release.mark(manifest.object), expected=None)
    return run.with_value(RELEASE_DIGEST, digest).with_value(object_plan.HOOK_TURN, when)


def _copy(last: ObjectPlan, manifest: Manifest, evidence: Evidence) -> ObjectPlan:
    """An early copy removes nothing from the object, since running pods may be using that."""
    body = merge_patch.apply(last.body, hooks.as_ordinary(manifest.object))
    body = content.with_value(body, ("immutable",), dig(last.live, "immutable"))
    copy = replace(last, manifest=manifest, body=body, expected=None, postponed=())
    if not (update := object_plan.destructive_update(copy, is_rollback=True, is_forced=False)):
        return copy
    refusal = destruction.review([update], evidence).refusals.get(copy.ref)
    return object_plan.leaving_refused(copy, refusal)


def plan_of_turn(planned: ObjectPlan, number: int, written: Object | None) -> ObjectPlan:
    """Returns the plan for that turn, from 0. `written` is what an earlier turn wrote, if any."""
    turn = planned.early[number] if number < len(planned.early) else planned
    if written is None:
        # Its field managers may have moved since it was planned.
        taken = planned.predecessors
        return replace(turn, live=planned.live, predecessors=taken, has_clash=planned.has_clash)
    is_made_again = hooks.runs_once(written) or replacement.binds_another_role(written, turn.body)
    return replace(
        turn,
        live=written,
        action=Action.REPLACE if is_made_again else Action.UPDATE,
        predecessors=frozenset(),
        has_clash=False,
    )
