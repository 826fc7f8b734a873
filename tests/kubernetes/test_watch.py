"""A watch misses nothing, whatever happens to its connection."""

import asyncio
from contextlib import aclosing
from dataclasses import replace

import pytest

from rollsure.cluster.protocol import Changed, Contact, Listed
from rollsure.core.errors import ForbiddenError, UnreachableError
from rollsure.kubernetes.client import connect
from rollsure.kubernetes.settings import Timings
from tests.faults import status
from tests.kubernetes.fake import LIST, MAPS, ONE, WATCH, config_map, denied, event, page, until

A, A2, B = config_map("a", "2"), config_map("a", "3"), config_map("b", "4")
EMPTY = Listed([], "1")
NAMED = replace(MAPS, fields="metadata.name=a")
QUICK_POLLS = Timings(poll_interval=0.02)


@pytest.fixture
def timings():
    return QUICK_POLLS


async def take(watch, count):
    """Leaves out Contact, which a busy machine can cause."""
    items = []
    async with aclosing(watch), asyncio.timeout(30):
        async for item in watch:
            items += [] if isinstance(item, Contact) else [item]
            if len(items) == count:
                break
    return items


def versions(api):
    return [seen.query["resourceVersion"] for seen in api.seen(WATCH)]


@pytest.mark.parametrize("then", ["end", "cut"])
async def test_it_resumes_from_the_last_whole_event_or_bookmark(api, cluster, then):
    api.stream(WATCH, event("ADDED", A), event("MODIFIED", A2)[:30], then=then)
    api.stream(WATCH, event("BOOKMARK", {"metadata": {"resourceVersion": "7"}}), then=then)
    api.stream(WATCH, event("DELETED", A2))
    assert await take(cluster.watch(MAPS), 3) == [EMPTY, Changed(A), Changed(A2, deleted=True)]
    assert versions(api) == ["1", "2", "7"]


@pytest.mark.parametrize("inside_200", [True, False])
@pytest.mark.parametrize(
    "refusal", [status(410), status(504, "Timeout: Too large resource version: 9, current: 3")]
)
async def test_it_lists_again_when_its_version_cannot_be_served(api, cluster, refusal, inside_200):
    if inside_200:
        api.stream(WATCH, event("ERROR", refusal), then="end")
    else:
        api.answer(WATCH, refusal["code"], refusal, retry_after=1)
    api.answer(LIST, 200, page(A, version="3"), skip=1)
    api.stream(WATCH, event("ADDED", B))
    assert await take(cluster.watch(MAPS), 3) == [EMPTY, Listed([A], "3"), Changed(B)]
    assert versions(api) == ["1", "3"]


async def test_a_line_may_be_huge_and_split_anywhere(api, cluster):
    big = config_map(text="é" * 1_000_000)
    data = event("ADDED", big) + event("ADDED", B)
    api.stream(WATCH, data[:700_001], data[700_001:-5], data[-5:])
    assert await take(cluster.watch(MAPS), 3) == [EMPTY, Changed(big), Changed(B)]


@pytest.mark.parametrize(
    "junk", [b"<html>\n", event("ERROR", status(500, "etcdserver: no leader"))]
)
async def test_a_fault_in_the_stream_reopens_it(api, cluster, junk):
    api.stream(WATCH, junk)
    api.stream(WATCH, event("ADDED", A))
    assert await take(cluster.watch(MAPS), 2) == [EMPTY, Changed(A)]


@pytest.mark.parametrize("timings", [Timings(watch_span=0, watch_grace=0.2)])
async def test_a_silent_stream_is_reopened(api, cluster):
    api.stream(WATCH)
    api.stream(WATCH, event("ADDED", A))
    assert await take(cluster.watch(MAPS), 2) == [EMPTY, Changed(A)]


@pytest.mark.parametrize("timings", [Timings(watch_reopen=20)])
async def test_a_break_that_mends_at_once_is_not_reported(api, cluster):
    api.stream(WATCH, then="cut")
    api.stream(WATCH, event("ADDED", A))
    async with aclosing(cluster.watch(MAPS)) as watch:
        assert [await anext(watch), await anext(watch)] == [EMPTY, Changed(A)]


