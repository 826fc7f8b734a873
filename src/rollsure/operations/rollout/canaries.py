"""Gives `set` and `restart` their canaries. Those commands patch, where a deploy applies."""

from dataclasses import replace

from rollsure.changes import canary_partition, content, rollout_verbs
from rollsure.changes.canary import TemplateChange
from rollsure.changes.rollback import Change
from rollsure.core import kinds, merge_patch, workloads
from rollsure.core.manifest import Manifest
from rollsure.core.objects import Object
from rollsure.operations.rollout import patching
from rollsure.operations.rollout.patching import Write
from rollsure.readiness import revisions


def template_change(tried: Change) -> TemplateChange | None:
    """Returns the change that a dry run has shown, if it replaces running pods."""
    live, wanted = tried.before, tried.after
    if live is None or tried.ref.group_kind not in kinds.ROLLING or not workloads.replicas(live):
        return None
    if rollout_verbs.is_paused(wanted) or revisions.template(live) == revisions.template(wanted):
        return None
    template = workloads.template(wanted)
    return TemplateChange(manifest=Manifest(wanted), live=live, wanted=wanted, template=template)


def as_tested(write: Write, change: TemplateChange) -> Write:
    """Returns a write of exactly what the canary ran. It also ends a StatefulSet's partition."""
    patch = merge_patch.between(content.of(change.live), content.of(change.wanted))

    def revise(live: Object) -> Object:
        if not any(revisions.is_same_template(live, obj) for obj in (change.live, change.wanted)):
            raise patching.superseded(write.ref, "changed its pod template")
        return canary_partition.without_partition(merge_patch.apply(live, patch))

    return replace(write, revise=revise)
