"""Each fault is named, with its evidence, by a real kubelet's and controller's own signs."""

import re

import pytest

from tests.builders import (
    HANG,
    claim,
    config_map,
    http,
    job,
    mount,
    obj,
    pod,
    say,
    service,
    sh,
    workload,
)

ONE = {"replicas": 1}
CRASH = sh(f"{say('FATAL: no route to orders-db')}; exit 3")
BIG = {
    "command": ["dd", "if=/dev/zero", "of=/dev/null", "bs=200M"],
    "resources": {"limits": {"memory": "24Mi"}},
}
MISSING = {"name": "extra", "image": "registry.test/app:9"}
SIDECAR = {"name": "proxy", "image": "registry.test/app:2", "restartPolicy": "Always"}
KEY = [{"name": "A", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "MOOD"}}}]
CLAIMS = {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim("fast")["spec"]}]}


def one(kind="Deployment", spec=None, **rest):
    return workload(kind, spec=({} if kind == "DaemonSet" else ONE) | (spec or {}), **rest)


def quota(**hard):
    return obj("v1", "ResourceQuota", "limits", spec={"hard": hard})


# The manifests, the cause, and what its words must hold. These fail by their own rule.
SURE = {
    "init-image": ([one(pod={"initContainers": [MISSING]})], "ImageNotFound", "app:9.*not found"),
    "job-image": ([job("true", tag=9)], "ImageNotFound", "app:9"),
    "pod-image": ([pod(tag=9)], "ImageNotFound", "app:9"),
    "image-name": ([one("DaemonSet", image="registry.test/App:2")], "InvalidImageName", "App:2"),
    "login": ([one(image="private.test/app:2")], "ImagePullDenied", "401"),
    "no-command": ([one(command=["/bin/serve"])], "CannotStart", "/bin/serve"),
    "root": ([one(securityContext={"runAsNonRoot": True})], "CannotStart", "runAsNonRoot"),
    "post-start": (
        [one(lifecycle={"postStart": {"exec": {"command": ["false"]}}})],
        "CannotStart",
        "postStart",
    ),
    "crash": ([one("StatefulSet", command=CRASH)], "CrashLoop", "code 3(?s:.*)orders-db"),
    "clean-exit": ([one(command=["true"], readinessProbe=None)], "CrashLoop", "must keep running"),
    "sidecar": (
        [one(pod={"initContainers": [{**SIDECAR, "command": CRASH}]})],
        "CrashLoop",
        "proxy(?s:.*)orders-db",
    ),
    "memory": ([one(**BIG)], "OutOfMemory", "24Mi"),
    "own-137": (
        [one(command=sh("exit 137"), resources={"limits": {"memory": "128Mi"}})],
        "CrashLoop",
        "may have been killed at its memory limit of 128Mi",
    ),
    "startup-probe": (
        [one(command=HANG, startupProbe=http(failureThreshold=1))],
        "KilledByProbe",
        "startup probe",
    ),
    "job": ([job(CRASH[2], {"backoffLimit": 0})], "JobFailed", "orders-db"),
    "job-in-place": (
        [job(CRASH[2], {"backoffLimit": 2}, {"restartPolicy": "OnFailure"})],
        "JobFailed",
        "orders-db",
    ),
    "job-deadline": ([job("sleep 99", {"activeDeadlineSeconds": 2})], "JobFailed", "Deadline"),
    "key": ([config_map(MODE="good"), one(env=KEY)], "MissingConfig", "no key MOOD(?s:.*)MODE"),
    "volume": ([one(**mount(secret={"secretName": "tls-pair"}))], "MissingConfig", "tls-pair"),
    "account": ([job("true", pod={"serviceAccountName": "pay"})], "PodsRejected", '"pay"'),
    "quota": ([quota(pods="0"), one("StatefulSet")], "QuotaExceeded", "exceeded quota: limits"),
    "no-requests": ([quota(cpu="1"), one()], "PodsRejected", "must specify cpu"),
    "port-name": (
        [one(), service(ports=[{"port": 80, "targetPort": "web"}])],
        "NoEndpoints",
        "port named web",
    ),
}
# These wait for the deadline, so each test shortens its own patience.
UNSURE = {
    "probe": ([one(readinessProbe=http("/readyz"))], "ReadinessFailing", "404"),
    "room": ([one(resources={"requests": {"cpu": "900"}})], "Unschedulable", "Insufficient cpu"),
    "class": ([one("StatefulSet", CLAIMS)], "VolumeUnavailable", "class fast, which does not"),
    "no-claim": (
        [one(**mount(persistentVolumeClaim={"claimName": "gone"}))],
        "VolumeUnavailable",
        '"gone" not found',
    ),
    "host-path": (
        [one(**mount(hostPath={"path": "/no/such", "type": "Directory"}))],
        "VolumeUnavailable",
        "/no/such",
    ),
    "registry-down": ([one(image="127.0.0.1:9/app:2")], "ImagePullFailing", "refused"),
    "balancer": (
        [service(type="LoadBalancer", selector=None)],
        "NoLoadBalancer",
        "no controller has given",
    ),
}


