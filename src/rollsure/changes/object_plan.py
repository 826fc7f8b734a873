"""An `ObjectPlan` says what a deploy will do to one object. The functions here help to make it."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum

from rollsure.changes import (
    claims,
    content,
    custom_resources,
    fields,
    hooks,
    kept,
    ownership,
    rollout_verbs,
)
from rollsure.changes.destruction import Refusal, Update
from rollsure.changes.fields import Conflict
from rollsure.cluster.protocol import ApiError
from rollsure.core import kinds, objects, other_writers, workloads
from rollsure.core.manifest import Manifest
from rollsure.core.objects import Object, Ref, dig
from rollsure.readiness import revisions

CHANGE_CAUSE = ("metadata", "annotations", rollout_verbs.CHANGE_CAUSE)
RESTARTED_AT = ("spec", "template", "metadata", "annotations", "rollsure/restartedAt")
CONFIG_DIGEST = ("spec", "template", "metadata", "annotations", "rollsure/config-digest")
RELEASE_DIGEST = ("metadata", "annotations", "rollsure/release-digest")
HOOK_TURN = ("metadata", "annotations", "rollsure/hook-turn")
REPLICAS = ("spec", "replicas")
IMMUTABLE_MESSAGE = re.compile(
    "immutable|may not (be )?change|cannot change roleRef|updates to .* are forbidden"
    "|updates to statefulset spec"
)
_FORCE_ANNOTATION = "pulumi.com/patchForce"


class Action(StrEnum):
    CREATE = "created"
    UPDATE = "configured"
    REPLACE = "replaced"
    NONE = "unchanged"


@dataclass(frozen=True, slots=True)
class ObjectPlan:
    manifest: Manifest
    body: Object
    """What is sent: the manifest, with the release's label and the values that carry over."""
    live: Object | None
    action: Action = Action.NONE
    expected: Object | None = None
    """The dry run's answer, or None if no dry run was possible."""
    predecessors: frozenset[str] = frozenset()
    """The field managers whose fields this deploy takes over."""
    has_clash: bool = False
    """A hand edit must be removed, or the result would be invalid."""
    replaced_edits: tuple[Conflict, ...] = ()
    """The hand edits that the manifest replaces."""
    remaining_edits: tuple[Conflict, ...] = ()
    """The hand edits that stay."""
    is_deferred: bool = False
    """Its dry run must be repeated once namespaces, CRDs and field owners are in place."""
    leaves_replicas: bool = False
    hides_autoscaler: bool = False
    """Autoscalers could not be listed, so only the field's manager can show that there is one."""
    restarts: bool = False
    is_adopted: bool = False
    is_shared: bool = False
    """Another release holds the object, and this one uses it as it is."""
    refusal: Refusal | None = None
    """The fields that keep their live values although the manifest gives others, and why."""
    needs_record: bool = False
    """The write replaces someone else's value, and the record will hold the only copy."""
    postponed: tuple[tuple[tuple[str, ...], object], ...] = ()
    """The fields that cannot be undone, with their values. They are written after the verdict."""
    removed: tuple[tuple[str, ...], ...] = ()
    """The paths of other managers' fields that the write removes, as the manifest dropped them."""
    early: tuple["ObjectPlan", ...] = ()
    """The plans of its turns before this one, if the deploy applies it more than once."""
    is_stuck: bool = False
    """The live Job never started."""
    is_blocked: bool = False
    """A dead webhook, which this deploy mends first, kept its dry run from being answered."""

    def with_action(self, action: Action) -> "ObjectPlan":
        return replace(self, action=action)

    def with_value(self, path: tuple[str, ...], value: object) -> "ObjectPlan":
        expected = self.expected and content.with_value(self.expected, path, value)
        return replace(self, body=content.with_value(self.body, path, value), expected=expected)

    @property
    def ref(self) -> Ref:
        return Ref.of(self.body)

    @property
    def copies(self) -> list[Object]:
        """The manifests whose annotations give the object its places in the order."""
        return [self.manifest.object, *self.manifest.hook_copies]

    @property
    def result(self) -> Object:
        return self.expected or self.body

    @property
    def forces_conflicts(self) -> bool:
        """True if an annotation asks for what --force-conflicts does."""
        return objects.annotations(self.body).get(_FORCE_ANNOTATION) == "true"

    @property
    def takes_fields(self) -> bool:
        """True if rollsure must take over other managers' fields before the apply."""
        return bool(self.predecessors) or self.has_clash

    @property
    def rolls(self) -> bool:
        """True if the write gives a workload a new pod template."""
        if self.ref.group_kind not in kinds.ROLLING or self.action is Action.NONE:
            return False
        if self.live is None or self.restarts:
            return True
        return revisions.template(self.live) != revisions.template(self.result)


