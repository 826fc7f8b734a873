"""Searches the cluster for whatever may still need some objects."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from rollsure.changes import history, record, users
from rollsure.changes.ownership import Release
from rollsure.changes.record import RecordError
from rollsure.changes.users import Search
from rollsure.cluster.protocol import ApiError, Query
from rollsure.core import kinds, objects, words
from rollsure.core.errors import ForbiddenError, InputError
from rollsure.core.objects import Object, Ref
from rollsure.operations import concurrency, reading
from rollsure.operations.context import Context
from rollsure.operations.release.records import Records

# A custom kind whose conversion webhook is down would otherwise hold up a rollback for minutes.
_CUSTOM_KIND_TIMEOUT = 20.0


@dataclass(frozen=True, slots=True)
class FoundUsers:
    objects: list[Object] = field(default_factory=list)
    unsearched: dict[Ref, str] = field(default_factory=dict)
    """For each object whose users are not all known, the reason."""


async def find(context: Context, targets: Collection[Ref]) -> FoundUsers:
    found = FoundUsers()
    if not targets:
        return found
    searches = users.searches(targets, await context.cluster.resources(refresh=True))
    index = users.Index(targets)

    async def one(search: Search) -> tuple[list[Object], list[Query]] | None:
        if not kinds.is_custom(_query(search).group_kind):
            return await _list(context, search)
        try:
            listing = _list(context, search)
            listed, forbidden = await concurrency.within(
                context.cluster, _CUSTOM_KIND_TIMEOUT, listing
            )
        except (ApiError, TimeoutError):
            return None
        return [obj for obj in listed if any(index.uses(obj))], forbidden

    skipped, missing = [], dict[Ref, list[str]]()
    for search, result in zip(searches, await concurrency.each(searches, one), strict=True):
        name = words.plural(search.resource.kind)
        if result is None:
            found.unsearched.update(dict.fromkeys(search.targets, f"{name} could not be listed"))
            continue
        found.objects.extend(result[0])
        places = {query.namespace for query in result[1]}
        for ref in search.targets:
            if search.is_required and places & {ref.namespace, ""}:
                missing.setdefault(ref, []).append(name)
        if places and not search.is_required:
            skipped.append(name)
    for ref, names in missing.items():
        found.unsearched[ref] = f"there is no right to list {words.listing(names, most=10)}"
    if skipped:
        context.note(
            f"this account cannot list {words.listing(skipped)}, "
            "so they were not searched for references to what is deleted"
        )
    return found


def _query(search: Search, namespace: str = "") -> Query:
    return Query(search.resource.api_version, search.resource.kind, namespace)


async def _list(context: Context, search: Search) -> tuple[list[Object], list[Query]]:
    namespaces = sorted({ref.namespace for ref in search.targets})
    if not search.resource.namespaced or "" in namespaces:
        return await reading.list_with_refusals(context, [_query(search)])
    if search.is_required and _query(search).group_kind != kinds.INGRESS:
        return await reading.list_with_refusals(
            context, (_query(search, name) for name in namespaces)
        )
    # A Gateway, an Ingress or a RoleBinding can name an object in another namespace.
    return await _everywhere_or_in(context, _query(search), namespaces)


async def _everywhere_or_in(
    context: Context, query: Query, namespaces: Sequence[str]
) -> tuple[list[Object], list[Query]]:
    listed, forbidden = await reading.list_with_refusals(context, [query])
    if not forbidden:
        return listed, forbidden
    return await reading.list_with_refusals(
        context, (replace(query, namespace=name) for name in namespaces)
    )


async def other_releases(
    context: Context, release: Release, targets: Collection[Ref]
) -> dict[Ref, Release]:
    """Maps each object that another release's manifests also hold to that release."""
    if not targets:
        return {}
    namespaces = sorted({release.namespace, *(ref.namespace for ref in targets)} - {""})
    query = Query("v1", "Secret", labels=record.SHARES_LABEL)
    heads, _ = await _everywhere_or_in(context, query, namespaces)
    names = {(objects.labels(s).get(record.RELEASE_LABEL, ""), objects.namespace(s)) for s in heads}
    found = {}
    for name, namespace in sorted(names - {(release.name, release.namespace)}):
        with suppress(InputError, ForbiddenError, RecordError):
            records = await Records.load(context, Release(name, namespace), is_required=True)
            shared = history.shared(records.past)
            found.update(
                {ref: records.release for ref in targets if record.object_key(ref) in shared}
            )
    return found


async def owned_data(context: Context, candidates: Sequence[Object]) -> dict[Ref, Ref]:
    """Maps each object that owns a claim or a Secret in its namespace to one of those."""
    owners = list(filter(users.may_own_data, candidates))
    queries = [
        query
        for name in sorted(set(map(objects.namespace, owners)) - {""})
        for query in (
            Query("v1", kinds.CLAIM[1], name),
            # Records are large, and have no owner.
            Query("v1", "Secret", name, labels=f"!{record.RELEASE_LABEL}"),
        )
    ]
    listed, _ = await reading.list_with_refusals(context, queries)
    return users.owned_data(owners, listed)


async def claims(context: Context, namespaces: Collection[str]) -> list[Ref] | None:
    """Returns the claims in those namespaces, or None if listing them is forbidden."""
    queries = (Query("v1", kinds.CLAIM[1], name) for name in sorted(namespaces))
    listed, forbidden = await reading.list_with_refusals(context, queries)
    return None if forbidden else list(map(Ref.of, listed))
