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


def starts_in(seconds):
    return sh(f"trap exit TERM; sleep {seconds} & wait; {SERVE}")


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


@pytest.mark.parametrize(
    ("rule", "flawed", "fixed", "old", "new", "path"),
    [
        pytest.param(
            "no-readiness-probe", {"readinessProbe": None}, {}, None, starts_in(8), "/", id="probe"
        ),
        pytest.param(
            "no-prestop", {"lifecycle": None}, {}, answers_in(2), answers_in(2), SLOW, id="prestop"
        ),
        pytest.param(
            "short-grace-period",
            {"lifecycle": runs("sleep", "9"), "pod": {"terminationGracePeriodSeconds": 1}},
            {"lifecycle": runs("sleep", "9"), "pod": {"terminationGracePeriodSeconds": 39}},
            answers_in(5),
            answers_in(0),
            SLOW,
            id="grace",
        ),
        *(
            pytest.param(
                "no-pods-available",
                {"spec": ONE | strategy},
                {"spec": ONE | rolling(1, 0)},
                None,
                starts_in(seconds),
                "/",
                id=name,
            )
            # The old pod serves through its preStop sleep, so the new one must start slower.
            for name, strategy, seconds in (
                ("recreate", RECREATE, 2),
                ("no-surge", rolling(0, "25%"), 9),
                ("all-unavailable", rolling(1, 1), 9),
            )
        ),
        pytest.param(
            "no-pods-available",
            {"kind": "StatefulSet"},
            {"kind": "StatefulSet", "spec": {"replicas": 2}},
            None,
            starts_in(1),
            "/",
            id="statefulset",
        ),
    ],
)
def test_a_rollout_loses_requests_until_it_is_fixed(kubectl, rule, flawed, fixed, old, new, path):
    def version(tag, command):
        return {
            name: sound(name=name, tag=tag, command=command, **{"spec": ONE} | fields)
            for name, fields in (("flawed", flawed), ("fixed", fixed))
        }

    def roll_out(tag, apps):
        kubectl.apply(*apps.values())
        sizes = {name: app["spec"]["replicas"] for name, app in apps.items()}
        kubectl.eventually(lambda: all(is_on(kubectl, n, tag, sizes[n]) for n in apps), 120)

    after = version(2, new)
    assert rules(after["flawed"], front("flawed")) == [rule]
    assert rules(after["fixed"], front("fixed")) == []

    kubectl.apply(front("flawed"), front("fixed"))
    roll_out(1, version(1, old))
    kubectl.eventually(lambda: answers(kubectl, "flawed") and answers(kubectl, "fixed"))
    with requests(kubectl, "flawed", path) as lossy, requests(kubectl, "fixed", path) as cured:
        roll_out(2, after)

    print(
        f"failed: {lossy.count(False)} of {len(lossy)}, then {cured.count(False)} of {len(cured)}"
    )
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
