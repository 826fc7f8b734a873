"""Whether an object was edited by hand since the last good deploy.

A restart, a pause, a rotated Secret value and a replica count other than zero are no such edit.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from rollsure.changes import content, fields, hooks, kept, object_plan, record
from rollsure.changes.fields import Conflict
from rollsure.changes.record import Body
from rollsure.core import kinds, objects, workloads
from rollsure.core.objects import Object, Ref, dig
from rollsure.core.redaction import LAST_APPLIED
from rollsure.readiness import revisions

_TEMPLATE = ("spec", "template")
_NO_EDIT = (".spec.replicas", ".spec.paused", ".immutable", ".status")
_NOTES = (LAST_APPLIED, "kubernetes.io/change-cause", "rollsure/", "helm.sh/")
_METADATA = (".metadata.annotations.", ".metadata.labels.")
_TEMPLATE_NOTES = ".spec.template.metadata.annotations."
# Controllers take their settings for these kinds from annotations and labels.
_SET_BY_METADATA = (kinds.SERVICE, kinds.INGRESS, kinds.SERVICE_ACCOUNT)


@dataclass(frozen=True, slots=True)
class HandEdits:
    """What a rollback takes back besides the fields that its manifests name."""

    since: float
    """When the last good deploy ended."""
    scaled_to_zero: Mapping[Ref, int] = field(default_factory=dict)
    """The size that each such workload had."""

    def managers(self, live: Object) -> tuple[str, ...]:
        """The kubectl commands whose additions to the object are removed."""
        found = (*fields.left_by_hand(live), *additions(live, self.since))
        return tuple(item.manager for item in found)


def editable(body: Body) -> list[Object]:
    """The manifests that a rollback would apply."""
    return [
        obj
        for obj in body.manifests
        if not (hooks.is_hook(obj) or kept.reason(obj, deleting=False))
    ]


def additions(live: Object, since: float) -> list[Conflict]:
    """The fields that kubectl commands have set since then, which change what the object does."""
    kind = objects.group_kind(live)

    def matters(path: str) -> bool:
        if path.startswith(_METADATA) and kind in _SET_BY_METADATA:
            return not any(note in path for note in _NOTES)
        is_exempt = path.startswith((".metadata", *_NO_EDIT)) or fields.is_restart(path)
        return not is_exempt and kind != kinds.SECRET

    return [item for item in fields.set_by_hand_since(live, since) if matters(item.field)]


def is_edited(live: Object, restored: Object, since: float, deploys: Sequence[Body]) -> bool:
    """`restored` is what applying the last good deploy's manifest would make of the live object.

    An edit that leads back to one of the `deploys`, as `kubectl rollout undo` does, is a rollback
    that someone has begun, and does not count.
    """
    ref, added = Ref.of(live), additions(live, since)
    now, then = _comparable(live), _comparable(restored)
    if ref.group_kind in kinds.CONFIG:
        versions = (obj for body in deploys for obj in body.manifests if Ref.of(obj) == ref)
        if any(content.data(obj) == content.data(live) for obj in versions):
            return bool(now["metadata"] != then["metadata"])
    if ref.group_kind in kinds.ROLLING:
        known = [body.templates.get(record.object_key(ref)) for body in deploys]
        digest = record.template_digest(live)
        # An edit of the template's annotations leaves the digest as it is, and still counts.
        is_undone = digest in known and digest != record.template_digest(restored)
        if is_undone:
            now, then = (content.with_value(obj, _TEMPLATE, None) for obj in (now, then))
        if digest in known:
            added = [
                item
                for item in added
                if not item.field.startswith(".spec.template")
                or (item.field.startswith(_TEMPLATE_NOTES) and not is_undone)
            ]
    return bool(added) or now != then


def _comparable(obj: Object) -> Object:
    found, kind = content.of(obj), objects.group_kind(obj)
    notes = {
        key: value
        for key, value in found["metadata"]["annotations"].items()
        if not key.startswith(_NOTES)
    }
    found = content.with_value(found, ("metadata", "annotations"), notes)
    if kind == kinds.SECRET:
        return {**found, "data": sorted(content.data(obj))}
    if kind not in kinds.SERVING:
        return found
    template = revisions.template(obj)
    notes = {k: v for k, v in objects.annotations(template).items() if not fields.is_restart(k)}
    template = content.with_value(template, ("metadata", "annotations"), notes)
    spec = {k: v for k, v in obj["spec"].items() if k not in ("replicas", "paused")}
    return {**found, "spec": {**spec, "template": template}}


def scaled_to_zero(
    deployed: Body, live: Mapping[Ref, Object], autoscalers: Iterable[Object]
) -> dict[Ref, int]:
    """The workloads that a person has stopped, each with the size that it was deployed at."""
    by_keda = object_plan.autoscaled(filter(_is_keda, (*deployed.manifests, *autoscalers)))
    found = {}
    for manifest in editable(deployed):
        ref = Ref.of(manifest)
        if ref.group_kind not in kinds.SERVING or ref not in live or workloads.replicas(live[ref]):
            continue
        # Scaling to zero leaves the field with no owner, unless a controller wrote it directly.
        owners = fields.managers(live[ref], *object_plan.REPLICAS)
        is_ours = bool(fields.entries(live[ref])) and fields.would_drop(
            live[ref], *object_plan.REPLICAS
        )
        is_by_hand = not is_ours and all(map(fields.is_by_hand, owners))
        count = deployed.replicas.get(record.object_key(ref), dig(manifest, *object_plan.REPLICAS))
        if count and is_by_hand and (ref.kind, ref.namespace, ref.name) not in by_keda:
            found[ref] = count
    return found


def _is_keda(obj: Object) -> bool:
    """KEDA scales an idle workload to zero, which an ordinary autoscaler never does."""
    owners = dig(obj, "metadata", "ownerReferences", default=())
    return any(item.get("kind") == "ScaledObject" for item in (obj, *owners))
