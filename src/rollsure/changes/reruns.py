"""What a deploy must run again although its manifest is unchanged: restarts and hooks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from rollsure.changes import digests, hooks, object_plan, restarts
from rollsure.changes.object_plan import Action, ObjectPlan
from rollsure.changes.restarts import ConfigEdit, ConfigReader, Mode
from rollsure.core import kinds, objects, workloads
from rollsure.core.objects import Object, Ref, dig
from rollsure.readiness import revisions, rollouts


@dataclass(frozen=True, slots=True, kw_only=True)
class EarlierRuns:
    """What the release's records say about the runs since its last good deploy."""

    digest: str
    """The digest of this deploy's manifests, by which those runs are compared with it."""
    digest_key: str = ""
    before: Sequence[Mapping[Ref, Object | None]] = ()
    """For each of them, the objects that it or a later one wrote, as they were before."""
    resumed_since: float | None = None
    """When these same manifests began to be deployed, if this run continues that."""


def config_edits(found: Sequence[ObjectPlan]) -> dict[Ref, ConfigEdit]:
    """What these steps change in ConfigMaps and Secrets."""
    return restarts.edits((s.live, s.result) for s in found if s.action is not Action.NONE)


def with_restarts(
    found: Sequence[ObjectPlan], earlier: EarlierRuns, mode: Mode, now: float
) -> tuple[list[ObjectPlan], list[ConfigReader]]:
    """The steps with their restarts and digests, and each workload that reads a changed value.

    A digest is written only when the pods are replaced anyway, since writing it replaces them.
    """
    configs = {s.ref: s.manifest.object for s in found if s.ref.group_kind in kinds.CONFIG}
    own = config_edits(found)
    # These count for a pod template with no digest, and for a file that was put back and forth.
    owed = [
        (before, edits)
        for before in earlier.before
        if (edits := restarts.edits((before[s.ref], s.result) for s in found if s.ref in before))
    ]
    result, readers = [], []
    for planned in found:
        is_rolling = planned.ref.group_kind in kinds.ROLLING
        wanted = digests.expected(planned.body, configs, earlier.digest_key) if is_rolling else {}
        if planned.live and runs_pods(planned.live) and not planned.rolls:
            reader = restarts.reader(planned.result, own) if own else None
            due = [reader, *digests.outdated(planned.live, wanted)]
            due += [
                restarts.reader(planned.result, edits)
                for before, edits in owed
                if not _has_rolled_since(planned.live, before)
            ]
            cause = next((r for r in due if r and restarts.should_restart(r, mode)), None)
            if cause and not planned.is_shared:
                planned = planned.with_value(
                    object_plan.RESTARTED_AT, objects.format_time(now, micro=True)
                )
                planned, reader = replace(planned, action=Action.UPDATE, restarts=True), cause
            if reader:
                readers.append(reader)
        if (
            planned.rolls
            and _may_meet_old_pods(planned, earlier)
            and restarts.reader(planned.result, own)
        ):
            planned = planned.with_value(
                object_plan.RESTARTED_AT, objects.format_time(now, micro=True)
            )
        if planned.rolls and (wanted or dig(planned.body, *object_plan.CONFIG_DIGEST)):
            planned = planned.with_value(object_plan.CONFIG_DIGEST, digests.to_text(wanted))
        result.append(planned)
    return result, readers


def _may_meet_old_pods(planned: ObjectPlan, earlier: EarlierRuns) -> bool:
    """Whether pods of this template may be left from an earlier try.

    They may have started while a rollback had put the old configuration back, and prove nothing.
    """
    if planned.live is None or not rollouts.counts(planned.live).old:
        return False
    return any(planned.ref in before for before in earlier.before)


def runs_pods(obj: Object) -> bool:
    is_running_kind = objects.group_kind(obj) in (*kinds.SERVING, kinds.POD)
    return is_running_kind and workloads.replicas(obj) > 0


def _has_rolled_since(live: Object, states: Mapping[Ref, Object | None]) -> bool:
    before = states.get(Ref.of(live), live)
    return before is None or revisions.template(before) != revisions.template(live)


def with_hooks(
    found: Sequence[ObjectPlan], earlier: EarlierRuns, *, is_install: bool
) -> list[ObjectPlan]:
    """Replaces each hook Job or Pod that has not run for this release, and writes its digest."""
    due = {
        planned.ref
        for planned in found
        if hooks.is_hook(planned.body) and object_plan.runs_once(planned.body)
    }
    if not due:
        return list(found)
    digest = digests.of([earlier.digest], earlier.digest_key)
    has_news = any(
        planned.action is not Action.NONE and planned.ref not in due for planned in found
    )
    edits = config_edits(found)

    def must_run(live: Object, timing: str) -> bool:
        if digests.differ(dig(live, *object_plan.RELEASE_DIGEST, default=""), digest):
            return True
        if earlier.resumed_since is None or (has_news and timing == "post"):
            return has_news
        if objects.created(live) < int(earlier.resumed_since):
            return True
        # Its pod may have started after a rollback had put the old configuration back.
        return bool(restarts.reader(live, edits)) or _was_to_be_replaced(live, earlier)

    def completed(planned: ObjectPlan) -> ObjectPlan:
        if planned.live and must_run(
            planned.live, hooks.timing(planned.body, is_install=is_install)
        ):
            planned = planned.with_action(Action.REPLACE)
        is_new_run = planned.action in (Action.CREATE, Action.REPLACE)
        return planned.with_value(object_plan.RELEASE_DIGEST, digest) if is_new_run else planned

    return [completed(planned) if planned.ref in due else planned for planned in found]


def _was_to_be_replaced(hook: Object, earlier: EarlierRuns) -> bool:
    """Whether an earlier try meant to run the hook again, and ended before it did."""
    found = (before.get(Ref.of(hook)) for before in earlier.before)
    return any(obj and objects.uid(obj) == objects.uid(hook) for obj in found)
