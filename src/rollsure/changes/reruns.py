"""What a deploy must run again although its manifest is unchanged: restarts and hooks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from rollsure.changes import config_digest, digests, hooks, restarts, steps
from rollsure.changes.restarts import Edit, Mode, Reader
from rollsure.changes.steps import Action, Step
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


def config_edits(found: Sequence[Step]) -> dict[Ref, Edit]:
    """What these steps change in ConfigMaps and Secrets."""
    return restarts.edits((s.live, s.result) for s in found if s.action is not Action.NONE)


def with_restarts(
    found: Sequence[Step], earlier: EarlierRuns, mode: Mode, now: float
) -> tuple[list[Step], list[Reader]]:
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
    for step in found:
        is_rolling = step.ref.group_kind in kinds.ROLLING
        wanted = (
            config_digest.expected(step.body, configs, earlier.digest_key) if is_rolling else {}
        )
        if step.live and runs_pods(step.live) and not step.rolls:
            reader = restarts.reader(step.result, own) if own else None
            due = [reader, *config_digest.outdated(step.live, wanted)]
            due += [
                restarts.reader(step.result, edits)
                for before, edits in owed
                if not _has_rolled_since(step.live, before)
            ]
            cause = next((r for r in due if r and restarts.should_restart(r, mode)), None)
            if cause and not step.is_shared:
                step = step.with_value(steps.RESTARTED_AT, objects.format_time(now, micro=True))
                step, reader = replace(step, action=Action.UPDATE, restarts=True), cause
            if reader:
                readers.append(reader)
        if step.rolls and _may_meet_old_pods(step, earlier) and restarts.reader(step.result, own):
            step = step.with_value(steps.RESTARTED_AT, objects.format_time(now, micro=True))
        if step.rolls and (wanted or dig(step.body, *steps.CONFIG_DIGEST)):
            step = step.with_value(steps.CONFIG_DIGEST, config_digest.to_text(wanted))
        result.append(step)
    return result, readers


def _may_meet_old_pods(step: Step, earlier: EarlierRuns) -> bool:
    """Whether pods of this template may be left from an earlier try.

    They may have started while a rollback had put the old configuration back, and prove nothing.
    """
    if step.live is None or not rollouts.counts(step.live).old:
        return False
    return any(step.ref in before for before in earlier.before)


def runs_pods(obj: Object) -> bool:
    is_running_kind = objects.group_kind(obj) in (*kinds.SERVING, kinds.POD)
    return is_running_kind and workloads.replicas(obj) > 0


def _has_rolled_since(live: Object, states: Mapping[Ref, Object | None]) -> bool:
    before = states.get(Ref.of(live), live)
    return before is None or revisions.template(before) != revisions.template(live)


def with_hooks(found: Sequence[Step], earlier: EarlierRuns, *, is_install: bool) -> list[Step]:
    """Replaces each hook Job or Pod that has not run for this release, and writes its digest."""
    due = {step.ref for step in found if hooks.is_hook(step.body) and steps.runs_once(step.body)}
    if not due:
        return list(found)
    digest = digests.of([earlier.digest], earlier.digest_key)
    has_news = any(step.action is not Action.NONE and step.ref not in due for step in found)
    edits = config_edits(found)

    def must_run(live: Object, timing: str) -> bool:
        if digests.differ(dig(live, *steps.RELEASE_DIGEST, default=""), digest):
            return True
        if earlier.resumed_since is None or (has_news and timing == "post"):
            return has_news
        if objects.created(live) < int(earlier.resumed_since):
            return True
        # Its pod may have started after a rollback had put the old configuration back.
        return bool(restarts.reader(live, edits)) or _was_to_be_replaced(live, earlier)

    def completed(step: Step) -> Step:
        if step.live and must_run(step.live, hooks.timing(step.body, is_install=is_install)):
            step = step.with_action(Action.REPLACE)
        is_new_run = step.action in (Action.CREATE, Action.REPLACE)
        return step.with_value(steps.RELEASE_DIGEST, digest) if is_new_run else step

    return [completed(step) if step.ref in due else step for step in found]


def _was_to_be_replaced(hook: Object, earlier: EarlierRuns) -> bool:
    """Whether an earlier try meant to run the hook again, and ended before it did."""
    found = (before.get(Ref.of(hook)) for before in earlier.before)
    return any(obj and objects.uid(obj) == objects.uid(hook) for obj in found)
