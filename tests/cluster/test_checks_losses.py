"""A manifest that a rule flags really loses requests, and the fix that it suggests cures that."""

import json
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.builders import SERVE, service, sh
from tests.checks import load
from tests.checks.support import RECREATE, rolling, rules, runs, sleeps, sound

SLOW = "/cgi-bin/slow"
ONE = {"replicas": 1}


def answers_in(seconds):
    """Under steady load such an app always has requests in flight, and drops them on SIGTERM."""
    script = rf"#!/bin/sh\nsleep {seconds}\nprintf \047Content-Type: text/plain\\r\\n\\r\\nok\047"
    return sh(f"mkdir /www/cgi-bin; printf '{script}' >/www{SLOW}; chmod +x /www{SLOW}; {SERVE}")


def front(name, **spec):
    return service(name, selector={"app": name}, **spec)


def address(kubectl, name):
    return kubectl.get(f"service/{name}")["spec"]["clusterIP"]


@contextmanager
def requests(kubectl, name, path="/"):
    """Load through the Service for as long as the block runs; then the list holds each outcome."""
    argv = [*kubectl.lab.inside, sys.executable, "-S", load.__file__, address(kubectl, name), path]
    outcomes = []
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as sender:
        assert sender.stdout.readline() == "started\n"
        yield outcomes
        outcomes += json.loads(sender.communicate()[0])


def answers(kubectl, name):
    with requests(kubectl, name) as outcomes:
        pass
    return all(outcomes)


def is_on(kubectl, name, tag, replicas):
    """Every pod is ready and has that tag, so those of any other have exited."""
    pods = kubectl.items("pods", f"app={name}")
    statuses = [pod["status"].get("containerStatuses", [{}])[0] for pod in pods]
    images = [pod["spec"]["containers"][0]["image"] for pod in pods]
    is_ready = all(status.get("ready") for status in statuses)
    return is_ready and images == [f"registry.test/app:{tag}"] * replicas


def versions(tag, flawed, fixed, **shared):
    return {
        name: sound(name=name, tag=tag, **{"spec": ONE} | shared | fields)
        for name, fields in (("flawed", flawed), ("fixed", fixed))
    }


def await_rollout(kubectl, tag, apps):
    sizes = {name: app["spec"]["replicas"] for name, app in apps.items()}
    kubectl.eventually(lambda: all(is_on(kubectl, n, tag, sizes[n]) for n in apps), 180)


def install(kubectl, apps):
    kubectl.apply(map(front, apps), apps.values())
    await_rollout(kubectl, 1, apps)
    kubectl.eventually(lambda: all(answers(kubectl, name) for name in apps))


def flagged(apps):
    return {name: rules(app, front(name)) for name, app in apps.items()}


@pytest.mark.parametrize(
    ("rule", "flawed", "fixed"),
    [
        pytest.param("no-readiness-probe", {"readinessProbe": None}, {}, id="probe"),
        *(
            pytest.param(
                "no-pods-available",
                {"spec": ONE | strategy},
                {"spec": ONE | rolling(1, 0)},
                id=name,
            )
            for name, strategy in (
                ("recreate", RECREATE),
                ("no-surge", rolling(0, "25%")),
                ("all-unavailable", rolling(1, 1)),
            )
        ),
        pytest.param(
            "no-pods-available",
            {"kind": "StatefulSet"},
            {"kind": "StatefulSet", "spec": {"replicas": 2}},
            id="statefulset",
        ),
    ],
)
def test_a_slow_start_loses_requests_until_it_is_fixed(kubectl, cue, rule, flawed, fixed):
    slow = sh(f"trap exit TERM; {cue.AWAIT}; {SERVE}")
    after = versions(2, flawed, fixed, command=slow, **cue.mount)
    assert flagged(after) == {"flawed": [rule], "fixed": []}

    install(kubectl, versions(1, flawed, fixed))
    with requests(kubectl, "fixed") as cured:
        kubectl.apply(after.values())
        kubectl.eventually(lambda: not answers(kubectl, "flawed"), 120, every=1)
        cue.give()
        await_rollout(kubectl, 2, after)

    assert len(cured) > 40
    assert all(cured)


