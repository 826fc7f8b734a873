"""What a deploy will do to each object."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum

from rollsure.changes import content, fields, hooks, rollout_verbs
from rollsure.changes.fields import Conflict
from rollsure.cluster.errors import ApiError
from rollsure.core import kinds, objects, workloads
from rollsure.core.manifest import Manifest
from rollsure.core.objects import Object, Ref, dig
from rollsure.readiness import revisions

CHANGE_CAUSE = ("metadata", "annotations", rollout_verbs.CHANGE_CAUSE)
RESTARTED_AT = ("spec", "template", "metadata", "annotations", "rollsure/restartedAt")
REPLICAS = ("spec", "replicas")


class Action(StrEnum):
    CREATE = "created"
    UPDATE = "configured"
    REPLACE = "replaced"
    NONE = "unchanged"


@dataclass(frozen=True, slots=True)
class Step:
    manifest: Manifest
    body: Object
    """What is sent: the manifest, with the release's mark and what carries over."""
    live: Object | None
    action: Action = Action.NONE
    expected: Object | None = None
    """The dry run's answer, where there could be one."""
    predecessors: frozenset[str] = frozenset()
    has_clash: bool = False
    """Whether a hand edit must go for the result to be valid."""
    hotfixes: tuple[Conflict, ...] = ()
    """Changes made by hand that the manifest replaces."""
    strays: tuple[Conflict, ...] = ()
    """Changes made by hand that stay."""
    is_deferred: bool = False
    """Its dry run must be repeated once namespaces, CRDs and field owners are in place."""
    leaves_replicas: bool = False
    hides_autoscaler: bool = False
    """Autoscalers could not be listed, so only the field's owner can tell of one."""
    restarts: bool = False
    is_adopted: bool = False

    def with_action(self, action: Action) -> "Step":
        return replace(self, action=action)

    @property
    def ref(self) -> Ref:
        return Ref.of(self.body)

    @property
    def result(self) -> Object:
        return self.expected or self.body

    @property
    def takes_fields(self) -> bool:
        """Whether others' fields must become ours before the apply."""
        return bool(self.predecessors) or self.has_clash

    @property
    def rolls(self) -> bool:
        """Whether it gives a workload a new pod template."""
        if self.ref.group_kind not in kinds.ROLLING or self.action is Action.NONE:
            return False
        if self.live is None or self.restarts:
            return True
        return revisions.template(self.live) != revisions.template(self.result)


def carry_over(body: Object, live: Object | None, folding: Collection[str]) -> Object:
    """Dropping what an earlier deploy added would restart the pods, or lose their change cause."""
    if live is None or objects.group_kind(body) not in kinds.ROLLING:
        return body
    for path in (CHANGE_CAUSE, RESTARTED_AT):
        value = dig(live, *path)
        if value and not dig(body, *path) and fields.would_drop(live, *path, folding=folding):
            body = content.with_value(body, path, value)
    return body


def with_live_replicas(body: Object, live: Object, folding: Collection[str] = ()) -> Object:
    """Leaves the count as it is. Simply omitting a count that we own would reset it to 1."""
    is_ours = fields.would_drop(live, *REPLICAS, folding=folding)
    return content.with_value(body, REPLICAS, dig(live, *REPLICAS) if is_ours else None)


def sets_replicas(body: Object, live: Object | None) -> bool:
    return isinstance(dig(live, *REPLICAS), int) and dig(body, *REPLICAS) is not None


def without_dropped_keys(expected: Object, step: Step) -> Object:
    """A dry run leaves in the keys that only a predecessor set. The apply will remove them."""
    if step.ref.group_kind not in kinds.CONFIG or step.live is None or not step.predecessors:
        return expected
    for part in ("data", "binaryData"):
        for key in dig(expected, part, default={}).keys() - dig(step.body, part, default={}).keys():
            if fields.would_drop(step.live, part, key, folding=step.predecessors):
                expected = content.with_value(expected, (part, key), None)
    return expected


