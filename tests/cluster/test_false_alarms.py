"""Rollouts that look bad for a while must pass, and ones that look good for a while must not."""

import json

import pytest

from tests.builders import SERVE, config_map, crd, job, mount, obj, secret, service, sh, workload

ONE = {"replicas": 1}
PASSWORD = [{"name": "P", "valueFrom": {"secretKeyRef": {"name": "credentials", "key": "word"}}}]


def deploy(rollsure, *manifests, flags=("--soak", "0s")):
    return rollsure.start("deploy", "-f", rollsure.write(*manifests), "-o", "json", *flags)


def assert_ready(run):
    assert (run.wait().returncode, run.report["verdict"], run.report["cause"]) == (0, "ready", None)


def fails_first(times):
    return f'echo >>/data/n; [ "$(wc -l </data/n)" -gt {times} ] || exit 1; '


@pytest.mark.lengthy
def test_two_crashes_are_forgiven(rollsure):
    app = workload(spec=ONE, command=sh(fails_first(2) + SERVE), **mount(emptyDir={}))
    run = deploy(rollsure, app)
    assert_ready(run)
    assert "CrashLoop" in run.stderr


def test_a_crash_soon_after_ready_is_caught_by_the_soak(rollsure, cue):
    app = workload(spec=ONE, command=sh(f"{cue.AWAIT}; exit 1"), readinessProbe=None, **cue.mount)
    run = deploy(rollsure, app, flags=("--soak", "5m"))
    run.wait_for("soaking")
    cue.give()
    assert (run.wait().returncode, run.report["cause"]["code"]) == (1, "CrashLoop")


def test_a_job_may_use_its_retries(rollsure):
    pod = {"restartPolicy": "OnFailure", "volumes": [{"name": "data", "emptyDir": {}}]}
    migration = job(fails_first(1), pod=pod, spec={"ttlSecondsAfterFinished": 0})
    container = migration["spec"]["template"]["spec"]["containers"][0]
    container["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
    assert_ready(deploy(rollsure, migration))


@pytest.mark.lengthy
def test_an_app_may_crash_until_its_migration_ends(rollsure, kubectl):
    app = workload(spec=ONE, command=sh(fails_first(3) + SERVE), **mount(emptyDir={}))
    gated = job("true", pod={"schedulingGates": [{"name": "example.test/hold"}]})
    run = deploy(rollsure, app, gated)

    def third_failure():
        statuses = [p["status"].get("containerStatuses") for p in kubectl.items("pods", "app=app")]
        return any(
            s[0]["restartCount"] >= 2 and "running" not in s[0]["state"] for s in statuses if s
        )

    kubectl.eventually(third_failure, 120)
    [held] = kubectl.items("pods", "app=job")
    release = '{"spec":{"schedulingGates":null}}'
    kubectl("patch", f"pod/{held['metadata']['name']}", "--type=merge", "-p", release)
    assert_ready(run)
    assert "may be waiting for Job/migrate" in run.stderr


@pytest.mark.parametrize(
    ("code", "app", "cure"),
    [
        ("MissingConfig", workload(spec=ONE, env=PASSWORD), secret(word="open sesame")),
        (
            "PodsRejected",
            workload(spec=ONE, pod={"serviceAccountName": "late"}),
            obj("v1", "ServiceAccount", "late"),
        ),
    ],
    ids=["secret", "account"],
)
def test_what_arrives_late_is_no_failure(rollsure, kubectl, code, app, cure):
    run = deploy(rollsure, app)
    run.wait_for(code)
    kubectl.apply(cure)
    assert_ready(run)


def test_a_quota_that_old_pods_will_free_is_no_failure(rollsure, kubectl):
    slow = {"lifecycle": {"preStop": {"exec": {"command": ["sleep", "8"]}}}}
    old = workload(name="old", spec=ONE, pod={"terminationGracePeriodSeconds": 9}, **slow)
    kubectl.apply(obj("v1", "ResourceQuota", "pods", spec={"hard": {"pods": "1"}}), old)
    kubectl.rolled_out("deploy/old")
    kubectl("delete", "deploy/old", "--wait=false")
    flags = ("--soak", "0s", "--patience", "QuotaExceeded=3s")
    assert_ready(deploy(rollsure, workload(spec=ONE), flags=flags))


def test_the_last_revisions_faults_are_not_this_ones(rollsure, kubectl):
    kubectl.apply(workload(tag=9, spec=ONE | {"progressDeadlineSeconds": 1}))
    kubectl.eventually(lambda: "ProgressDeadlineExceeded" in json.dumps(kubectl.get("deploy/app")))
    assert_ready(deploy(rollsure, workload(spec=ONE)))


def test_what_needs_no_pods_is_ready(rollsure):
    optional = [{"configMapRef": {"name": "absent", "optional": True}}]
    run = deploy(
        rollsure,
        config_map(),
        workload(spec={"replicas": 0}, envFrom=optional),
        workload("DaemonSet", name="agent", pod={"nodeSelector": {"no": "such"}}),
        job("true", {"suspend": True}),
        service(),
        service("manual", selector=None),
        service("alias", selector=None, type="ExternalName", externalName="db.example.test"),
    )
    assert_ready(run)
    assert any("no node matches" in warning for warning in run.report["warnings"])


def set_status(kubectl, group, **status):
    patch = json.dumps({"status": status})
    kubectl("patch", f"widgets.{group}/w", "--subresource=status", "--type=merge", "-p", patch)


@pytest.fixture
def group(kubectl, ns):
    yield f"{ns}.test"
    kubectl("delete", f"crd/widgets.{ns}.test", "--wait=false", "--ignore-not-found")


def test_a_custom_resource_is_held_to_its_own_generation(rollsure, kubectl, group):
    ready = [{"type": "Ready", "status": "True"}]
    widget = obj(f"{group}/v1", "Widget", "w", {"pulumi.com/waitFor": "condition=Ready"}, spec={})
    run = deploy(rollsure, widget, crd(group))
    run.wait_for("Widget/w created")
    set_status(kubectl, group, observedGeneration=1, conditions=ready)
    assert_ready(run)

    run = deploy(rollsure, obj(f"{group}/v1", "Widget", "w", spec={"size": 2}), crd(group))
    run.wait_for("Widget/w configured")
    stalled = [{"type": "Stalled", "status": "True", "reason": "TooBig", "message": "at most 1"}]
    set_status(kubectl, group, observedGeneration=2, conditions=stalled)
    cause = run.wait().report["cause"]
    assert (run.returncode, cause["code"]) == (1, "ConditionNotMet")
    assert "TooBig" in json.dumps(cause)


def test_silence_passes_with_a_warning_or_fails_under_strict(rollsure, group):
    rule = {"defaultBackend": {"service": {"name": "app", "port": {"number": 80}}}}
    ingress = obj("networking.k8s.io/v1", "Ingress", "web", spec=rule)
    lenient = deploy(rollsure, ingress)
    strict = deploy(rollsure, crd(group), obj(f"{group}/v1", "Widget", "w"), flags=["--strict"])
    assert_ready(lenient)
    assert lenient.report["objects"][0]["state"] == "unknown"
    assert "without proof" in lenient.report["warnings"][0]
    assert (strict.wait().returncode, strict.report["cause"]["object"]) == (1, "Widget/w")
