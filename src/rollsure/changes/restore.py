"""The way back: what a run changed, and how to take that, and only that, out again."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from rollsure.changes import content, kept, order
from rollsure.changes.kept import Kept
from rollsure.core import kinds, objects, pods, workloads
from rollsure.core.objects import Object, Ref, dig
from rollsure.readiness import revisions


@dataclass(frozen=True, slots=True)
class Change:
    before: Object | None
    """None where the run created it."""
    after: Object
    at: float

    @property
    def ref(self) -> Ref:
        return Ref.of(self.after)

    @property
    def is_creation(self) -> bool:
        return self.before is None or objects.uid(self.before) != objects.uid(self.after)


@dataclass(frozen=True, slots=True)
class Restoration:
    configuration: list[Change] = field(default_factory=list)
    rest: list[Change] = field(default_factory=list)
    created: list[Change] = field(default_factory=list)
    created_configuration: list[Change] = field(default_factory=list)
    """Deleted last, since the failed revision's pods use it until they are gone."""
    kept: list[Kept] = field(default_factory=list)

    @property
    def changes(self) -> list[Change]:
        return [*self.configuration, *self.rest, *self.created, *self.created_configuration]


def plan(changes: Sequence[Change]) -> Restoration:
    reasons = {c.ref: kept.reason(c.after, deleting=c.is_creation) for c in changes}
    # A workload that goes back to its old template needs nothing new, unless its data is new too.
    new_claims = any(c.is_creation and c.ref.group_kind == kinds.CLAIM for c in changes)
    users = [
        change.after
        for change in changes
        if reasons[change.ref]
        or (kept.has_data(change.after) and (change.is_creation or new_claims))
    ]
    new = [c.ref for c in changes if c.is_creation and kept.setting(c.after) != "true"]
    reasons.update(kept.needed_by(users, new))
    staying = [ref for ref, reason in reasons.items() if reason]
    created = [c.after for c in changes if c.is_creation and not reasons[c.ref]]
    reasons.update(kept.holders(created, staying))
    found = Restoration()
    for change in changes:
        is_early = order.stage_of(change.ref.group_kind) <= order.Stage.CONFIGURATION
        if reasons[change.ref]:
            found.kept.append(Kept(change.ref, reasons[change.ref]))
        elif change.is_creation:
            (found.created_configuration if is_early else found.created).append(change)
        else:
            (found.configuration if is_early else found.rest).append(change)
    return found


def reverting_patch(before: Object, after: Object, current: Object) -> tuple[Object, list[str]]:
    """A merge patch that undoes before -> after, and the fields that others have changed."""
    left: list[str] = []
    patch = _revert(content.of(before), content.of(after), content.of(current), "", left)
    spec = patch.get("spec") or {}
    harmful = {
        "replicas": "replicas" in spec and loses_claims(current, merged(current, patch)),
        # A paused Deployment would never roll back to the old template.
        "paused": spec.get("paused") and "template" in spec,
    }
    for key in filter(harmful.get, harmful):
        del spec[key]
        left.append(f"spec.{key}")
    if not spec and any(harmful.values()):
        del patch["spec"]
    return patch, left


def loses_claims(current: Object, wanted: Object) -> bool:
    """Whether going from one to the other would scale away pods together with their claims."""
    deletes = any(kept.deletes_claims(obj, "whenScaled") for obj in (current, wanted))
    return deletes and workloads.replicas(wanted) < workloads.replicas(current)


def _revert(before: Object, after: Object, current: Object, path: str, left: list[str]) -> Object:
    patch: Object = {}
    for key in {**before, **after}:
        old, new, now = before.get(key), after.get(key), current.get(key)
        if old in (new, now):
            continue
        if now == new:
            patch[key] = _replacing(now, old)
        elif isinstance(now, dict) and all(isinstance(v, dict | None) for v in (old, new)):
            if inner := _revert(old or {}, new or {}, now, f"{path}{key}.", left):
                patch[key] = inner
        else:
            left.append(f"{path}{key}")
    return patch


def _replacing(now: Any, wanted: Any) -> Any:
    if not isinstance(now, dict) or not isinstance(wanted, dict):
        return wanted
    changed = [key for key in {**now, **wanted} if now.get(key) != wanted.get(key)]
    return {key: _replacing(now.get(key), wanted.get(key)) for key in changed}


def merged(obj: Any, patch: Any) -> Any:
    """The object with a merge patch applied."""
    if not isinstance(patch, dict):
        return patch
    base = obj if isinstance(obj, dict) else {}
    result = {**base, **{key: merged(base.get(key), value) for key, value in patch.items()}}
    return {key: value for key, value in result.items() if key not in patch or value is not None}


def is_superseded(change: Change, current: Object | None) -> bool:
    """Whether someone else has given the workload a pod template of their own since."""
    if current is None or change.ref.group_kind not in kinds.SERVING:
        return False
    known = [revisions.template(obj) for obj in (change.before, change.after) if obj]
    return objects.uid(current) != objects.uid(change.after) or (
        revisions.template(current) not in known
    )


def is_barrier(job: Object, its_pods: Sequence[Object]) -> bool:
    """Whether it rules out a rollback. Where its pods are unknown, assume that it started."""
    if kept.setting(job) != "barrier":
        return False
    has_counts = any(dig(job, "status", key) for key in ("active", "succeeded", "failed"))
    has_ended = bool(dig(job, "status", "succeeded"))
    return has_ended or (any(map(pods.has_run, its_pods)) if its_pods else has_counts)
