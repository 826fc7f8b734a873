"""--verify from the command line, on real pods.

Most pods here log made-up requests, which costs the node far less than real ones.
"""

import signal

import pytest

from rollsure.changes import canary, canary_partition
from tests.builders import SERVE, mount, secret, service, sh, workload
from tests.cluster.test_faults_rights import least

QUICKLY = ("--verify", "--warm-up", "0s", "--soak", "0s", "-o", "json")
RECREATE = {"strategy": {"type": "Recreate"}}
# One request in three gets the status in the mounted file, and logs the Secret's password.
TRAFFIC = """
while sleep 1; do
  read status < /data/status; read password < /data/password
  for n in $(seq 10); do
    for s in 200 200 $status; do
      echo "10.0.0.1 - - [01/Jan/2026:10:00:00 +0000] \\"GET /cart HTTP/1.1\\" $s 9"
    done
    [ $status = 200 ] || echo "ERROR the database refused $password"
  done
done &
"""


def release(status, kind="Deployment", tag=1, **fields):
    reads = mount(secret={"secretName": "credentials"})
    app = workload(kind, tag, command=sh(TRAFFIC + SERVE), **reads, **fields)
    return [secret(status=f"{status}\n", password=f"correct-horse-{status}-{tag}\n"), app]


def deploy(rollsure, objects, *flags, **options):
    return rollsure.start("deploy", "-f", rollsure.write(objects), *flags, **options)


def install(rollsure, objects):
    assert deploy(rollsure, objects, "--soak", "0s").wait().returncode == 0


def leftovers(kubectl):
    found = kubectl("get", "deploy,sts,secret,cm", "-l", canary.LABEL, "-o", "name").split()
    for obj in (*kubectl.items("statefulsets"), *kubectl.items("controllerrevisions")):
        if "credentials-canary" in str(obj.get("spec") or obj.get("data")):
            found.append(obj["metadata"]["name"])
    for obj in kubectl.items("statefulsets"):
        partition = obj["spec"]["updateStrategy"].get("rollingUpdate", {}).get("partition")
        found += ["a partition"] * bool(partition or canary_partition.has_canary(obj))
    return found


def steps(run):
    (found,) = run.report["verification"]
    return [(step["name"], step["compared_with"], step["result"]) for step in found["steps"]]


@pytest.mark.lengthy
def test_a_bad_secret_stops_at_its_canary_with_the_least_role(rollsure, kubectl, account):
    install(rollsure, release(200))
    stored, app = kubectl.get("secret/credentials"), kubectl.get("deploy/app")
    run = deploy(rollsure, release(503), *QUICKLY, kubeconfig=account(least())).wait()
    cause = run.report["cause"]
    assert (run.returncode, steps(run)) == (1, [("canary", "old-pods", "worse")])
    assert cause["code"] in ("ErrorRateUp", "ErrorLogsUp")
    assert "the database refused" in str(cause["evidence"])
    assert cause["changed"] == ["Secret/credentials: password, status"]
    assert "correct-horse" not in run.stdout + run.stderr
    assert not [warning for warning in run.report["warnings"] if "right" in warning]
    assert kubectl.get("secret/credentials") == stored
    assert kubectl.get("deploy/app")["spec"] == app["spec"]
    assert leftovers(kubectl) == []


KILLS = [
    ("StatefulSet", "(step 2 of 2)"),
    *(
        pytest.param(kind, moment, marks=pytest.mark.extended)
        for kind, moment in [
            ("Deployment", "Secret/credentials-canary"),
            ("Deployment", "available"),
            ("Deployment", "(step 2 of 2)"),
            ("Deployment", "rolling out"),
            ("Deployment", "Deployment/app configured"),
            ("StatefulSet", "Secret/credentials-canary"),
            ("StatefulSet", "available"),
            ("StatefulSet", "rolling out"),
            ("StatefulSet", "rollout of"),
        ]
    ),
]


@pytest.mark.lengthy
@pytest.mark.parametrize(("kind", "moment"), KILLS)
def test_the_run_after_a_killed_one_leaves_no_canary_and_no_copy(rollsure, kubectl, kind, moment):
    flags, size = (*QUICKLY, "--verify-for", "2s"), {"spec": {"replicas": 3}}
    install(rollsure, release(200, kind, **size))
    upgrade = release(200, kind, tag=2, **size)
    killed = deploy(rollsure, upgrade, *flags, "--steps", "1,2")
    killed.wait_for(moment)
    killed.send_signal(signal.SIGKILL)
    assert killed.wait().returncode == -signal.SIGKILL
    kubectl("delete", "lease", "--all")

    assert deploy(rollsure, upgrade, *flags, "--steps", "1").wait().returncode == 0
    assert leftovers(kubectl) == []
    serving = [pod for pod in kubectl.items("pods") if "deletionTimestamp" not in pod["metadata"]]
    assert [pod["spec"]["containers"][0]["image"][-1] for pod in serving] == ["2"] * 3
    assert "credentials-canary" not in str([pod["spec"] for pod in serving])
    again = deploy(rollsure, upgrade, *flags).wait()
    assert {item["action"] for item in again.report["objects"]} == {"unchanged"}