@pytest.mark.parametrize("timings", [Timings(watch_settled=20)])
async def test_contact_is_back_only_once_what_was_missed_is_known(api, cluster):
    async with aclosing(cluster.watch(MAPS)) as watch:
        await anext(watch)
        with api.refusing():
            assert await anext(watch) == Contact(lost=True, reason="connection refused")
            api.expire_watch()
            api.answer(LIST, 200, page(A, version="3"))
            api.stream(WATCH, event("ADDED", B))
        found = [await anext(watch) for _ in range(3)]
    assert found == [Listed([A], "3"), Changed(B), Contact(lost=False)]


async def test_contact_comes_back_on_a_quiet_watch_too(api, cluster):
    async with aclosing(cluster.watch(MAPS)) as watch:
        await anext(watch)
        with api.refusing():
            assert (await anext(watch)).lost
        assert await anext(watch) == Contact(lost=False)


@pytest.mark.parametrize("fault", ["503", "empty", "error"])
async def test_patience_ends_without_hammering_the_server(api, fault):
    if fault == "503":
        api.answer(WATCH, 503, times=None)
    else:
        body = event("ERROR", status(500)) if fault == "error" else b""
        api.answer(WATCH, 200, body, times=None)
    contacts = []
    async with connect(api.kubeconfig(), patience=1.5, timings=QUICK_POLLS) as cluster:
        with pytest.raises(UnreachableError, match="lost contact"):
            async for item in cluster.watch(MAPS):
                contacts += [item.lost] if isinstance(item, Contact) else []
    assert contacts in ([True], [])
    assert len(api.seen(WATCH)) < 25


async def test_from_now_reads_one_object_and_filters_only_the_watch(api, cluster):
    api.answer(LIST, 200, page(A, version="3", more="x"))
    api.stream(WATCH, event("ADDED", B))
    query = replace(MAPS, labels="app in (a,b)", fields="type=Warning")
    assert await take(cluster.watch(query, from_now=True), 2) == [Listed((), "3"), Changed(B)]
    assert [seen.query for seen in api.seen(LIST)] == [{"limit": "1"}]
    sent = api.seen(WATCH)[0].query
    assert (sent["labelSelector"], sent["fieldSelector"]) == (query.labels, query.fields)


async def test_without_the_right_to_watch_it_polls_and_says_so_once(api, cluster, warnings):
    api.answer(WATCH, 403, denied("watch"))
    api.answer(LIST, 200, page(A), times=3)
    api.answer(LIST, 200, page(A2))
    found = await take(cluster.watch(MAPS), 4)
    assert [item.objects for item in found] == [[A], [A], [A2], []]
    assert warnings == ['cannot watch configmaps in namespace "shop"; polling each second']


async def test_polling_from_now_misses_nothing_since_the_first_listed(api, cluster):
    api.answer(WATCH, 403, denied("watch"))
    api.answer(
        r"limit=1$|resourceVersion=2&resourceVersionMatch", 200, page(A, version="2"), times=2
    )
    api.answer(LIST, 200, page(A, B))
    api.answer(LIST, 200, page(B))
    found = await take(cluster.watch(MAPS, from_now=True), 3)
    assert found == [Listed((), "2"), Changed(B), Changed(A, deleted=True)]


async def test_without_the_right_to_list_one_name_is_polled_by_get(api, cluster, warnings):
    api.answer(LIST, 403, denied("list"), times=None)
    api.answer(ONE, 404)
    api.answer(ONE, 200, A)
    assert await take(cluster.watch(NAMED), 2) == [Listed((), ""), Listed([A], "2")]
    assert len(warnings) == 1


@pytest.mark.parametrize(("query", "verb"), [(MAPS, "list"), (NAMED, "get")])
async def test_with_no_way_to_read_it_is_forbidden(api, cluster, warnings, query, verb):
    api.answer(LIST, 403, denied("list"), times=None)
    api.answer(ONE, 403, denied("get"), times=None)
    with pytest.raises(ForbiddenError, match=f"may not {verb}"):
        await take(cluster.watch(query), 1)
    assert warnings == []


async def test_closing_frees_the_connection(api, cluster):
    api.stream(WATCH, event("ADDED", A))
    await take(cluster.watch(MAPS), 2)
    await until(lambda: api.connections == 0)


async def test_cancelling_frees_the_connection(api, cluster):
    task = asyncio.create_task(take(cluster.watch(MAPS), 2))
    await until(lambda: api.seen(WATCH))
    task.cancel()
    await until(lambda: api.connections == 0)
    assert task.cancelled()
