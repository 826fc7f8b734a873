"""Reading many objects in few requests."""

from collections import defaultdict
from collections.abc import Iterable

from rollsure.cluster.protocol import ApiError, Query
from rollsure.core.errors import ForbiddenError, InputError
from rollsure.core.objects import Object, Ref
from rollsure.operations.concurrency import each
from rollsure.operations.context import Context

# A list also brings whatever else is in the namespace, so it must save many requests.
_MOST_BY_NAME = 24


async def read(context: Context, refs: Iterable[Ref]) -> dict[Ref, Object]:
    """Those that exist."""
    by_scope = defaultdict(list)
    for ref in refs:
        by_scope[Query(ref.api_version, ref.kind, ref.namespace)].append(ref)
    large = [query for query, found in by_scope.items() if len(found) > _MOST_BY_NAME]
    live: dict[Ref, Object] = {}
    for query, listed in zip(large, await each(large, lambda q: try_list(context, q)), strict=True):
        if listed is not None:
            wanted = set(by_scope.pop(query))
            live.update((ref, obj) for obj in listed if (ref := Ref.of(obj)) in wanted)
    singles = [ref for found in by_scope.values() for ref in found]
    for ref, found in zip(singles, await each(singles, context.cluster.get), strict=True):
        if found is not None:
            live[ref] = found
    context.redactor.learn(live.values())
    return live


async def try_list(context: Context, query: Query) -> list[Object] | None:
    """None where it may not be listed, or the kind is not served."""
    try:
        return await _list_if_served(context, query)
    except ForbiddenError:
        return None


async def _list_if_served(context: Context, query: Query) -> list[Object] | None:
    try:
        return list((await context.cluster.list(query)).objects)
    except InputError:
        return None
    except ApiError as error:
        if error.status in (404, 405):
            return None
        raise


async def list_all(context: Context, queries: Iterable[Query]) -> list[Object]:
    """All that the queries give, leaving out what may not be listed."""
    return (await survey(context, queries))[0]


async def survey(context: Context, queries: Iterable[Query]) -> tuple[list[Object], list[Query]]:
    """All that the queries give, and those that were forbidden: unseen is not absent."""
    forbidden = []

    async def one(query: Query) -> list[Object] | None:
        try:
            return await _list_if_served(context, query)
        except ForbiddenError:
            forbidden.append(query)
            return None

    lists = await each(queries, one)
    return [obj for found in lists for obj in found or ()], forbidden
