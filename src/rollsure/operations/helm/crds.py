"""The objects of a chart's crds/. Missing ones are created, and none is ever changed or deleted."""

from collections.abc import Sequence
from dataclasses import replace

from rollsure.changes.ownership import Release
from rollsure.cluster.protocol import ApiError
from rollsure.core import kinds
from rollsure.core.manifest import Manifest
from rollsure.core.objects import Object, Ref, dig
from rollsure.diagnosis.target import Role, Target
from rollsure.operations import reading, refusals, resolve
from rollsure.operations.concurrency import each
from rollsure.operations.context import Context
from rollsure.operations.deploy.dry_run import await_discovery
from rollsure.operations.gate.gate import Gate, settings_of
from rollsure.operations.gate.tracker import Tracker
from rollsure.operations.helm import rendering
from rollsure.operations.helm.rendering import Renderer
from rollsure.operations.writes import Guard


async def template(
    context: Context, chart: Renderer, release: Release, last: Object
) -> list[Manifest]:
    """Renders the chart with no cluster, as nearly as can be to how the cluster would have it."""
    served = await context.cluster.resources()
    versions = {text for r in served for text in (r.api_version, f"{r.api_version}/{r.kind}")}
    return await chart.template(
        release.name,
        release.namespace,
        last=last,
        kube_version=await context.cluster.version(),
        api_versions=sorted(versions),
    )


async def missing(context: Context, given: Sequence[Manifest]) -> list[Manifest]:
    """Several subcharts may bring the same CRD. As in Helm, the first one counts."""
    firsts = list({Ref.of(item.object): item for item in reversed(given)}.values())[::-1]
    rendering.require_valid(firsts)
    resolved = await resolve.resolve(context, firsts)
    live = await reading.read(context, resolved.served_refs)
    return [item for item in resolved.manifests if Ref.of(item.object) not in live]


async def create(context: Context, guard: Guard, manifests: Sequence[Manifest]) -> None:
    """Returns once their kinds are served, since Helm cannot render their objects before that."""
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
    await await_discovery(context, (ref for crd in created for ref in _kinds_of(crd)))
    for manifest in (item for item in manifests if item not in crds):
        context.wrote(Ref.of(await write(manifest)), "created")


def _kinds_of(crd: Object) -> list[Ref]:
    spec, kind = crd["spec"], dig(crd, "spec", "names", "kind")
    served = (version["name"] for version in spec["versions"] if version.get("served"))
    return [Ref(spec["group"], kind, "", "", version) for version in served]