@pytest.mark.extended
def test_a_stateful_sets_bad_canary_is_put_back_and_a_good_one_rolls_out(rollsure, kubectl):
    install(rollsure, release(200, "StatefulSet"))
    spec, first = kubectl.get("sts/app")["spec"], kubectl.get("pod/app-0")["metadata"]["uid"]
    run = deploy(rollsure, release(500, "StatefulSet"), *QUICKLY).wait()
    assert (run.returncode, run.report["rollback"]) == (1, "done")
    assert (kubectl.get("sts/app")["spec"], leftovers(kubectl)) == (spec, [])
    assert kubectl.get("pod/app-0")["metadata"]["uid"] == first

    run = rollsure("set", "image", "sts/app", "app=registry.test/app:2", *QUICKLY)
    assert (run.returncode, steps(run)[0]) == (0, ("canary", "old-pods", "no-worse"))
    assert (kubectl.get("sts/app")["status"]["updatedReplicas"], leftovers(kubectl)) == (2, [])


@pytest.mark.extended
@pytest.mark.parametrize("shape", [{"kind": "DaemonSet"}, {"spec": RECREATE}])
def test_with_no_canary_the_new_pods_are_compared_with_before(rollsure, kubectl, shape):
    install(rollsure, release(200, **shape))
    stored = kubectl.get("secret/credentials")["data"]
    run = deploy(rollsure, release(500, **shape), *QUICKLY).wait()
    assert (run.returncode, steps(run)) == (1, [("rollout", "before", "worse")])
    assert (run.report["rollback"], kubectl.get("secret/credentials")["data"]) == ("done", stored)
    run = deploy(rollsure, release(200, tag=2, **shape), *QUICKLY).wait()
    assert (run.returncode, steps(run)) == (0, [("rollout", "before", "no-worse")])


@pytest.mark.extended
def test_silent_pods_are_compared_by_a_probe(rollsure, kubectl):
    def version(page):
        script = f"mkdir /tmp/www; touch /tmp/www/index.html /tmp/www/{page}; {SERVE}"
        return [workload(command=sh(script.replace("-h /www", "-h /tmp/www"))), service()]

    install(rollsure, version("cart"))
    run = deploy(rollsure, version("basket"), *QUICKLY, "--probe", "service/app/cart").wait()
    assert (run.returncode, steps(run)) == (1, [("canary", "old-pods", "worse")])
    assert "404" in str(run.report["cause"])


@pytest.mark.extended
def test_without_the_rights_to_read_pods_nothing_is_rolled_back(rollsure, kubectl, account):
    ports = {"ports": [{"containerPort": 8080}]}
    install(rollsure, release(200, **ports))
    blind = account(least(without="pods/log pods/proxy"))
    flags = (*QUICKLY, "--verify-for", "12s")
    run = deploy(rollsure, release(500, **ports), *flags, kubeconfig=blind).wait()
    assert (run.returncode, run.report["verification"][0]["result"]) == (0, "no-data")
    assert "pods/log" in str(run.report["warnings"])
    assert "pods/proxy" in str(run.report["warnings"])


def kill_in_its_canary(rollsure, kubectl, objects):
    killed = deploy(rollsure, objects, *QUICKLY)
    killed.wait_for("available")
    killed.send_signal(signal.SIGKILL)
    killed.wait()
    kubectl("delete", "lease", "--all")
    assert leftovers(kubectl)


@pytest.mark.extended
def test_delete_removes_a_release_that_has_a_leftover_canary(rollsure, kubectl):
    install(rollsure, release(200))
    kill_in_its_canary(rollsure, kubectl, release(200, tag=2))
    for a in (
        ("why",),
        ("why", "deploy/app"),
        ("wait", "deploy/app", "--soak", "0s"),
        ("releases",),
    ):
        r = rollsure(*a)
        print(a, r.returncode, r.stdout, r.stderr)
    run = rollsure("delete", "-f", rollsure.write(release(200)), "-o", "json")
    assert (run.returncode, run.report["kept"]) == (0, [])


@pytest.mark.extended
def test_an_undo_ends_a_leftover_partition(rollsure, kubectl):
    install(rollsure, release(200, "StatefulSet"))
    kill_in_its_canary(rollsure, kubectl, release(200, "StatefulSet", tag=2))
    for a in (("why",), ("wait", "sts/app", "--soak", "0s"), ("releases",)):
        r = rollsure(*a)
        print(a, r.returncode, r.stdout, r.stderr)
    assert rollsure("undo", "sts/app", "--wait", "--soak", "0s").returncode == 0
    assert "a partition" not in leftovers(kubectl)
    install(rollsure, release(200, "StatefulSet"))
    assert leftovers(kubectl) == []


@pytest.mark.extended
def test_a_verified_edit_of_a_stateful_set_is_an_edit_to_the_next_deploy(rollsure, kubectl):
    objects = release(200, "StatefulSet")
    install(rollsure, objects)
    flags = (*QUICKLY, "--verify-for", "2s")
    assert rollsure("set", "env", "sts/app", "DEBUG=1", *flags).returncode == 0
    run = deploy(rollsure, objects, *flags).wait()
    assert {item["action"] for item in run.report["objects"]} == {"unchanged"}
    (container,) = kubectl.get("sts/app")["spec"]["template"]["spec"]["containers"]
    assert container["env"] == [{"name": "DEBUG", "value": "1"}]
