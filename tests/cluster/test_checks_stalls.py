"""A manifest that a rule flags really stalls or is refused, and the suggested fix cures that."""

import json
import zlib

import pytest

from tests.builders import SERVE, claim, http, mount, obj, sh
from tests.checks.support import (
    RECREATE,
    apart,
    findings,
    only,
    relabelled,
    rolling,
    rules,
    sleeps,
    sound,
)
from tests.cluster.applying import has_event

ONE = {"replicas": 1}
STOP_FIRST = ONE | rolling(0, 1)


def app(spec=ONE, **fields):
    return sound(spec=spec, lifecycle=None, **fields)


def daemons(surge, unavailable, **fields):
    return app(rolling(surge, unavailable, "updateStrategy"), kind="DaemonSet", **fields)


def host_port(ns):
    """One for each test, below the node ports."""
    return [{"containerPort": 8080, "hostPort": 10_300 + zlib.crc32(ns.encode()) % 19_000}]


def stalls_then_rolls(kubectl, target, before, flawed, fixed, words):
    kubectl.apply(before)
    kubectl.rolled_out(target)

    kubectl.apply(flawed)
    kubectl.eventually(lambda: has_event(kubectl, words))
    assert kubectl.run("rollout", "status", target, "--timeout", "3s").returncode == 1

    kubectl.apply(fixed)
    kubectl.rolled_out(target)


def test_a_host_port_blocks_the_surge_pod(kubectl, ns):
    fields = {"ports": host_port(ns)}
    flawed, fixed = app(**fields), app(STOP_FIRST, **fields)
    assert (rules(flawed), rules(fixed)) == (["surge-blocked-by-host-port"], [])
    stalls_then_rolls(kubectl, "deploy/app", app(tag=1, **fields), flawed, fixed, "free ports")


def test_a_host_port_surely_blocks_a_surging_daemonset(kubectl, ns):
    fields = {"ports": host_port(ns)}
    before, flawed, fixed = (daemons(*args, **fields) for args in ((1, 0), (1, 0), (0, 1)))
    before["spec"]["template"]["metadata"]["annotations"] = {"revision": "first"}
    assert only("surge-blocked-by-host-port", flawed).severity == "error"
    assert rules(fixed) == []
    stalls_then_rolls(kubectl, "daemonset/app", before, flawed, fixed, "free ports")


def test_required_anti_affinity_blocks_the_surge_pod(kubectl):
    flawed, fixed = app(pod=apart()), app(STOP_FIRST, pod=apart())
    assert (rules(flawed), rules(fixed)) == (["surge-blocked-by-anti-affinity"], [])
    before = app(tag=1, pod=apart())
    stalls_then_rolls(kubectl, "deploy/app", before, flawed, fixed, "anti-affinity")


def test_anti_affinity_within_one_revision_blocks_nothing(kubectl):
    pod = apart(matchLabelKeys=["pod-template-hash"])
    assert rules(app(pod=pod)) == []
    for tag in (1, 2):
        kubectl.apply(app(tag=tag, pod=pod))
        kubectl.rolled_out()


@pytest.fixture
def volume(kubectl, ns):
    """Makes a volume with that access mode, and gives its claim."""

    def make(mode):
        owner = {"apiVersion": "v1", "kind": "Namespace", "name": ns}
        owner["uid"] = kubectl.get(f"namespace/{ns}")["metadata"]["uid"]
        spec = {"accessModes": [mode], "storageClassName": ns, "capacity": {"storage": "1Mi"}}
        source = {"hostPath": {"path": f"/run/{ns}", "type": "DirectoryOrCreate"}}
        made = obj("v1", "PersistentVolume", ns, spec=spec | source)
        made["metadata"]["ownerReferences"] = [owner]
        wanted = claim(ns)
        wanted["spec"]["accessModes"] = [mode]
        kubectl.apply(made, wanted)
        return wanted

    return make


def test_a_claim_for_one_pod_blocks_the_surge_pod(kubectl, volume):
    data, fields = volume("ReadWriteOncePod"), mount(persistentVolumeClaim={"claimName": "data"})
    flawed, fixed = app(**fields), app(ONE | RECREATE, **fields)
    assert only("surge-blocked-by-volume", flawed, data).severity == "error"
    assert rules(fixed, data) == []
    before = app(tag=1, **fields)
    stalls_then_rolls(kubectl, "deploy/app", before, flawed, fixed, "ReadWriteOncePod")


def test_a_claim_for_one_node_is_only_a_warning_since_one_node_can_share_it(kubectl, volume):
    data, fields = volume("ReadWriteOnce"), mount(persistentVolumeClaim={"claimName": "data"})
    assert only("surge-blocked-by-volume", app(**fields), data).severity == "warning"
    for tag in (1, 2):
        kubectl.apply(app(tag=tag, **fields))
        kubectl.rolled_out()