@pytest.mark.parametrize(
    ("rule", "flawed", "fixed"),
    [
        pytest.param("no-prestop", {"lifecycle": None}, {"lifecycle": sleeps(20)}, id="prestop"),
        pytest.param(
            "short-grace-period",
            {"lifecycle": runs("sleep", "20"), "pod": {"terminationGracePeriodSeconds": 1}},
            {"lifecycle": runs("sleep", "20"), "pod": {"terminationGracePeriodSeconds": 50}},
            id="grace",
        ),
    ],
)
def test_an_early_stop_drops_requests_in_flight_until_it_is_fixed(kubectl, rule, flawed, fixed):
    after = versions(2, flawed, fixed, command=answers_in(0))
    assert flagged(after) == {"flawed": [rule], "fixed": []}

    # Half the preStop: ten seconds to spare for a late kill, and ten for a late kube-proxy.
    install(kubectl, versions(1, flawed, fixed, command=answers_in(10)))
    with requests(kubectl, "flawed", SLOW) as lossy, requests(kubectl, "fixed", SLOW) as cured:
        kubectl.apply(after.values())
        await_rollout(kubectl, 2, after)

    assert not all(lossy)
    assert len(cured) > 40
    assert all(cured)


def test_without_min_ready_seconds_a_briefly_ready_version_replaces_the_good_one(kubectl):
    # Ready for its first three probes, however late they come, and never again.
    brief = {"exec": {"command": sh("echo >>/tmp/n; [ $(wc -l </tmp/n) -le 3 ]")}}
    probe = {**brief, "periodSeconds": 1, "failureThreshold": 1, "timeoutSeconds": 10}
    after = [
        sound(
            name=name, spec=ONE | {"minReadySeconds": s}, readinessProbe=probe, lifecycle=sleeps(1)
        )
        for name, s in (("flawed", 0), ("fixed", 10))
    ]
    assert rules(after[0], front("flawed")) == ["no-min-ready-seconds"]
    assert rules(after[1], front("fixed")) == []
    kubectl.apply(*(sound(name=n, tag=1, spec=ONE, lifecycle=None) for n in ("flawed", "fixed")))
    kubectl.rolled_out("deploy/flawed")
    kubectl.rolled_out("deploy/fixed")

    kubectl.apply(after)

    def states(name):
        return sorted(
            (pod["spec"]["containers"][0]["image"][-1], status["ready"])
            for pod in kubectl.items("pods", f"app={name}")
            for status in pod["status"].get("containerStatuses", ())
        )

    def has_failed_its_probe(pod):
        events = kubectl.items("events")
        names = [e["involvedObject"]["name"] for e in events if e["reason"] == "Unhealthy"]
        return pod["spec"]["containers"][0]["image"][-1] == "2" and pod["metadata"]["name"] in names

    kubectl.eventually(lambda: states("flawed") == [("2", False)])
    kubectl.eventually(lambda: any(map(has_failed_its_probe, kubectl.items("pods", "app=fixed"))))
    kubectl.eventually(lambda: states("fixed") == [("1", True), ("2", False)])


def test_a_service_aimed_amiss_answers_nothing_until_it_is_fixed(kubectl):
    app = sound(spec=ONE)
    amiss = {
        "unknown-target-port": {"ports": [{"port": 80, "targetPort": "web"}]},
        "undeclared-target-port": {"ports": [{"port": 80, "targetPort": 8000}]},
        "service-selects-nothing": {"selector": {"app": "ap"}},
    }
    services = [service(rule, **spec) for rule, spec in amiss.items()]
    assert rules(app, *services) == list(amiss)

    kubectl.apply(app, services, service("witness"))
    kubectl.eventually(lambda: answers(kubectl, "witness"))
    assert [rule for rule in amiss if answers(kubectl, rule)] == []

    services = [service(rule, ports=[{"port": 80, "targetPort": "http"}]) for rule in amiss]
    assert rules(app, *services) == []
    kubectl.apply(services)
    kubectl.eventually(lambda: all(answers(kubectl, rule) for rule in amiss))
