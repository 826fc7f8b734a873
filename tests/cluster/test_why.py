import shlex

from tests.builders import crd, job, obj, rule, say, secret, service, sh, workload

ONE = {"replicas": 1}


def test_a_stalled_rollout_is_explained_and_the_next_command_cures_it(rollsure, kubectl, account):
    kubectl.apply(workload(tag=1, spec=ONE), service())
    kubectl.rolled_out()
    kubectl.apply(workload(tag=9, spec=ONE))
    kubectl.eventually(lambda: "not found" in str(kubectl.items("pods")))

    live = rollsure("why", "-o", "json")
    assert live.returncode == 1
    assert live.report["cause"]["code"] == "ImageNotFound"
    assert live.report["cause"]["changed"] == [
        "containers[app].image: registry.test/app:1 -> registry.test/app:9"
    ]
    saved = rollsure("why", "--from", "-", "-o", "json", stdin=kubectl("get", "all", "-o", "yaml"))
    assert saved.report["cause"]["summary"] == live.report["cause"]["summary"]

    few = account([rule("get list", "pods deployments", ["", "apps"])])
    limited = rollsure("why", kubeconfig=few)
    assert "ImageNotFound" in limited.stdout
    assert "warning: no right to list" in limited.stderr

    assert rollsure(*shlex.split(live.report["objects"][0]["next"][0])[1:]).returncode == 0
    assert rollsure("why", "deploy/app").returncode == 0


def test_a_crash_is_shown_with_its_log_and_without_its_secret(rollsure, kubectl):
    crash = sh(f'{say("login refused")}; echo "tried $PASSWORD"; exit 3')
    reads = [{"secretRef": {"name": "credentials"}}]
    kubectl.apply(secret(PASSWORD="hunter2-x"), workload(spec=ONE, command=crash, envFrom=reads))

    def explained():
        text = rollsure("why").stdout
        return "log: login refused" in text and text

    kubectl.eventually(lambda: "lastState': {'terminated" in str(kubectl.items("pods")))
    text = kubectl.eventually(explained, every=2)
    assert "log: tried [redacted]" in text
    assert "hunter2" not in text


def test_a_custom_resource_in_the_namespace_is_found(rollsure, kubectl, ns):
    kind = f"widgets.{ns}.test"
    kubectl.apply(crd(f"{ns}.test"))
    try:
        kubectl.eventually(lambda: kubectl.apply(obj(f"{ns}.test/v1", "Widget", "w", spec={})))
        status = (
            '{"status":{"conditions":[{"type":"Ready","status":"False","reason":"SyncFailed"}]}}'
        )
        kubectl("patch", kind, "w", "--subresource=status", "--type=merge", "-p", status)
        run = rollsure("why", "-o", "json")
        assert (run.returncode, run.report["cause"]["object"]) == (1, "Widget/w")
        assert "SyncFailed" in run.report["cause"]["summary"]
    finally:
        kubectl("delete", "crd", kind, "--wait=false")


def test_a_bundle_names_the_gates_cause_with_no_cluster_and_no_secret_value(rollsure):
    failing = job('echo "tried $PASSWORD" | tee /dev/termination-log; exit 1', {"backoffLimit": 0})
    container = failing["spec"]["template"]["spec"]["containers"][0]
    container["envFrom"] = [{"secretRef": {"name": "credentials"}}]
    manifests = rollsure.write(secret(PASSWORD="hunter2-x"), failing)
    gate = rollsure("deploy", "-f", manifests, "--bundle", "failure.yaml", "-o", "json")
    assert "hunter2" not in (rollsure.folder / "failure.yaml").read_text()

    later = rollsure("why", "--from", "failure.yaml", "-o", "json", kubeconfig="absent")
    assert (later.returncode, later.report["cause"]["code"]) == (1, "JobFailed")
    assert later.report["cause"]["evidence"] == gate.report["cause"]["evidence"]
    assert "log: tried [redacted]" in later.report["cause"]["evidence"]