def carry_over(body: Object, live: Object | None, taken_over: Collection[str]) -> Object:
    """Copies into the body the annotations that an earlier deploy added.

    Dropping them would restart the pods, or lose the change cause.
    """
    for path in (CONFIG_DIGEST, RELEASE_DIGEST, HOOK_TURN):
        # A manifest that was exported from a cluster carries old digests.
        if dig(body, *path):
            body = content.with_value(body, path, None)
    if live is None:
        return body
    is_rolling = objects.group_kind(body) in kinds.ROLLING
    carried = (CHANGE_CAUSE, RESTARTED_AT, CONFIG_DIGEST) if is_rolling else (RELEASE_DIGEST,)
    for path in carried:
        value = dig(live, *path)
        if value and not dig(body, *path) and fields.would_drop(live, *path, taken_over=taken_over):
            body = content.with_value(body, path, value)
    return body


def with_live_replicas(body: Object, live: Object, taken_over: Collection[str] = ()) -> Object:
    """Leaves the replica count as it is. Omitting a count that we own would reset it to 1."""
    return with_live_values(body, live, [REPLICAS], taken_over)


def with_live_values(
    body: Object, live: Object, paths: Iterable[tuple[str, ...]], taken_over: Collection[str] = ()
) -> Object:
    """Leaves those fields as they are: ours get their live values, and the others are omitted."""
    for path in paths:
        is_ours = fields.would_drop(live, *path, taken_over=taken_over)
        body = content.with_value(body, path, dig(live, *path) if is_ours else None)
    return body


def destructive_update(planned: ObjectPlan, *, is_rollback: bool, is_forced: bool) -> Update | None:
    """Returns a request to review, if the write would replace a Secret value or delete claims."""
    live, body = planned.live, planned.body
    if live is None:
        return None
    if planned.leaves_replicas:
        body = content.with_value(body, REPLICAS, dig(live, *REPLICAS))
    is_forced = is_forced or planned.forces_conflicts
    replaced = ownership.replaced_secret_keys(live, body, planned.predecessors)
    is_at_stake = replaced or claims.scaled_away(live, body)
    return Update(live, body, is_rollback, is_forced) if is_at_stake else None


def leaving_refused(planned: ObjectPlan, refusal: Refusal | None) -> ObjectPlan:
    """Returns the plan with the refused fields left at their live values."""
    if refusal is None or planned.live is None:
        return planned
    return replace(
        planned,
        body=with_live_values(planned.body, planned.live, refusal.paths, planned.predecessors),
        leaves_replicas=planned.leaves_replicas or REPLICAS in refusal.paths,
        refusal=refusal,
    )


def refused_hand_edits(planned: ObjectPlan) -> list[Conflict]:
    """Returns the refused fields whose live value came from a kubectl command."""
    if planned.refusal is None or planned.live is None:
        return []
    return [
        Conflict(f".{'.'.join(path)}", manager)
        for path in planned.refusal.paths
        for manager in fields.hand_editors(planned.live, *path)
    ]


def as_shared(planned: ObjectPlan) -> ObjectPlan:
    """Returns a plan that writes nothing, if the dry run's content is the same as the live one."""
    if planned.live is None or not planned.expected:
        return planned
    now = content.of(kept.without_stored_reason(planned.live))
    wanted = content.of(kept.without_stored_reason(planned.expected))
    if now != wanted:
        return planned
    return ObjectPlan(
        planned.manifest, planned.body, planned.live, expected=planned.live, is_shared=True
    )


def sets_replicas(body: Object, live: Object | None) -> bool:
    return isinstance(dig(live, *REPLICAS), int) and dig(body, *REPLICAS) is not None


def without_dropped_keys(expected: Object, planned: ObjectPlan) -> Object:
    """Removes the keys that only a predecessor set. A dry run keeps them, but the apply won't."""
    is_config = planned.ref.group_kind in kinds.CONFIG
    if not is_config or planned.live is None or not planned.predecessors:
        return expected
    for part in ("data", "binaryData"):
        in_manifest = dig(planned.body, part, default={})
        for key in dig(expected, part, default={}).keys() - in_manifest.keys():
            if fields.would_drop(planned.live, part, key, taken_over=planned.predecessors):
                expected = content.with_value(expected, (part, key), None)
    return expected