@pytest.mark.parametrize(
    ("rule", "probe", "port", "words"),
    [
        ("unknown-probe-port", "readinessProbe", "web", "probe errored"),
        ("unknown-probe-port", "startupProbe", "web", "probe errored"),
        ("undeclared-probe-port", "readinessProbe", 8000, ":8000: connect: connection refused"),
    ],
)
def test_a_probe_of_the_wrong_port_never_passes(kubectl, rule, probe, port, words):
    flawed, fixed = (app(**{probe: http(port=p, failureThreshold=30)}) for p in (port, "http"))
    assert (rules(flawed), rules(fixed)) == ([rule], [])
    stalls_then_rolls(kubectl, "deploy/app", app(tag=1), flawed, fixed, words)


def test_a_liveness_probe_that_cannot_run_is_only_a_warning_since_it_kills_nothing(kubectl):
    flawed = app(livenessProbe=http(port="web", failureThreshold=1))
    assert only("unknown-probe-port", flawed).severity == "warning"
    kubectl.apply(flawed)
    kubectl.rolled_out()
    kubectl.eventually(
        lambda: any(
            "Liveness probe errored" in event["message"] and event.get("count", 1) > 2
            for event in kubectl.items("events")
        )
    )
    (pod,) = kubectl.items("pods")
    assert pod["status"]["containerStatuses"][0]["restartCount"] == 0


def test_liveness_kills_a_slow_start_until_a_startup_probe_holds_it_off(kubectl):
    fields = {
        "command": sh(f"trap exit TERM; sleep 7 & wait; {SERVE}"),
        "readinessProbe": http(initialDelaySeconds=9),
        "livenessProbe": http(failureThreshold=2, timeoutSeconds=10),
    }
    flawed = app(name="flawed", **fields)
    fixed = app(name="fixed", startupProbe=http(periodSeconds=2, failureThreshold=9), **fields)
    assert "failureThreshold: 9" in only("liveness-before-readiness", flawed).fix
    assert rules(fixed) == []

    kubectl.apply(flawed, fixed)
    kubectl.rolled_out("deploy/fixed")

    def status(name):
        return kubectl.items("pods", f"app={name}")[0]["status"]["containerStatuses"][0]

    kubectl.eventually(lambda: status("flawed")["restartCount"] >= 1)
    assert not status("flawed")["ready"]
    assert status("fixed")["restartCount"] == 0


def test_a_probe_delay_beyond_the_progress_deadline_fails_a_healthy_rollout(kubectl):
    flawed, fixed = (
        app(
            ONE | {"progressDeadlineSeconds": seconds},
            name=name,
            readinessProbe=http(initialDelaySeconds=10),
        )
        for name, seconds in (("flawed", 2), ("fixed", 70))
    )
    finding = only("startup-exceeds-deadline", flawed)
    assert (finding.severity, rules(fixed)) == ("error", [])
    assert "to 70" in finding.fix

    kubectl.apply(flawed, fixed)
    assert (
        "exceeded its progress deadline" in kubectl.run("rollout", "status", "deploy/flawed").stderr
    )
    kubectl.rolled_out("deploy/fixed")


def test_the_errors_that_foretell_a_refusal_agree_with_the_api_server(kubectl):
    limits = [(0, 0), ("0%", 0), (0, "0%"), (0, "10%"), (1, 0), (1, 1), (0, None), (None, 0)]
    limits += [(1, None), ("1", 0), ("one", 0), (-1, 1), ("150%", 0), (0, "150%"), ("1.5%", 0)]
    cases = [
        *(app(rolling(*pair)) for pair in limits),
        *(daemons(*pair) for pair in limits),
        *(sound(lifecycle=sleeps(seconds)) for seconds in (30, 31)),
        sound(lifecycle=sleeps(31), pod={"terminationGracePeriodSeconds": None}),
        *(app({"minReadySeconds": s, "progressDeadlineSeconds": 20}) for s in (19, 20)),
        *(app({"minReadySeconds": seconds}) for seconds in (599, 600)),
        app(readinessProbe=http(port="8080")),
        app(livenessProbe=http(port="8080")),
        *(
            relabelled(app(kind=kind), {"app": "a", "tier": "b"}, selector)
            for kind in ("Deployment", "StatefulSet", "ReplicaSet")
            for selector in ({"app": "a"}, {"app": "b"}, {"app": "a", "zone": "c"}, {})
        ),
    ]
    for at, case in enumerate(cases):
        case["metadata"]["name"] = f"case-{at}"

    items = json.dumps({"apiVersion": "v1", "kind": "List", "items": cases})
    result = kubectl.run("create", "--dry-run=server", "-o", "name", "-f", "-", stdin=items)
    taken = {line.partition("/")[2] for line in result.stdout.split()}

    passed = {
        case["metadata"]["name"]
        for case in cases
        if not any(finding.severity == "error" for finding in findings(case))
    }
    assert 10 < len(taken) < len(cases) - 10
    assert passed == taken, result.stderr
