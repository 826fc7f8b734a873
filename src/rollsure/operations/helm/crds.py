"""The objects of a chart's crds/. Missing ones are created, and none is ever changed or deleted."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from rollsure.changes.ownership import Release
from rollsure.cluster.protocol import ApiError
from rollsure.core import kinds
from rollsure.core.errors import ChartError, InputError
from rollsure.core.manifest import Manifest
from rollsure.core.objects import Object, Ref
from rollsure.diagnosis.target import Role, Target
from rollsure.manifests import rendered
from rollsure.operations import reading, refusals, resolve
from rollsure.operations.concurrency import each
from rollsure.operations.context import Context
from rollsure.operations.deploy.dry_run import await_discovery
from rollsure.operations.gate.gate import Gate, settings_of
from rollsure.operations.gate.tracker import Tracker
from rollsure.operations.helm import revision_objects
from rollsure.operations.helm.renderer import Renderer
from rollsure.operations.writes import Guard


class ChartCrds(NamedTuple):
    missing: list[Manifest]
    are_required: bool = False
    """Whether the chart cannot be rendered until they exist."""


async def find(context: Context, chart: Renderer, release: Release, last: Object) -> ChartCrds:
    """Only a render shows which subcharts are switched on. `last` are the last values."""
    try:
        found = await chart.template_on_cluster(release.name, release.namespace, last)
    except ChartError as error:
        # One subchart may refuse to render without the CRDs of another.
        try:
            found = await _template_with_own_kinds(context, chart, release, last)
        except InputError:
            raise error from None
        return ChartCrds(await _missing(context, found), are_required=True)
    return ChartCrds(await _missing(context, found))


async def _template_with_own_kinds(
    context: Context, chart: Renderer, release: Release, last: Object
) -> list[Manifest]:
    own = [item.object for item in chart.all_crds()]
    served = [*await context.cluster.resources(), *resolve.defined_by(own).values()]
    versions = {text for r in served for text in (r.api_version, f"{r.api_version}/{r.kind}")}
    return await chart.template(
        release.name,
        release.namespace,
        last=last,
        kube_version=await context.cluster.version(),
        api_versions=sorted(versions),
    )


def among(manifests: Sequence[Manifest]) -> list[Manifest]:
    return list(filter(rendered.is_from_crds, manifests))


async def _missing(context: Context, found: Sequence[Manifest]) -> list[Manifest]:
    given = among(found)
    revision_objects.require_valid(given)
    resolved = await resolve.resolve(context, given)
    live = await reading.read(context, resolved.served_refs)
    return [item for item in resolved.manifests if Ref.of(item.object) not in live]


async def create(context: Context, guard: Guard, manifests: Sequence[Manifest]) -> None:
    """Returns once their kinds are served, so that Helm finds them in `.Capabilities`."""
    if not manifests:
        return

    async def write(manifest: Manifest, *, dry_run: bool = False) -> Object:
        try:
            return await guard(lambda: context.cluster.apply(manifest.object, dry_run=dry_run))
        except ApiError as error:
            raise refusals.rejected(manifest, error) from None

    crds = [item for item in manifests if Ref.of(item.object).group_kind == kinds.CRD]
    await each(crds, lambda item: write(item, dry_run=True))
    created = await each(crds, write)
    async with Tracker(context) as tracker:
        gate = Gate(context, tracker, settings_of(replace(context.policy, soak=0.0)))
        for obj, manifest in zip(created, crds, strict=True):
            context.wrote(Ref.of(obj), "created")
            gate.add(Target(obj, context.cluster.now(), role=Role.CHANGED, file=manifest.file))
        await tracker.follow(created)
        await gate.wait()
    await await_discovery(context, (Ref.to(*kind, "", "") for kind in resolve.defined_by(created)))
    for manifest in (item for item in manifests if item not in crds):
        context.wrote(Ref.of(await write(manifest)), "created")
