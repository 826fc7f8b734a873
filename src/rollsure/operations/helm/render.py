"""Has Helm render the next revision of a release, and reads what it has rendered."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from rollsure.changes.helm import history, revision
from rollsure.changes.helm.hooks import Hook, Hooks
from rollsure.changes.helm.revision import Revision, Status
from rollsure.changes.ownership import Release
from rollsure.core import helm_values, hook_annotations
from rollsure.core.errors import ChartError, KindNotServedError
from rollsure.core.manifest import Manifest
from rollsure.core.objects import Object
from rollsure.manifests import rendered
from rollsure.operations import writes
from rollsure.operations.context import Context
from rollsure.operations.helm import crds, records, rendering
from rollsure.operations.helm.options import HelmOptions
from rollsure.operations.helm.rendering import Renderer
from rollsure.operations.writes import Guard


@dataclass(frozen=True, slots=True)
class Rendered:
    manifests: list[Manifest]
    hooks: Hooks
    revision: Revision | None = None
    """None for a dry run that had to be rendered with no cluster."""
    created: Sequence[Object] = ()
    """What was created before the deploy could be planned."""

    @property
    def with_hooks(self) -> list[Manifest]:
        return [*self.manifests, *(hook.manifest for hook in self.hooks.due)]


class ChartRender:
    """One render of a chart for a release with those revisions."""

    def __init__(
        self,
        context: Context,
        chart: Renderer,
        release: Release,
        revisions: Sequence[Revision],
        options: HelmOptions,
    ) -> None:
        self._context, self._chart, self._release, self._options = context, chart, release, options
        self._revisions = revisions
        self._is_install = history.is_install(options.command, release, revisions)
        last = None if self._is_install else history.deployed(revisions) or revisions[-1]
        self._last_values: Object = last.values if last else {}
        inherited = {} if self._is_install else revisions[-1].labels
        self._labels = revision.merged_labels(inherited, options.labels)
        context.redactor.learn_values(chart.credentials)

    async def for_deploy(self, guard: Guard = writes.unguarded) -> Rendered:
        """Creates the missing objects of crds/ first."""
        missing = await self._missing_crds()
        await crds.create(self._context, guard, missing)
        return replace(await self._on_server(), created=[item.object for item in missing])

    async def for_plan(self) -> Rendered:
        """Writes nothing. The missing objects of crds/ are among the manifests."""
        new_crds = await self._missing_crds()
        last = self._revisions[-1] if self._revisions else None
        if last and (last.is_pending or last.status == Status.UNINSTALLING):
            found = await self._offline(f"revision {last.number} is {last.status}")
        else:
            try:
                found = await self._on_server()
            except KindNotServedError:
                if not new_crds:
                    raise
                found = await self._offline("its CRDs do not exist yet")
        return replace(found, manifests=[*new_crds, *found.manifests])

    async def _missing_crds(self) -> list[Manifest]:
        """Only a render shows which subcharts are switched on. It also finds a template's error."""
        context, chart = self._context, self._chart
        if not (chart.has_crds and self._options.creates_crds):
            return []
        try:
            found = await crds.template(context, chart, self._release, self._last_values)
        except ChartError:
            # The chart may only have needed `lookup`. If it is at fault, this says so.
            if not self._is_install:
                return []
            with suppress(KindNotServedError):
                await self._record()
            return await crds.missing(context, chart.all_crds())
        return await crds.missing(context, list(filter(rendered.is_from_crds, found)))

    async def _record(self) -> Object:
        name, namespace, last = self._release.name, self._release.namespace, self._last_values
        return await self._chart.render(name, namespace, is_install=self._is_install, last=last)

    async def _on_server(self) -> Rendered:
        record = await self._record()
        for warning in self._chart.warnings:
            self._context.warn(f"Helm says: {warning}")
        number = self._revisions[-1].number + 1 if self._revisions else 1
        if not self._is_install and record["version"] != number:
            raise records.lost_to_another_writer(self._release, number)
        # Helm renders every install as revision 1, even one that follows an uninstall.
        item = Revision({**record, "version": number}, self._labels)
        self._context.redactor.learn_values(helm_values.credentials(item.values))
        item = item.with_status(*history.pending_status(is_install=self._is_install))
        revision.to_secret(item, 0.0)  # This refuses a record that is too large.
        return replace(
            self._read(rendering.manifests_of(item), rendering.hooks_of(item)), revision=item
        )

    async def _offline(self, reason: str) -> Rendered:
        self._context.warn(
            f"Helm cannot render the chart against the cluster, since {reason}. So this plan "
            "comes from `helm template`, for which `lookup` finds nothing"
        )
        found = await crds.template(self._context, self._chart, self._release, self._last_values)
        found = [item for item in found if not rendered.is_from_crds(item)]
        hooks = [Hook(item) for item in found if hook_annotations.is_helm_hook(item.object)]
        return self._read([m for m in found if not hook_annotations.is_helm_hook(m.object)], hooks)

    def _read(self, manifests: list[Manifest], found: Sequence[Hook]) -> Rendered:
        self._context.redactor.learn(m.object for m in (*manifests, *(h.manifest for h in found)))
        hooks = Hooks(
            "install" if self._is_install else "upgrade", found if self._options.runs_hooks else ()
        )
        rendering.require_valid(manifests, hooks.due)
        return Rendered(manifests, hooks)
