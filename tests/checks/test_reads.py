import pytest

from rollsure.cluster.protocol import Listed
from rollsure.core import kinds, objects, selectors
from rollsure.core.errors import ForbiddenError, UnreachableError
from rollsure.core.manifest import Manifest
from rollsure.operations.check import read_live
from tests.builders import config_map, obj, service
from tests.checks.support import cluster, placed, sound, variable


class Shelf:
    """A cluster that can only be read, and counts how often."""

    def __init__(self, *held, refuses=lambda verb, kind: None):
        self.held = cluster(*(placed(item, "default") for item in held)).objects
        self.refuses = refuses
        self.calls = []

    def _ask(self, verb, kind):
        self.calls.append((verb, kind))
        if error := self.refuses(verb, kind):
            raise error

    async def get(self, ref):
        self._ask("get", ref.kind)
        return self.held.get(ref)

    async def list(self, query):
        self._ask("list", query.kind)
        wanted = selectors.parse(query.labels)
        found = [item for ref, item in self.held.items() if ref.group_kind == query.group_kind]
        return Listed([one for one in found if selectors.matches(wanted, objects.labels(one))], "1")


async def read(shelf, *wanted):
    return await read_live(shelf, [Manifest(item) for item in wanted], "default")


def readers(many):
    return [sound(name=f"a{n}", **variable("configMap", f"c{n}", "k")) for n in range(many)]


async def test_a_release_that_asks_nothing_reads_nothing():
    shelf = Shelf()
    await read(shelf, config_map())
    assert shelf.calls == []


async def test_a_large_release_takes_a_few_lists_and_keeps_only_what_it_names():
    shelf = Shelf(config_map("c7"), config_map("unrelated"))
    fronts = [service(f"s{n}", selector={"gone": str(n)}) for n in range(200)]
    live = await read(shelf, *readers(200), *fronts)
    listed = ["ConfigMap", "Deployment", "HorizontalPodAutoscaler", "Pod", "Service"]
    assert sorted(shelf.calls) == [("list", kind) for kind in listed]
    assert [ref.name for ref in live.objects] == ["c7"]


async def test_an_account_that_may_get_but_not_list_still_learns_what_is_named():
    shelf = Shelf(config_map("c7"), refuses=lambda verb, _: verb == "list" and ForbiddenError("no"))
    live = await read(shelf, *readers(30))
    assert [ref.name for ref in live.objects] == ["c7"]
    assert live.unread == {(kinds.SERVICE, "default"): "no", (kinds.AUTOSCALER, "default"): "no"}


async def test_a_secrets_values_are_not_kept():
    applied = {"kubectl.kubernetes.io/last-applied-configuration": "aHVudGVyMg=="}
    held = obj("v1", "Secret", "s", applied, data={"key": "aHVudGVyMg=="})
    live = await read(Shelf(held), sound(**variable("secret", "s", "key")))
    assert [list(item["data"]) for item in live.objects.values()] == [["key"]]
    assert "aHVudGVyMg" not in repr(live)


async def test_lost_contact_is_not_taken_for_an_empty_cluster():
    with pytest.raises(UnreachableError):
        await read(Shelf(refuses=lambda *_: UnreachableError("gone")), sound())
