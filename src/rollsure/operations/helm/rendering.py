"""What the operations need of a chart, and the objects in a record that Helm has rendered."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from rollsure.changes.helm.hooks import Hook, with_valid_weight
from rollsure.changes.helm.revision import Revision
from rollsure.changes.ownership import HelmRelease
from rollsure.core import hook_annotations
from rollsure.core.manifest import Manifest
from rollsure.core.objects import Object
from rollsure.manifests import rendered, validate
from rollsure.operations import resolve


class Renderer(Protocol):
    """A chart with its values. No method changes the cluster."""

    has_crds: bool
    credentials: Sequence[str]
    """The values that must reach no output."""
    warnings: Sequence[str]

    async def render(self, name: str, namespace: str, *, is_install: bool, last: Object) -> Object:
        """Returns Helm's record of the next revision. `last` is the one before it, if any."""

    async def template_on_cluster(self, name: str, namespace: str, last: Object) -> list[Manifest]:
        """Returns the objects, with the hooks and crds/. `last` are the last revision's values."""

    async def template(
        self,
        name: str,
        namespace: str,
        *,
        last: Object,
        kube_version: str,
        api_versions: Sequence[str],
    ) -> list[Manifest]:
        """Like `template_on_cluster`, with these capabilities and no `lookup`."""

    def located(self, manifest: Manifest) -> Manifest:
        """Gives it the path of its template, if that is a file on this machine."""

    def all_crds(self) -> list[Manifest]:
        """Returns the objects of crds/, also those of the subcharts that are switched off."""


def manifests_of(revision: Revision) -> list[Manifest]:
    """An object with Argo CD's hook annotation gets Helm's marks now, which make it no hook."""
    record = revision.record
    return [
        replace(item, object=HelmRelease(record["name"], record["namespace"]).mark(item.object))
        if hook_annotations.argo_cd_annotation(item.object) is not None
        else item
        for item in rendered.read(record.get("manifest", ""), f"<chart {revision.chart}>")
    ]


def hooks_of(revision: Revision) -> list[Hook]:
    return [
        Hook(with_valid_weight(manifest), place)
        for place, entry in enumerate(revision.record.get("hooks") or ())
        for manifest in rendered.read(entry["manifest"], str(entry.get("path", "")))
    ]


def require_valid(manifests: Sequence[Manifest], hooks: Sequence[Hook] = ()) -> None:
    """Unlike other objects, two hooks may have one name."""
    for group in (manifests, *([hook.manifest] for hook in hooks)):
        validate.release(group)
        if group:
            resolve.validate(group)
