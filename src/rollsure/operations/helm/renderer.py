"""What the operations need of a chart. `manifests/chart.py` provides it, by running Helm."""

from collections.abc import Sequence
from typing import Protocol

from rollsure.core.manifest import Manifest
from rollsure.core.objects import Object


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
