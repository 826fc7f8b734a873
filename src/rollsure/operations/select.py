"""Finds the live objects that kubectl-style arguments name."""

from collections.abc import Sequence
from dataclasses import dataclass

from rollsure.cluster.protocol import Query, Resource
from rollsure.core import objects, selectors, words
from rollsure.core.errors import InputError
from rollsure.core.objects import Object, Ref
from rollsure.operations import reading
from rollsure.operations.concurrency import each
from rollsure.operations.context import Context

# Known without discovery, which costs several requests.
_COMMON = (
    Resource("apps/v1", "Deployment", "deployments", True, True, ("deploy",)),
    Resource("apps/v1", "StatefulSet", "statefulsets", True, True, ("sts",)),
    Resource("apps/v1", "DaemonSet", "daemonsets", True, True, ("ds",)),
    Resource("batch/v1", "Job", "jobs", True, True),
    Resource("v1", "Service", "services", True, True, ("svc",)),
    Resource("v1", "PersistentVolumeClaim", "persistentvolumeclaims", True, True, ("pvc",)),
    Resource("networking.k8s.io/v1", "Ingress", "ingresses", True, True, ("ing",)),
    Resource("v1", "Pod", "pods", True, True, ("po",)),
)


@dataclass(frozen=True, slots=True)
class Selection:
    arguments: Sequence[str] = ()
    """`deploy/api sts/db`, `deployment api worker`, or `deploy,sts` for all of those kinds."""
    selector: str = ""
    all_namespaces: bool = False


class NotFoundError(InputError):
    code = "NotFound"

    def __init__(self, ref: Ref) -> None:
        where = f" in namespace {ref.namespace}" if ref.namespace else ""
        super().__init__(
            f"{ref} was not found{where}", fix="Check the name, -n and --context.", subject=str(ref)
        )
        self.ref = ref


async def select(context: Context, selection: Selection) -> list[Object]:
    """With no kind given: the workloads, Services, claims and Ingresses that nothing else owns."""
    selectors.parse(selection.selector)
    refs, resources = await interpret(context, selection.arguments)
    if refs and (selection.selector or selection.all_namespaces):
        raise InputError(
            "a name cannot be given together with a selector or --all-namespaces",
            fix="Give one or the other.",
        )
    if refs:
        live = await reading.read(context, refs)
        if missing := [ref for ref in refs if ref not in live]:
            raise NotFoundError(missing[0])
        return [live[ref] for ref in dict.fromkeys(refs)]

    def query(resource: Resource) -> Query:
        is_everywhere = selection.all_namespaces or not resource.namespaced
        namespace = "" if is_everywhere else context.cluster.namespace
        return Query(resource.api_version, resource.kind, namespace, selection.selector)

    if resources:
        lists = await each(map(query, resources), context.cluster.list)
        return [obj for listed in lists for obj in listed.objects]
    first, *others = map(query, _COMMON)
    found = [*(await context.cluster.list(first)).objects]
    for other, listed in zip(
        others, await each(others, lambda q: reading.try_list(context, q)), strict=True
    ):
        if listed is None:
            context.warn(f"no right to list {other.kind} objects: none is awaited")
        found += listed or ()
    return [obj for obj in found if not _is_managed(obj)]


def _is_managed(obj: Object) -> bool:
    """Its owner answers for it. An operator's Deployment is still worth awaiting."""
    return obj["kind"] in ("Pod", "Job") and bool(objects.controller_uid(obj))


async def interpret(context: Context, arguments: Sequence[str]) -> tuple[list[Ref], list[Resource]]:
    """The objects named, or else the kinds named."""
    if not arguments:
        return [], []
    if any("/" in argument for argument in arguments):
        pairs = [argument.split("/") for argument in arguments]
        if wrong := [pair for pair in pairs if len(pair) != 2 or not all(pair)]:
            raise InputError(
                f"cannot read {'/'.join(wrong[0])!r} as KIND/NAME",
                fix="Write every object as deploy/api, or write: deployment api worker.",
            )
    else:
        kinds, *names = arguments
        if not names:
            return [], [await resource_named(context, kind) for kind in kinds.split(",")]
        pairs = [[kind, name] for kind in kinds.split(",") for name in names]
    refs = []
    for kind, name in pairs:
        found = await resource_named(context, kind)
        namespace = context.cluster.namespace if found.namespaced else ""
        refs.append(Ref.to(found.api_version, found.kind, namespace, name))
    return refs, []


async def resource_named(context: Context, text: str) -> Resource:
    found = next((item for item in _COMMON if text.lower() in spellings(item)), None)
    if found is not None:
        return found
    served = await context.cluster.resources()
    found = next((item for item in served if text.lower() in spellings(item)), None)
    if found is None:
        near = words.nearest(text, (item.kind.lower() for item in served))
        raise InputError(
            f'the server doesn\'t have a resource type "{text}"',
            fix=f"Did you mean {near}?" if near else "Write the kind too, as in deployment/api.",
        )
    return found


def spellings(resource: Resource) -> set[str]:
    """deploy, deployment, deployments.apps, deployment.v1.apps and so on."""
    group, _, version = resource.api_version.rpartition("/")
    endings = ("", f".{group}", f".{version}.{group}")
    names = (resource.kind.lower(), resource.plural, *resource.short_names)
    return {f"{name}{ending}" for name in names for ending in endings}
