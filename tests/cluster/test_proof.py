"""Releases that Kubernetes calls ready, and that do not work."""

import json

import pytest

from rollsure.checks.run import RULES
from rollsure.core.pods import is_serving
from tests.builders import SERVE, http, job, obj, service, sh, workload
from tests.faults import admission

ONE = {"replicas": 1}
NO_SOAK = ("--soak", "0s")
STRICT = ("--strict", *(f"--ignore-check={rule.name}" for rule in RULES))


def deploy(rollsure, *manifests, flags=NO_SOAK):
    return rollsure.start("deploy", "-f", rollsure.write(*manifests), "-o", "json", *flags)


def outcome(run):
    return run.wait().returncode, (run.report["cause"] or {}).get("code")


@pytest.mark.lengthy
def test_a_container_that_the_kubelet_is_killing_does_not_pass(rollsure, kubectl):
    probe = http(initialDelaySeconds=2, failureThreshold=1)
    app = workload(
        spec=ONE,
        pod={"terminationGracePeriodSeconds": 60},
        command=["sleep", "9999"],
        readinessProbe=None,
        livenessProbe=probe,
    )
    flags = ("--soak", "20s", "--patience", "KilledByProbe=1s", "--no-rollback")
    assert outcome(deploy(rollsure, app, flags=flags)) == (3, "KilledByProbe")
    # This watch begins after the event, and the pod's status still shows nothing.
    waited = rollsure("wait", "deploy/app", "--soak=1s", "--timeout=2s", "-o", "json")
    assert outcome(waited) == (1, "KilledByProbe")
    assert kubectl.get("deploy/app")["status"]["readyReplicas"] == 1


@pytest.mark.lengthy
def test_a_readiness_probe_that_fails_below_its_threshold_holds_the_soak(rollsure):
    stops_serving = (
        "trap exit TERM; httpd -vv -f -p 8080 -h /www 2>/tmp/log & server=$!; "
        "until grep -q 200 /tmp/log; do sleep 0.2; done; sleep 1; kill $server; sleep 9999 & wait"
    )
    probe = http(periodSeconds=4, failureThreshold=4)
    app = workload(spec=ONE, command=sh(stops_serving), readinessProbe=probe)
    flags = ("--soak", "8s", "--patience", "ReadinessFailing=40s", "--no-rollback")
    run = deploy(rollsure, app, flags=flags)
    run.wait_for("the readiness probe of container app is failing")
    run.wait_for("ReadinessFailing")
    assert run.returncode is None


@pytest.mark.exclusive
def test_a_crash_on_a_node_that_has_stopped_reporting_does_not_pass(rollsure, lab, cue):
    app = workload(spec=ONE, command=sh(f"{cue.AWAIT}; exit 1"), readinessProbe=None, **cue.mount)
    flags = ("--soak", "3s", "--patience", "CrashLoop=0s", "--no-rollback")
    run = deploy(rollsure, app, flags=flags)
    run.wait_for("soaking")
    with lab.kubelet_stopped():
        cue.give()
        run.wait_for("the kubelet of its node node-1 does not answer")
    assert outcome(run) == (3, "CrashLoop")


@pytest.mark.lengthy
def test_a_template_seen_crashing_does_not_pass_on_zero_pods(rollsure, kubectl):
    def app(**container):
        return workload(spec={"replicas": None}, **container)

    kubectl.apply(app(tag=1))
    run = deploy(rollsure, app(command=sh("exit 1")))
    run.wait_for("CrashLoop")
    kubectl("scale", "deploy/app", "--replicas=0")
    assert outcome(run) == (1, "CrashLoop")
    assert outcome(deploy(rollsure, app(command=sh("exit 1")))) == (1, "CrashLoop")
    assert outcome(deploy(rollsure, app(tag=9), flags=STRICT)) == (1, "NoPods")
    unproven = deploy(rollsure, app(tag=9))
    assert outcome(unproven) == (0, None) and "no pod has run" in unproven.stderr


def stopping_slowly(kind, pod=None, **fields):
    """Its pods stay ready for some seconds after they are deleted."""
    pod = {"terminationGracePeriodSeconds": 10, **(pod or {})}
    return workload(kind, pod=pod, lifecycle={"preStop": {"sleep": {"seconds": 8}}}, **fields)


