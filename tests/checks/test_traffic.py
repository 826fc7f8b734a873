import pytest

from tests.builders import http, job, service
from tests.checks.support import (
    RECREATE,
    autoscaler,
    cluster,
    only,
    placed,
    rolling,
    rules,
    runs,
    sleeps,
    sound,
)


def with_sidecar(app, group="containers", **fields):
    sidecar = {"name": "proxy", "image": "proxy:1", **fields}
    app["spec"]["template"]["spec"].setdefault(group, []).append(sidecar)
    return app


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
def test_a_workload_with_every_safeguard_has_no_findings(kind):
    assert rules(sound(kind), service()) == []


def test_a_bare_workload_is_told_of_each_safeguard_in_its_own_numbers():
    app = sound(spec={"replicas": 4, "minReadySeconds": None}, readinessProbe=None, lifecycle=None)
    found = rules(app, service("web"))
    assert found == ["no-readiness-probe", "no-prestop", "no-min-ready-seconds"]
    assert all("each of its 4 pods" in only(r, app, service()).message.lower() for r in found)
    assert "Service/web" in only("no-prestop", app, service("web")).message


@pytest.mark.parametrize(
    "others",
    [
        [],
        [service(selector=None)],
        [service(type="ExternalName")],
        [service(publishNotReadyAddresses=True)],
        [service(ports=None, clusterIP="None")],
    ],
)
def test_a_workload_that_no_service_waits_for_needs_no_safeguards(others):
    assert rules(sound(spec=RECREATE, readinessProbe=None, lifecycle=None), *others) == []


def test_a_service_reaches_only_its_own_namespace():
    app, front = sound(lifecycle=None), placed(service(), "shop")
    assert rules(app, front) == ["service-selects-nothing"]
    assert rules(app, front, namespace="shop") == ["no-prestop"]


def test_a_live_service_counts_unless_the_release_replaces_it():
    app, live = sound(lifecycle=None), cluster(service())
    assert rules(app, live=live) == ["no-prestop"]
    assert rules(app, service(selector=None), live=live) == []


def test_a_job_behind_a_service_is_not_rolled():
    task = job("true", spec={"activeDeadlineSeconds": 60})
    assert rules(task, service(selector={"app": "job"})) == []


@pytest.mark.parametrize(
    ("app", "expected"),
    [
        (sound(readinessProbe=None, startupProbe=http()), []),
        (sound(readinessProbe={"exec": {"command": ["true"]}}), []),
        (sound(readinessProbe=None, pod={"readinessGates": [{"conditionType": "a"}]}), []),
        (sound(readinessProbe=None, livenessProbe=http()), ["no-readiness-probe"]),
        (with_sidecar(sound()), []),
        (with_sidecar(sound(readinessProbe=None), readinessProbe=http()), []),
        (
            with_sidecar(sound(readinessProbe=None), readinessProbe=http(port=99)),
            ["no-readiness-probe"],
        ),
        (with_sidecar(sound(lifecycle=None), lifecycle=sleeps(5)), ["no-prestop"]),
        (sound(lifecycle=runs("/wait-shutdown")), []),
        (sound(lifecycle=sleeps(0)), ["no-prestop"]),
        (sound(lifecycle={"preStop": {"tcpSocket": {"port": 80}}}), ["no-prestop"]),
    ],
)
def test_a_safeguard_counts_where_it_guards_the_serving_container(app, expected):
    assert rules(app, service()) == expected


def test_the_prestop_fix_makes_room_in_a_short_grace_period():
    app = sound(lifecycle=None, pod={"terminationGracePeriodSeconds": 5})
    assert "from 5 to 10" in only("no-prestop", app, service()).fix


@pytest.mark.parametrize(
    ("hook", "expected"),
    [
        (sleeps(29), []),
        (sleeps(30), ["short-grace-period"]),
        (sleeps(31), ["sleep-exceeds-grace-period"]),
        (runs("/bin/sleep", "45"), ["short-grace-period"]),
        (runs("sleep", "1m"), ["short-grace-period"]),
        (runs("sh", "-c", "sleep 20; nginx -s quit && sleep 15"), ["short-grace-period"]),
        (runs("sh", "-c", "sleep 0.5"), []),
        (runs("sh", "-c", "echo sleep 99"), []),
        (runs("sh", "-c", "if a; then b; sleep 20; else c; sleep 20; fi"), []),
        (runs("sh", "-c", "sleep $DRAIN"), []),
    ],
)
def test_a_sleep_must_end_within_the_default_grace_period(hook, expected):
    assert rules(sound(lifecycle=hook, pod={"terminationGracePeriodSeconds": None})) == expected


@pytest.mark.parametrize(
    ("kind", "spec", "words"),
    [
        ("Deployment", RECREATE, "Recreate stops all 2 pods"),
        ("Deployment", {"replicas": 1, **rolling(0)}, "With no surge"),
        ("Deployment", {"replicas": 1, **rolling(1, 1)}, "(1) lets the only pod stop"),
        ("Deployment", {"replicas": 3, **rolling(1, "100%")}, "(100%) lets all 3 pods stop"),
        ("StatefulSet", {"replicas": 1}, "its only pod"),
        ("DaemonSet", rolling(0, "100%", "updateStrategy"), "every node"),
    ],
)
def test_a_strategy_that_stops_every_pod_is_an_outage(kind, spec, words):
    assert words in only("no-pods-available", sound(kind, spec), service()).message


@pytest.mark.parametrize(
    ("kind", "spec"),
    [
        ("Deployment", {"replicas": 1}),
        ("Deployment", {"replicas": 2, **rolling(0)}),
        ("Deployment", {"replicas": 3, **rolling(1, "99%")}),
        ("StatefulSet", {"replicas": 1, "updateStrategy": {"type": "OnDelete"}}),
        ("StatefulSet", {"replicas": 1, "updateStrategy": {"rollingUpdate": {"partition": 1}}}),
    ],
)
def test_a_strategy_that_keeps_a_pod_is_not(kind, spec):
    assert rules(sound(kind, spec), service()) == []


def test_an_autoscaled_workload_is_judged_at_its_least_size():
    app = sound(spec={"replicas": None, **rolling(1, 1)})
    assert rules(app, service(), autoscaler(least=1)) == ["no-pods-available"]
    assert rules(app, service(), autoscaler(least=2)) == []
