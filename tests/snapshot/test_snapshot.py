from rollsure.cluster import queries
from rollsure.cluster.protocol import Listed, Query
from rollsure.cluster.snapshot import Snapshot
from rollsure.core import kinds
from rollsure.core.objects import Ref
from tests.builders import job, workload

PODS = Query("v1", "Pod", "shop", labels="app=web")


def pod(name, version, app="web", **metadata):
    base = {"name": name, "namespace": "shop", "uid": name, "labels": {"app": app}}
    metadata = base | {"resourceVersion": str(version)} | metadata
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata}


def names(snapshot):
    return sorted(item["metadata"]["name"] for item in snapshot.all(kinds.POD, "shop"))


def test_a_late_reply_does_not_undo_what_a_watch_brought():
    snapshot = Snapshot([pod("a", 10)])
    assert not snapshot.put(pod("a", 9))
    snapshot.remove(pod("a", 11))
    assert not snapshot.put(pod("a", 10))
    assert names(snapshot) == []
    assert snapshot.last_seen(Ref.of(pod("a", 0))) == pod("a", 11)


def test_a_list_removes_only_what_it_could_have_held():
    snapshot = Snapshot([pod("gone", 5), pod("newer", 30), pod("other", 5, app="db")])
    snapshot.replace(PODS, Listed([pod("kept", 6)], "20"))
    assert names(snapshot) == ["kept", "newer", "other"]


def test_unread_is_not_absent():
    snapshot, ref = Snapshot(), Ref("", "Secret", "shop", "db")
    assert not snapshot.knows(ref)
    snapshot.mark_absent(ref)
    assert snapshot.knows(ref)


def test_children_are_found_by_uid_and_not_by_name():
    def owned_by(uid):
        return [
            {
                "apiVersion": "apps/v1",
                "kind": "ReplicaSet",
                "name": "web",
                "uid": uid,
                "controller": True,
            }
        ]

    mine = pod("mine", 1, ownerReferences=owned_by("now"))
    snapshot = Snapshot([mine, pod("namesake's", 1, ownerReferences=owned_by("earlier"))])
    assert snapshot.children({"metadata": {"uid": "now"}}, kinds.POD) == [mine]
    assert snapshot.lineage(mine)[-1] == Ref("apps", "ReplicaSet", "shop", "web")


def test_watches_are_counted_in_kinds_and_not_in_objects():
    many = [workload(name=f"app-{number}") for number in range(500)] + [job("true")]
    needed = queries.for_refs(map(Ref.of, many)) + queries.for_children(many)
    assert sorted(query.kind for query in needed) == [
        "Deployment",
        "Job",
        "Pod",
        "Pod",
        "ReplicaSet",
    ]
    assert all(query.labels for query in needed if query.kind == "Pod")
