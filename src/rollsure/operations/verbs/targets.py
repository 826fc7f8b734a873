"""Finds what a verb's arguments name. As in kubectl, one that is missing stops no other."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from rollsure.cluster.errors import ApiError
from rollsure.cluster.protocol import Query
from rollsure.core import objects, selectors
from rollsure.core.errors import ForbiddenError, InputError, RollsureError
from rollsure.core.manifest import Manifest
from rollsure.core.objects import Object, Ref
from rollsure.operations import selection
from rollsure.operations.concurrency import each
from rollsure.operations.run import Run


@dataclass(frozen=True, slots=True)
class Targets:
    arguments: Sequence[str] = ()
    """`deploy/api sts/db`, `deployment api worker`, or `deploy` for all of that kind."""
    selector: str = ""
    manifests: Sequence[Manifest] = ()
    required_namespace: str | None = None
    """A manifest that names another namespace is an error."""


@dataclass(slots=True)
class Found:
    objects: list[Object] = field(default_factory=list)
    errors: list[RollsureError] = field(default_factory=list)


class MissingError(ApiError):
    def __init__(self, ref: Ref, message: str) -> None:
        super().__init__(404, "NotFound", message)
        self.ref = ref


async def find(run: Run, targets: Targets) -> Found:
    _check(targets)
    if targets.manifests:
        refs = await _of_manifests(run, targets)
    else:
        refs, resources = await selection.interpret(run, targets.arguments)
        if refs and targets.selector:
            raise InputError("name cannot be provided when a selector is specified")
        if resources:
            queries = [
                Query(r.api_version, r.kind, run.cluster.namespace * r.namespaced, targets.selector)
                for r in resources
            ]
            lists = await each(queries, run.cluster.list)
            return Found([obj for listed in lists for obj in listed.objects])
    found = Found()
    for result in await each(dict.fromkeys(refs), lambda ref: _get(run, ref)):
        if isinstance(result, RollsureError):
            found.errors.append(result)
        else:
            found.objects.append(result)
    run.redactor.learn(found.objects)
    return found


async def qualified(run: Run, ref: Ref) -> str:
    """As the API server names an object: `deployments.apps "api"`."""
    served = await run.cluster.resources(ref.api_version)
    plural = next((item.plural for item in served if item.kind == ref.kind), ref.kind)
    return f'{plural}{"." * bool(ref.group)}{ref.group} "{ref.name}"'


def _check(targets: Targets) -> None:
    arguments = targets.arguments
    selectors.parse(targets.selector)
    if not arguments and not targets.manifests:
        raise InputError("required resource not specified", fix="Name one, as in deploy/api.")
    if arguments and targets.manifests:
        raise InputError("resource/name arguments cannot be provided when a path is specified")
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


async def _of_manifests(run: Run, targets: Targets) -> list[Ref]:
    from rollsure.operations.resolve import resolve

    resolved = await resolve(run, targets.manifests, required_namespace=targets.required_namespace)
    selector = selectors.parse(targets.selector)
    given = (item.object for item in resolved.manifests)
    return [Ref.of(obj) for obj in given if selectors.matches(selector, objects.labels(obj))]


async def _get(run: Run, ref: Ref) -> Object | RollsureError:
    try:
        if found := await run.cluster.get(ref):
            return found
    except (ApiError, ForbiddenError) as error:
        return error
    home = Ref("", "Namespace", "", ref.namespace)
    with suppress(ApiError, ForbiddenError):
        if ref.namespace and not await run.cluster.get(home):
            ref = home
    return MissingError(ref, f"{await qualified(run, ref)} not found")
