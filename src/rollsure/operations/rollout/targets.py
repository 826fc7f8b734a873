"""Finds what a verb's arguments name. As in kubectl, one that is missing stops no other.

`status` must start quickly, so whatever needs a Run is imported late.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from rollsure.cluster.protocol import ApiError, Cluster, Query, Resource
from rollsure.core import objects, selectors
from rollsure.core.errors import ForbiddenError, InputError, RollsureError
from rollsure.core.objects import Object, Ref
from rollsure.operations.concurrency import each

if TYPE_CHECKING:
    from rollsure.core.manifest import Manifest
    from rollsure.operations.context import Context


@dataclass(frozen=True, slots=True)
class Targets:
    arguments: Sequence[str] = ()
    """`deploy/api sts/db`, `deployment api worker`, or `deploy` for all of that kind."""
    selector: str = ""
    manifests: Sequence["Manifest"] = ()
    required_namespace: str | None = None
    """A manifest that names another namespace is an error."""


@dataclass(slots=True)
class Matches:
    objects: list[Object] = field(default_factory=list)
    errors: list[RollsureError] = field(default_factory=list)


class MissingError(ApiError):
    def __init__(self, ref: Ref, message: str) -> None:
        super().__init__(404, "NotFound", message)
        self.ref = ref


async def find(cluster: Cluster, targets: Targets) -> Matches:
    _check(targets)
    if targets.manifests:
        return await _read(cluster, await _of_manifests(cluster, targets))
    first, *names = targets.arguments
    if "/" in first:
        pairs = [argument.split("/") for argument in targets.arguments]
    else:
        pairs = [[kind, name] for kind in first.split(",") for name in names or [""]]
    if targets.selector and pairs[0][1]:
        raise InputError("name cannot be provided when a selector is specified")
    refs = []
    for kind, name in pairs:
        found = await _resource(cluster, kind)
        refs.append(
            Ref.to(found.api_version, found.kind, cluster.namespace * found.namespaced, name)
        )
    if refs[0].name:
        return await _read(cluster, refs)
    queries = (Query(ref.api_version, ref.kind, ref.namespace, targets.selector) for ref in refs)
    return Matches([obj for listed in await each(queries, cluster.list) for obj in listed.objects])


async def qualified(cluster: Cluster, ref: Ref) -> str:
    """As the API server names an object: `deployments.apps "api"`."""
    served = await cluster.resources(ref.api_version)
    plural = next((item.plural for item in served if item.kind == ref.kind), ref.kind)
    return f'{plural}{"." * bool(ref.group)}{ref.group} "{ref.name}"'


def _check(targets: Targets) -> None:
    arguments = targets.arguments
    selectors.parse(targets.selector)
    if not arguments and not targets.manifests:
        raise InputError("required resource not specified", fix="Name one, as in deploy/api.")
    if arguments and targets.manifests:
        raise InputError("resource/name arguments cannot be provided when a path is specified")
    if "" in arguments:
        raise InputError("resource name may not be empty")
    for argument in arguments if any("/" in item for item in arguments) else ():
        if "/" not in argument:
            raise InputError(
                "there is no need to specify a resource type as a separate argument when passing "
                "arguments in resource/name form"
            )
        if argument.count("/") > 1:
            raise InputError("arguments in resource/name form may not have more than one slash")
        if not all(argument.split("/")):
            raise InputError("arguments in resource/name form must have a single resource and name")


async def _resource(cluster: Cluster, text: str) -> Resource:
    for item in await cluster.resources("apps/v1"):
        if text.lower().removesuffix(".apps") in (
            item.kind.lower(),
            item.plural,
            *item.short_names,
        ):
            return item
    from rollsure.operations.select import resource_named

    return await resource_named(_silent_run(cluster), text)


async def _of_manifests(cluster: Cluster, targets: Targets) -> list[Ref]:
    from rollsure.operations.resolve import resolve

    context, namespace = _silent_run(cluster), targets.required_namespace
    resolved = await resolve(context, targets.manifests, required_namespace=namespace)
    selector = selectors.parse(targets.selector)
    given = (item.object for item in resolved.manifests)
    return [Ref.of(obj) for obj in given if selectors.matches(selector, objects.labels(obj))]


def _silent_run(cluster: Cluster) -> "Context":
    from rollsure.operations.context import Context

    # The server's warnings still go to the caller's run.
    listener, context = cluster.on_warning, Context(cluster)
    cluster.on_warning = listener
    return context


async def _read(cluster: Cluster, refs: Sequence[Ref]) -> Matches:
    found = Matches()
    for result in await each(dict.fromkeys(refs), lambda ref: _get(cluster, ref)):
        if isinstance(result, RollsureError):
            found.errors.append(result)
        else:
            found.objects.append(result)
    return found


async def _get(cluster: Cluster, ref: Ref) -> Object | RollsureError:
    try:
        if found := await cluster.get(ref):
            return found
    except (ApiError, ForbiddenError) as error:
        return error
    home = Ref("", "Namespace", "", ref.namespace)
    with suppress(ApiError, ForbiddenError):
        if ref.namespace and not await cluster.get(home):
            ref = home
    return MissingError(ref, f"{await qualified(cluster, ref)} not found")