def autoscaled(autoscalers: Iterable[Object]) -> dict[tuple[str, str, str], Object]:
    """Maps a target's kind, namespace and name to its HorizontalPodAutoscaler or ScaledObject."""
    found = {}
    for obj in autoscalers:
        target = dig(obj, "spec", "scaleTargetRef")
        if isinstance(target, dict) and obj["kind"] in ("HorizontalPodAutoscaler", "ScaledObject"):
            kind = str(target.get("kind") or "Deployment")
            found[kind, objects.namespace(obj), str(target.get("name"))] = obj
    return found


def at_least(obj: Object, autoscalers: Mapping[tuple[str, str, str], Object]) -> Object:
    """Returns the workload at the size that its autoscaler would give it with no load."""
    own = autoscalers.get((obj["kind"], objects.namespace(obj), objects.name(obj)))
    least = dig(own, "spec", "minReplicas") or dig(own, "spec", "minReplicaCount")
    if objects.group_kind(obj) not in kinds.SERVING or not isinstance(least, int):
        return obj
    # At zero, autoscaling is switched off.
    return content.with_value(obj, REPLICAS, least) if 0 < workloads.replicas(obj) < least else obj


def patch_before_apply(body: Object, live: Object | None) -> Object | None:
    """Returns the merge patch that clears what the apply cannot, if one is needed before it."""
    return strategy_patch(body, live) or custom_resources.emptying_patch(body, live)


def strategy_patch(body: Object, live: Object | None) -> Object | None:
    """Returns the merge patch that clears a `rollingUpdate` which the new strategy forbids."""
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


def is_hook_run(obj: Object) -> bool:
    """Returns True for a hook that is a Job, or works like one."""
    return hooks.is_hook(obj) and hooks.runs_once(obj)


def is_immutable(error: ApiError) -> bool:
    return error.status == 422 and bool(IMMUTABLE_MESSAGE.search(error.summary))


def needs_replacing(error: ApiError, body: Object) -> bool:
    return hooks.runs_once(body) and is_immutable(error)


def action(live: Object | None, expected: Object) -> Action:
    if live is None:
        return Action.CREATE
    if hooks.runs_once(live) and (has_failed(live) or _run_spec(live) != _run_spec(expected)):
        return Action.REPLACE
    has_same_content = content.of(live) == content.of(expected)
    has_same_fields = fields.ours(live) == fields.ours(expected)
    return Action.NONE if has_same_content and has_same_fields else Action.UPDATE


def has_failed(obj: Object) -> bool:
    has_condition = objects.is_true(obj, "Failed") or objects.is_true(obj, "FailureTarget")
    return has_condition or dig(obj, "status", "phase") == "Failed"


def _run_spec(obj: Object) -> Object:
    """Resuming a Job, or changing when it is cleaned up, is no reason to run it again."""
    spec = obj.get("spec") or {}
    return {k: v for k, v in spec.items() if k not in ("suspend", "ttlSecondsAfterFinished")}


def awaits_another(error: ApiError, arriving: Iterable[Ref]) -> bool:
    """Returns True if the server's error names an object that this deploy has yet to write."""
    message = error.summary
    squeezed = re.sub("(exceeded|failed)quota", "resourcequota", message.lower().replace(" ", ""))

    def is_named(ref: Ref) -> bool:
        forms = (f'"{ref.name}"', f"name {ref.name} ", f": {ref.name},", f": {ref.name}: ")
        if ref.group_kind == kinds.LIMIT_RANGE:
            # Its refusal does not name it.
            return bool(
                re.search("(usage|ratio) per (Container|Pod|PersistentVolumeClaim)", message)
            )
        return ref.kind.lower() in squeezed and any(form in message for form in forms)

    return error.status in (403, 404) and any(map(is_named, arriving))


def is_held_by_pause(planned: ObjectPlan) -> bool:
    is_paused = dig(planned.result, "spec", "paused") and planned.ref.group_kind == kinds.DEPLOYMENT
    # Reloader resumes what it has paused.
    is_paused = is_paused and not other_writers.is_paused_by_reloader(planned.result)
    return bool(is_paused) and planned.rolls and workloads.replicas(planned.result) > 0