def autoscaled(autoscalers: Iterable[Object]) -> dict[tuple[str, str, str], Object]:
    """Each HorizontalPodAutoscaler or ScaledObject, by its target's kind, namespace and name."""
    found = {}
    for obj in autoscalers:
        target = dig(obj, "spec", "scaleTargetRef")
        if isinstance(target, dict) and obj["kind"] in ("HorizontalPodAutoscaler", "ScaledObject"):
            kind = str(target.get("kind") or "Deployment")
            found[kind, objects.namespace(obj), str(target.get("name"))] = obj
    return found


def at_least(obj: Object, autoscalers: Mapping[tuple[str, str, str], Object]) -> Object:
    """The workload as its autoscaler would leave it with no load."""
    own = autoscalers.get((obj["kind"], objects.namespace(obj), objects.name(obj)))
    least = dig(own, "spec", "minReplicas") or dig(own, "spec", "minReplicaCount")
    if objects.group_kind(obj) not in kinds.SERVING or not isinstance(least, int):
        return obj
    # At zero, autoscaling is switched off.
    return content.with_value(obj, REPLICAS, least) if 0 < workloads.replicas(obj) < least else obj


def leftover_strategy(body: Object, live: Object | None) -> Object | None:
    """The merge patch that must come before the apply, if one must."""
    field, bare = {
        kinds.DEPLOYMENT: ("strategy", "Recreate"),
        kinds.STATEFUL_SET: ("updateStrategy", "OnDelete"),
    }.get(objects.group_kind(body), ("", ""))
    wanted = dig(body, "spec", field, default={})
    if not field or wanted.get("type") != bare or wanted.get("rollingUpdate") is not None:
        return None
    # The server defaulted `rollingUpdate`, so no apply removes it, and these types forbid it.
    has_leftover = dig(live, "spec", field, "rollingUpdate") is not None
    return {"spec": {field: {"type": bare, "rollingUpdate": None}}} if has_leftover else None


def runs_once(obj: Object) -> bool:
    """It is changed, or run again, only by being replaced."""
    kind = objects.group_kind(obj)
    return kind == kinds.JOB or (kind == kinds.POD and hooks.is_hook(obj))


def is_immutable(error: ApiError) -> bool:
    said = ("immutable", "may not change", "updates to statefulset spec")
    return error.status == 422 and any(text in error.summary for text in said)


def is_cured_by_replacing(error: ApiError, body: Object) -> bool:
    return runs_once(body) and is_immutable(error)


def action(live: Object | None, expected: Object) -> Action:
    if live is None:
        return Action.CREATE
    if runs_once(live) and (_has_failed(live) or _run_spec(live) != _run_spec(expected)):
        return Action.REPLACE
    is_same = content.of(live) == content.of(expected) and fields.ours(live) == fields.ours(
        expected
    )
    return Action.NONE if is_same else Action.UPDATE


def _has_failed(obj: Object) -> bool:
    has_condition = objects.is_true(obj, "Failed") or objects.is_true(obj, "FailureTarget")
    return has_condition or dig(obj, "status", "phase") == "Failed"


def _run_spec(obj: Object) -> Object:
    """Resuming a Job, or changing when it is cleaned up, is no reason to run it again."""
    spec = obj.get("spec") or {}
    return {k: v for k, v in spec.items() if k not in ("suspend", "ttlSecondsAfterFinished")}


def awaits_another(error: ApiError, arriving: Iterable[Ref]) -> bool:
    """Whether the refusal names something that this deploy has yet to create or change."""
    said = error.summary
    return error.status in (403, 404) and any(
        ref.kind.lower() in said.lower().replace(" ", "").replace("exceededquota", "resourcequota")
        and any(form in said for form in (f'"{ref.name}"', f"name {ref.name} ", f": {ref.name},"))
        for ref in arriving
    )


def is_held_by_pause(step: Step) -> bool:
    is_paused = dig(step.result, "spec", "paused") and step.ref.group_kind == kinds.DEPLOYMENT
    return bool(is_paused) and step.rolls and workloads.replicas(step.result) > 0