def serving_pods(kubectl):
    return sum(map(is_serving, kubectl.items("pods")))


def test_a_daemon_set_that_loses_every_node_is_rolled_back(rollsure, kubectl):
    kubectl.apply(stopping_slowly("DaemonSet"))
    kubectl.rolled_out("daemonset/app")
    nowhere = stopping_slowly("DaemonSet", {"nodeSelector": {"pool": "none"}})
    run = deploy(rollsure, nowhere, flags=("--patience", "NoPods=1s"))
    assert outcome(run) == (1, "NoPods")
    assert serving_pods(kubectl) == 1


@pytest.mark.parametrize("kind", ["DaemonSet", "StatefulSet"])
def test_a_pod_that_is_shutting_down_does_not_count_as_available(rollsure, kubectl, kind):
    size = ONE if kind == "StatefulSet" else {}
    kubectl.apply(stopping_slowly(kind, spec={"updateStrategy": {"type": "OnDelete"}, **size}))
    kubectl.eventually(lambda: serving_pods(kubectl))
    kubectl("delete", "pods", "--all", "--wait=false")
    assert outcome(rollsure("wait", f"{kind}/app", *NO_SOAK, "-o", "json")) == (0, None)
    assert serving_pods(kubectl) == 1


@pytest.fixture
def suspending_webhook(lab, ns, kubectl, tmp_path):
    rule = {"apiGroups": ["batch"], "operations": ["CREATE"], "resources": ["jobs"]}
    with admission.running(lab, ns, tmp_path, rule, adds={"/spec/suspend": True}) as accept:
        accept()
        create, text = ("create", "--dry-run=server", "-oyaml", "-f-"), json.dumps(job("true"))
        kubectl.eventually(lambda: "suspend: true" in kubectl.run(*create, stdin=text).stdout)
        yield


def test_a_job_that_a_webhook_has_suspended_is_unproven(rollsure, suspending_webhook):
    flags = ("--patience", "NoPods=1s")
    assert outcome(deploy(rollsure, job("true"), flags=(*flags, *STRICT))) == (1, "NoPods")
    run = deploy(rollsure, job("true", name="seed"), flags=flags)
    assert outcome(run) == (0, None)
    assert "an admission webhook, such as Kueue's, has suspended it" in run.stderr


@pytest.mark.lengthy
def test_a_changed_service_port_must_answer(rollsure, kubectl):
    # The further ports are not declared. One answers 403, and the last does not speak HTTP.
    script = f"echo 'D:*' >/tmp/c; httpd -p 9000 -c /tmp/c; nc -ll -p 9001 -e echo hello & {SERVE}"
    app = workload(spec=ONE, command=sh(script), ports=[{"containerPort": 8008}])
    flags = (*NO_SOAK, "--patience", "NoEndpoints=1s")

    def to(port):
        return deploy(rollsure, app, service(ports=[{"port": 80, "targetPort": port}]), flags=flags)

    for port in (8080, 9000, 9001):
        assert outcome(to(port)) == (0, None)
    policy = {"podSelector": {}, "ingress": [{"from": [{"podSelector": {}}]}, {}]}
    kubectl.apply(obj("networking.k8s.io/v1", "NetworkPolicy", "any-port", spec=policy))
    refused = to(8008)
    assert outcome(refused) == (1, "NoEndpoints")
    assert "refuses connections on port 8008" in refused.stderr
    assert kubectl.get("service/app")["spec"]["ports"][0]["targetPort"] == 9001


@pytest.mark.parametrize(("flags", "exits"), [((), 0), (STRICT, 1)], ids=["named", "strict"])
def test_a_route_to_nowhere_is_named_and_fails_under_strict(rollsure, flags, exits):
    backend = {"service": {"name": "absent", "port": {"number": 80}}}
    ingress = obj("networking.k8s.io/v1", "Ingress", "app", spec={"defaultBackend": backend})
    run = deploy(rollsure, ingress, service(), flags=("--timeout", "2s", *flags))
    assert outcome(run) == (exits, "NoEndpoints" if exits else None)
    assert "its backend Service/absent does not exist" in run.stdout
    assert "selects no pods" in run.stdout
