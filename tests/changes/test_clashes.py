"""Which hand edits a manifest rules out, and how they change hands."""

import pytest

from rollsure.changes import drift, fields
from tests.builders import obj, service

HTTP, TCP = {"httpGet": {"port": 80}}, {"tcpSocket": {"port": 80}}
PROBE = {"f:readinessProbe": {"f:tcpSocket": {".": {}, "f:port": {}}, "f:timeoutSeconds": {}}}
PORT = {"f:ports": {'k:{"containerPort":81,"protocol":"TCP"}': {".": {}}}}


def pod(**container):
    return obj("v1", "Pod", "p", spec={"containers": [{"name": "app", **container}]})


def in_container(owned):
    return {"f:spec": {"f:containers": {'k:{"name":"app"}': owned}}}


def edited(item, owned, manager="kubectl-edit"):
    item["metadata"]["managedFields"] = [
        {"manager": manager, "operation": "Update", "fieldsV1": owned}
    ]
    return item


def test_only_the_clashing_field_changes_hands():
    live = edited(pod(readinessProbe=TCP | {"timeoutSeconds": 9}), in_container(PROBE))
    ours, theirs = drift.after_takeover(live, pod(readinessProbe=HTTP), ())
    assert (ours["manager"], theirs["manager"]) == ("rollsure", "kubectl-edit")
    assert theirs["fieldsV1"] == in_container({"f:readinessProbe": {"f:timeoutSeconds": {}}})
    assert ours["fieldsV1"] == in_container(
        {"f:readinessProbe": {"f:tcpSocket": {".": {}, "f:port": {}}}}
    )


@pytest.mark.parametrize(
    "wanted", [pod(), pod(readinessProbe=TCP), pod(readinessProbe="x"), pod(livenessProbe=HTTP)]
)
def test_an_edit_that_the_manifest_allows_stays(wanted):
    live = edited(pod(readinessProbe=TCP), in_container(PROBE))
    assert drift.clashes(live, wanted) == []
    assert drift.after_takeover(live, wanted, ()) == fields.entries(live)


def test_a_controllers_field_is_never_taken():
    live = edited(pod(readinessProbe=TCP), in_container(PROBE), "an-operator")
    assert drift.clashes(live, pod(readinessProbe=HTTP)) == []


@pytest.mark.parametrize(
    ("theirs", "ours", "count"), [("http", "http", 1), ("debug", "http", 0), (None, None, 0)]
)
def test_a_container_port_clashes_by_name(theirs, ours, count):
    live = edited(pod(ports=[{"containerPort": 81, "name": theirs}]), in_container(PORT))
    assert len(drift.clashes(live, pod(ports=[{"containerPort": 80, "name": ours}]))) == count


@pytest.mark.parametrize(
    ("theirs", "ours", "count"), [(None, None, 1), ("debug", None, 1), ("debug", "http", 0)]
)
def test_an_unnamed_service_port_allows_no_other(theirs, ours, count):
    owned = {"f:spec": {"f:ports": {'k:{"port":81,"protocol":"TCP"}': {".": {}}}}}
    live = edited(service(ports=[{"port": 81, "name": theirs}]), owned)
    assert len(drift.clashes(live, service(ports=[{"port": 80, "name": ours}]))) == count


def test_a_port_added_to_a_service_stays_where_the_first_was_named_for_it():
    owned = {"f:spec": {"f:ports": {'k:{"port":81,"protocol":"TCP"}': {".": {}}}}}
    live = service(ports=[{"port": 80, "name": "http"}, {"port": 81, "name": "metrics"}])
    assert drift.clashes(edited(live, owned), service(ports=[{"port": 80}])) == []
