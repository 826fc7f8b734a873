"""Configuration, Jobs and StatefulSets with real pods."""

from tests.builders import SERVE, config_map, job, sh, workload
from tests.cluster.applying import actions, deploy, doomed, idle, named, single, tag

READS = {
    "envFrom": [{"configMapRef": {"name": "settings"}}],
    "command": sh(f'echo "mode $MODE"; {SERVE}'),
}


def serving(kubectl):
    return [pod for pod in kubectl.items("pods") if "deletionTimestamp" not in pod["metadata"]]


def mode(kubectl):
    (pod,) = serving(kubectl)
    return kubectl("logs", pod["metadata"]["name"]).split()[1]


def test_a_change_of_configuration_alone_restarts_its_reader_once(rollsure, kubectl):
    deploy(rollsure, config_map(MODE="one"), single(**READS))
    deploy(rollsure, config_map(MODE="two"), single(**READS))
    assert mode(kubectl) == "two"
    report = deploy(rollsure, config_map(MODE="two"), single(**READS))
    assert set(actions(report).values()) == {"unchanged"}


def test_a_pod_that_started_with_the_bad_configuration_is_evicted(rollsure, kubectl):
    app = single(kind="StatefulSet", **READS)
    deploy(rollsure, config_map(MODE="good"), app)
    fails_later = {"rollsure/wait-for": "jsonpath={.metadata.labels.never}"}
    fails_later["rollsure/fail-if"] = "jsonpath={.metadata.labels.now}"
    path = rollsure.write(config_map(MODE="bad"), app, idle(name="other", annotations=fails_later))
    run = rollsure.start("deploy", "-f", path, "--soak", "0s", "-o", "json")
    kubectl.eventually(lambda: kubectl.get("deploy/other"))
    kubectl("delete", "pod/app-0")
    kubectl.eventually(lambda: "mode bad" in kubectl.run("logs", "app-0").stdout, every=1)
    kubectl.eventually(lambda: kubectl.get("sts/app")["status"].get("readyReplicas"))
    kubectl("label", "deploy/other", "now=yes")
    assert (run.wait().returncode, run.report["rollback"]) == (1, "done")
    assert mode(kubectl) == "good"


def test_a_stuck_stateful_set_is_freed_forwards_and_back(rollsure, kubectl):
    kubectl.apply(workload("StatefulSet", 9, spec={"replicas": 1}))
    kubectl.eventually(lambda: "not found" in str(kubectl.get("pod/app-0")))
    deploy(rollsure, single(1, "StatefulSet"))
    report = deploy(rollsure, single(8, "StatefulSet"), exits=1)
    assert (report["cause"]["code"], report["rollback"]) == ("ImageNotFound", "done")
    assert kubectl.get("pod/app-0")["spec"]["containers"][0]["image"].endswith(":1")
    assert kubectl.get("sts/app")["status"]["readyReplicas"] == 1


def test_a_job_is_replaced_unless_it_is_at_work_and_a_barrier_holds(rollsure, kubectl, ns):
    kubectl.apply(idle(1), job("until [ -e /tmp/go ]; do sleep 0.2; done; echo finished"))
    (pod,) = kubectl.eventually(
        lambda: [pod for pod in kubectl.items("pods") if pod["status"]["phase"] == "Running"]
    )
    barrier = job("true", annotations={"rollsure/rollback": "barrier"})
    after = {"config.kubernetes.io/depends-on": f"batch/namespaces/{ns}/Job/migrate"}
    failing = doomed()
    failing["metadata"]["annotations"] |= after
    path = rollsure.write(idle(2, annotations=after), failing, barrier)
    run = rollsure.start("deploy", "-f", path, "-o", "json")
    run.wait_for("is still running")
    assert tag(kubectl) == 1
    assert "deletionTimestamp" not in kubectl.get(f"pod/{pod['metadata']['name']}")["metadata"]
    kubectl.run("exec", pod["metadata"]["name"], "--", "sh", "-c", "mkdir -p /tmp; >/tmp/go")
    assert run.wait().returncode == 3
    assert "barrier" in run.report["rollback_cause"]["summary"]
    assert (tag(kubectl), named(run.report["kept"])) == (2, {"Job/migrate"})
    assert actions(run.report)["Job/migrate"] == "replaced"


def test_a_pod_that_broke_when_the_partition_was_lowered_comes_back(rollsure, kubectl):
    def staged(partition, tag):
        strategy = {"updateStrategy": {"rollingUpdate": {"partition": partition}}}
        return single(tag, "StatefulSet", strategy)

    kubectl.apply(staged(0, 1))
    kubectl.rolled_out("sts/app")
    kubectl.apply(staged(1, 9))
    assert deploy(rollsure, staged(0, 9), exits=1)["rollback"] == "done"
    assert kubectl.get("pod/app-0")["spec"]["containers"][0]["image"].endswith(":1")