def assert_named(run, code, pattern):
    cause = run.report["cause"]
    assert (run.returncode, run.report["verdict"], cause["code"]) == (1, "failed", code)
    assert re.search(pattern, "\n".join([cause["summary"], *cause["evidence"]]))
    assert cause["fix"]
    assert [item["cause"] for item in run.report["objects"] if item["state"] == "failed"]


@pytest.mark.parametrize("name", SURE)
def test_a_sure_fault_fails_without_a_timeout(rollsure, name):
    manifests, code, pattern = SURE[name]
    run = rollsure("deploy", "-f", rollsure.write(manifests), "-o", "json")
    assert_named(run, code, pattern)


@pytest.mark.parametrize("name", UNSURE)
def test_an_unsure_fault_is_named_when_patience_ends(rollsure, name):
    manifests, code, pattern = UNSURE[name]
    path = rollsure.write(manifests)
    run = rollsure("deploy", "-f", path, "-o", "json", "--patience", f"{code}=5s")
    assert_named(run, code, pattern)
    assert "patience" in run.report["cause"]["clock"]


def test_this_rollouts_progress_deadline_ends_the_wait(rollsure):
    stalled = one(spec={"progressDeadlineSeconds": 5}, pod={"nodeSelector": {"no": "such"}})
    run = rollsure("deploy", "-f", rollsure.write(stalled), "-o", "json")
    assert_named(run, "Unschedulable", "selector")
    assert run.report["cause"]["clock"] == "progressDeadlineSeconds (5s)"


@pytest.mark.exclusive  # the flood takes up the controller manager
def test_pods_that_the_kubelet_refuses_are_named_and_cleared_away(rollsure, kubectl):
    kubectl.apply(one(tag=1))
    kubectl.rolled_out("deploy/app")
    unsafe = {"securityContext": {"sysctls": [{"name": "net.core.somaxconn", "value": "1024"}]}}
    run = rollsure("deploy", "-f", rollsure.write(one(pod=unsafe)), "-o", "json")
    assert_named(run, "PodsRejected", "SysctlForbidden(?s:.*)somaxconn")
    assert "dead pods of the failed revision deleted" in run.stderr
    # The last ones made may be refused only after the rollback has looked.
    kubectl.eventually(lambda: len(kubectl.items("pods")) < 5)


def test_the_soak_lasts_until_a_delayed_liveness_probe_has_been_tried(rollsure):
    probe = http("/alive", initialDelaySeconds=5, failureThreshold=1, timeoutSeconds=20)
    path = rollsure.write(one(livenessProbe=probe))
    run = rollsure("deploy", "-f", path, "-o", "json", "--soak", "1s")
    assert_named(run, "KilledByProbe", "liveness")


def test_new_pod_labels_that_empty_a_strangers_service_fail(rollsure, kubectl):
    before, after = one(tag=1), one(tag=1)
    before["spec"]["template"]["metadata"]["labels"]["tier"] = "web"
    kubectl.apply(service(selector={"tier": "web"}))
    assert rollsure("deploy", "-f", rollsure.write(before), "--soak", "0s").returncode == 0
    flags = ["-o", "json", "--patience", "NoEndpoints=3s"]
    run = rollsure("deploy", "-f", rollsure.write(after), *flags)
    assert_named(run, "NoEndpoints", "tier=web selects no pods")
    assert kubectl.get("deploy/app")["spec"]["template"]["metadata"]["labels"]["tier"] == "web"


def test_a_pod_that_will_not_go_is_named_with_its_finalizer(rollsure, kubectl):
    kubectl.apply(one("StatefulSet", tag=1))
    kubectl.rolled_out("sts/app")
    kubectl("patch", "pod/app-0", "-p", '{"metadata":{"finalizers":["example.test/hold"]}}')
    kubectl.apply(one("StatefulSet", tag=2))
    try:
        run = rollsure("wait", "sts/app", "-o", "json", "--patience", "StuckTerminating=3s")
    finally:
        kubectl("patch", "pod/app-0", "--type=merge", "-p", '{"metadata":{"finalizers":null}}')
    assert_named(run, "StuckTerminating", "example.test/hold")


@pytest.mark.lengthy
def test_a_bare_pods_old_container_does_not_vouch_for_its_new_image(rollsure):
    def deploy(tag):
        return rollsure("deploy", "-f", rollsure.write(pod(tag=tag)), "--soak", "0s", "-o", "json")

    assert deploy(1).returncode == 0
    assert_named(deploy(9), "ImageNotFound", "app:9")


def test_a_rollback_to_an_unhealthy_state_leaves_no_pod_of_the_failed_revision(rollsure, kubectl):
    kubectl.apply(one(tag=1, command=HANG))
    run = rollsure("deploy", "-f", rollsure.write(one(tag=9)), "-o", "json")
    assert (run.returncode, run.report["rollback"]) == (1, "done")
    staying = [
        item for item in kubectl.items("pods") if "deletionTimestamp" not in item["metadata"]
    ]
    assert [item["spec"]["containers"][0]["image"] for item in staying] == ["registry.test/app:1"]
