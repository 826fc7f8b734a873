"""Creates a release's namespace. That comes before the lock, which is kept in it."""

from dataclasses import replace

from rollsure.changes.ownership import Release
from rollsure.cluster.protocol import ApiError
from rollsure.core.errors import ForbiddenError
from rollsure.core.manifest import Manifest
from rollsure.core.objects import Object, Ref
from rollsure.operations import reading, refusals
from rollsure.operations.context import Context
from rollsure.operations.deploy import compare
from rollsure.operations.options import DeployOptions
from rollsure.operations.release.records import Records
from rollsure.operations.resolve import Resolved


def ref(release: Release) -> Ref:
    return Ref("", "Namespace", "", release.namespace)


def added_to(resolved: Resolved, release: Release) -> Resolved:
    if ref(release) in resolved.served_refs:
        return resolved
    bare = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": release.namespace}}
    return replace(resolved, manifests=[Manifest(bare), *resolved.manifests])


async def is_missing(context: Context, release: Release) -> bool:
    """An account that may not even read the namespace has its rights inside it, so it exists."""
    try:
        return await context.cluster.get(ref(release)) is None
    except ForbiddenError:
        return False


async def create(
    context: Context, release: Release, resolved: Resolved, options: DeployOptions
) -> Object:
    """Everything is dry-run first, so that a refused manifest leaves no empty namespace.

    If the manifests do not hold the namespace, it belongs to no release.
    """
    home = ref(release)
    is_own = home in resolved.served_refs
    resolved = added_to(resolved, release)
    live = await reading.read(context, (r for r in resolved.served_refs if r != home))
    records = Records(context, release, [])
    plans = await compare.plan_objects(context, records, resolved, live, options)
    planned = next(p for p in plans if p.ref == home)
    body = planned.body if is_own else planned.manifest.object
    try:
        await (context.cluster.apply(body) if is_own else context.cluster.create(body))
    except ApiError as error:
        # Another release may be making the same namespace.
        if error.reason != "AlreadyExists":
            raise refusals.rejected(planned.manifest, error) from None
    context.wrote(home, "created")
    return body
