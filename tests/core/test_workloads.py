import pytest

from rollsure.core import selectors, workloads
from tests.builders import config_map, job, obj, pod, service, template, workload


@pytest.mark.parametrize(
    "runner",
    [
        *(workload(kind) for kind in ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet")),
        job("true"),
        obj("batch/v1", "CronJob", "nightly", spec={"jobTemplate": job("true")}),
        pod(),
    ],
    ids=lambda runner: runner["kind"],
)
def test_the_containers_of_every_built_in_workload_are_found(runner):
    found = workloads.containers(workloads.pod_spec(runner))
    assert [container["image"] for container in found] == ["registry.test/app:2"]


@pytest.mark.parametrize(
    "other",
    [
        None,
        config_map(),
        obj("apps/v1", "Deployment", "hollow", spec=None),
        obj("example.com/v1", "Deployment", "namesake", spec={"template": template("app", 1)}),
    ],
)
def test_anything_else_has_an_empty_pod_spec(other):
    assert workloads.pod_spec(other) == {}


def test_init_containers_come_first():
    spec = {"containers": [{"name": "app"}], "initContainers": [{"name": "init"}]}
    assert [container["name"] for container in workloads.containers(spec)] == ["init", "app"]


@pytest.mark.parametrize(("given", "expected"), [(None, 1), (0, 0), (7, 7)])
def test_replicas_default_to_one_but_zero_is_zero(given, expected):
    assert workloads.replicas(workload(spec={"replicas": given})) == expected


@pytest.mark.parametrize("owner", [workload(), service()], ids=["structured", "flat"])
def test_both_forms_of_selector_read_alike(owner):
    assert selectors.to_text(workloads.selector(owner)) == "app=app"


@pytest.mark.parametrize(
    ("replicas", "rolling", "expected"),
    [
        (10, None, (3, 2)),
        (4, None, (1, 1)),
        (1, None, (1, 0)),
        (0, None, (0, 0)),
        (4, {"maxSurge": 1, "maxUnavailable": 0}, (1, 0)),
        (1, {"maxSurge": 0, "maxUnavailable": "25%"}, (0, 1)),
        (2, {"maxSurge": "200%", "maxUnavailable": 5}, (4, 2)),
        (100, {"maxSurge": "7%", "maxUnavailable": "29%"}, (7, 29)),
    ],
)
def test_rolling_limits_resolve_as_in_the_controller(replicas, rolling, expected):
    deployment = workload(spec={"replicas": replicas, "strategy": {"rollingUpdate": rolling}})
    assert workloads.rolling_limits(deployment) == expected


def test_recreate_has_no_rolling_limits():
    assert workloads.rolling_limits(workload(spec={"strategy": {"type": "Recreate"}})) == (0, 0)
