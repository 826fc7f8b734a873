"""A manifest that a rule flags really loses requests, and the fix that it suggests cures that.

tests/pitfalls has the manifests, and checks that the rules flag them.
"""

import json
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.builders import service
from tests.checks import load
from tests.checks.support import sound
from tests.pitfalls import cases
from tests.pitfalls.cases import AMISS, ONE, SLOW, answers_in, front, versions

pytestmark = pytest.mark.extended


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


def await_rollout(kubectl, tag, apps):
    sizes = {name: app["spec"]["replicas"] for name, app in apps.items()}
    kubectl.eventually(lambda: all(is_on(kubectl, n, tag, sizes[n]) for n in apps), 180)


def install(kubectl, apps):
    kubectl.apply(map(front, apps), apps.values())
    await_rollout(kubectl, 1, apps)
    kubectl.eventually(lambda: all(answers(kubectl, name) for name in apps))


@pytest.mark.parametrize("name", cases.SLOW_STARTS)
def test_a_slow_start_loses_requests_until_it_is_fixed(kubectl, cue, name):
    _, flawed, fixed = cases.SLOW_STARTS[name]
    after = versions(2, flawed, fixed, **cases.starts_on(cue))

    install(kubectl, versions(1, flawed, fixed))
    with requests(kubectl, "fixed") as cured:
        kubectl.apply(after.values())
        kubectl.eventually(lambda: not answers(kubectl, "flawed"), 120, every=1)
        cue.give()
        await_rollout(kubectl, 2, after)

    assert len(cured) > 40
    assert all(cured)


@pytest.mark.parametrize("name", cases.EARLY_STOPS)
def test_an_early_stop_drops_requests_in_flight_until_it_is_fixed(kubectl, name):
    _, flawed, fixed = cases.EARLY_STOPS[name]
    after = versions(2, flawed, fixed, command=answers_in(0))

    # Half the preStop: ten seconds to spare for a late kill, and ten for a late kube-proxy.
    install(kubectl, versions(1, flawed, fixed, command=answers_in(10)))
    with requests(kubectl, "flawed", SLOW) as lossy, requests(kubectl, "fixed", SLOW) as cured:
        kubectl.apply(after.values())
        await_rollout(kubectl, 2, after)

    assert not all(lossy)
    assert len(cured) > 40
    assert all(cured)


def test_without_min_ready_seconds_a_briefly_ready_version_replaces_the_good_one(kubectl):
    kubectl.apply(*(sound(name=n, tag=1, spec=ONE, lifecycle=None) for n in ("flawed", "fixed")))
    kubectl.rolled_out("deploy/flawed")
    kubectl.rolled_out("deploy/fixed")

    kubectl.apply(cases.briefly_ready())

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
    flawed, fixed = cases.services_amiss()
    kubectl.apply(sound(spec=ONE), flawed, service("witness"))
    kubectl.eventually(lambda: answers(kubectl, "witness"))
    assert [rule for rule in AMISS if answers(kubectl, rule)] == []

    kubectl.apply(fixed)
    kubectl.eventually(lambda: all(answers(kubectl, rule) for rule in AMISS))
