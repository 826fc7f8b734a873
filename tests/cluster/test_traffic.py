"""--probe and --canary, through a real Service and kube-proxy."""

import itertools
import signal

import pytest

from tests.builders import HANG, SERVE, rule, say, service, sh, workload

SAFE = {
    "pod": {"terminationGracePeriodSeconds": 12},
    "lifecycle": {"preStop": {"exec": {"command": ["sleep", "8"]}}},
}
ROLLING = {"minReadySeconds": 2, "strategy": {"rollingUpdate": {"maxUnavailable": 0}}}
# Ready on /, but every request to the path that users ask for gets a 500.
SCRIPT = (
    "mkdir /www/cgi-bin; printf '#!/bin/sh\\necho Status: {}; echo' >/www/cgi-bin/buy; "
    "chmod +x /www/cgi-bin/buy; "
)


def app(tag, replicas=1, **changes):
    return workload(tag=tag, spec={"replicas": replicas, **ROLLING}, **(SAFE | changes))


def shop(tag, status):
    return app(tag, command=sh(SCRIPT.format(status) + SERVE))


@pytest.fixture
def gate(rollsure, kubectl):
    """Deploys behind a Service, from inside the cluster's network, with a probe on that Service."""
    kubectl.apply(service())
    address = kubectl.get("service/app")["spec"]["clusterIP"]

    def start(manifest, *flags, path="/"):
        probe = ["--probe", f"http://{address}{path}", "--probe-timeout", "20s", "--soak", "0s"]
        arguments = ["-f", rollsure.write(manifest), "-o", "json", *probe, *flags]
        return rollsure.start("deploy", *arguments, inside=True)

    return start


def image(kubectl):
    return kubectl.get("deploy/app")["spec"]["template"]["spec"]["containers"][0]["image"]


@pytest.mark.lengthy
def test_a_rollout_with_no_readiness_probe_loses_requests_and_is_rolled_back(gate, kubectl):
    install = gate(app(1)).wait()
    assert (install.returncode, install.report["probe"]["baseline"]["sent"]) == (0, 0)
    assert install.report["probe"]["sent"] > 0

    run = gate(app(2, readinessProbe=None, command=HANG)).wait()
    cause, probe = run.report["cause"], run.report["probe"]
    assert (run.returncode, cause["code"], run.report["rollback"]) == (1, "ProbeFailed", "done")
    assert "add a readinessProbe" in cause["fix"]
    assert probe["bursts"][0]["phase"] == "starting"
    assert probe["bursts"][0]["pod"].startswith("app-")
    assert image(kubectl).endswith(":1")


@pytest.mark.lengthy
def test_a_rollout_with_every_safeguard_loses_none_of_a_thousand(gate, kubectl):
    assert gate(app(1, replicas=2)).wait().returncode == 0
    sent, tags = 0, itertools.cycle([2, 1])
    while sent < 1000:  # A busy machine sends fewer, and so takes another rollout.
        run = gate(app(next(tags), replicas=2), "--probe-rate", "80", "--soak", "15s").wait()
        assert (run.returncode, run.report["probe"]["failed"]) == (0, 0)
        assert run.report["probe"]["sent"] > 0
        sent += run.report["probe"]["sent"]
    assert len(kubectl.items("pods")) == 2


@pytest.mark.lengthy
def test_a_version_that_is_ready_but_answers_500_stops_at_the_canary(gate, kubectl):
    path, gently = "/cgi-bin/buy", ("--probe-rate", "10")
    assert gate(shop(1, 200), *gently, path=path).wait().returncode == 0
    [stable] = kubectl.items("pods")

    run = gate(shop(2, 500), "--canary", "1", "--canary-for", "60s", *gently, path=path).wait()
    cause = run.report["cause"]
    assert (run.returncode, cause["code"], cause["object"]) == (1, "ProbeFailed", "Deployment/app")
    assert "in its canary" in cause["summary"] and "HTTP 500" in cause["evidence"][0]
    assert [pod["metadata"]["uid"] for pod in kubectl.items("pods")] == [stable["metadata"]["uid"]]
    [deployment] = kubectl.items("deploy")
    assert deployment["metadata"]["generation"] == 1


def test_a_killed_runs_canary_is_removed_by_the_next_which_then_rolls_out(rollsure, kubectl):
    def deploy(tag, *flags):
        path = rollsure.write(workload(tag=tag, spec={"replicas": 1}))
        return rollsure.start("deploy", "-f", path, "--soak", "0s", *flags)

    assert deploy(1).wait().returncode == 0
    killed = deploy(2, "--canary", "1", "--canary-for", "5m")
    kubectl.eventually(lambda: len(kubectl.items("deploy")) == 2)
    killed.send_signal(signal.SIGKILL)
    killed.wait()
    kubectl("delete", "lease", "--all")

    run = deploy(2, "--canary", "1", "--canary-for", "1s").wait()
    assert run.returncode == 0
    assert "removing the canary of an earlier run" in run.stderr
    assert [item["metadata"]["name"] for item in kubectl.items("deploy")] == ["app"]
    assert image(kubectl).endswith(":2")


def test_dropping_a_field_that_kubectl_had_set_starts_a_canary(rollsure, kubectl):
    def needing_a_mode(**container):
        command = sh(f'[ "$MODE" ] || exit 3; {SERVE}')
        return workload(spec={"replicas": 1}, command=command, **container)

    working = rollsure.write(needing_a_mode(env=[{"name": "MODE", "value": "on"}]))
    kubectl("apply", "--validate=false", "-f", working)
    kubectl.rolled_out()
    flags = ["--canary", "1", "-o", "json"]
    run = rollsure.start("deploy", "-f", rollsure.write(needing_a_mode()), *flags).wait()
    assert (run.returncode, run.report["cause"]["code"]) == (1, "CrashLoop")
    assert "in its canary" in run.report["cause"]["summary"]
    assert kubectl.get("deploy/app")["metadata"]["generation"] == 1


def test_an_endpoint_that_never_answers_gives_no_verdict_and_no_rollback(rollsure, kubectl):
    kubectl.apply(workload(tag=1, spec={"replicas": 1}))
    kubectl.rolled_out()
    flags = ["--probe", "http://127.0.0.1:9/?token=hunter2", "--soak", "0s", "-o", "json"]
    path = rollsure.write(workload(spec={"replicas": 1}))
    run = rollsure("deploy", "-f", path, *flags, inside=True)
    assert (run.returncode, run.report["rollback"]) == (5, "none")
    assert image(kubectl).endswith(":2")
    assert any("failing already" in warning for warning in run.report["warnings"])
    assert "hunter2" not in run.stdout + run.stderr
    assert run.report["cause"]["code"] == "EndpointFailing"


@pytest.mark.lengthy
def test_a_restart_under_a_probe_names_the_outage_of_recreate(rollsure, kubectl):
    slow = sh(f"sleep 3; {SERVE}")
    kubectl.apply(
        service(), workload(spec={"replicas": 1, "strategy": {"type": "Recreate"}}, command=slow)
    )
    kubectl.rolled_out()
    url = f"http://{kubectl.get('service/app')['spec']['clusterIP']}/"
    assert rollsure("wait", "deploy/app", "--soak", "5s").returncode == 0
    run = rollsure("restart", "deploy/app", "--probe", url, "--probe-timeout", "2s", inside=True)
    assert run.returncode == 1
    assert "ProbeFailed" in run.stderr and "maxUnavailable: 0" in run.stderr


def store(tag, status, first="", replicas=1, **container):
    """It stops at once, so only a probe that avoids terminating pods can expect no failure."""
    script = f"{first}{SCRIPT.format(status)}{SERVE}"
    return workload(tag=tag, spec={"replicas": replicas}, command=sh(script), **container)


@pytest.fixture
def upgrade(rollsure, kubectl):
    """Deploys over a running version, from outside the cluster's network."""

    def run(old, new, *flags, **options):
        kubectl.apply(*old)
        kubectl.rolled_out()
        arguments = ["-f", rollsure.write(new), "--soak", "0s", "-o", "json", *flags]
        return rollsure("deploy", *arguments, **options)

    return run


BUY = ("--probe", "service/app/cgi-bin/buy", "--probe-timeout", "20s")


def test_a_canary_that_lost_a_route_fails_through_the_api_server_with_its_log(upgrade, kubectl):
    new = store(2, 404, first=f"{say('no route for buy')}; ")
    flags = ["--probe", "service/app:80/", *BUY, "--canary", "1", "--canary-for", "60s"]
    run = upgrade([store(1, 200), service()], new, *flags)
    cause, probes = run.report["cause"], run.report["probes"]
    assert (run.returncode, cause["code"], cause["object"]) == (1, "ProbeFailed", "Deployment/app")
    assert "in its canary" in cause["summary"] and "HTTP 404" in cause["evidence"][0]
    assert "log: no route for buy" in cause["evidence"]
    assert any("app:2" in change for change in cause["changed"])
    assert [bool(probe["failed"]) for probe in probes] == [False, True]
    assert kubectl.get("deploy/app")["metadata"]["generation"] == 1


@pytest.mark.extended
def test_a_probe_that_only_gets_403_stops_the_run_at_its_canary(upgrade, kubectl):
    flags = [*BUY, "--canary", "1", "--canary-for", "2s"]
    run = upgrade([store(1, 403), service()], store(2, 403), *flags)
    assert (run.returncode, run.report["cause"]["code"]) == (5, "EndpointFailing")
    assert "HTTP 403" in run.report["cause"]["evidence"][0]
    assert [item["metadata"]["generation"] for item in kubectl.items("deploy")] == [1]


@pytest.mark.extended
def test_a_release_may_mend_an_endpoint_that_was_down(upgrade):
    run = upgrade([store(1, 500), service()], store(2, 200), *BUY)
    assert run.returncode == 0
    assert run.report["probe"]["baseline"]["failed"] > 0


@pytest.mark.extended
def test_a_slow_start_does_not_hide_a_version_that_only_answers_500(upgrade):
    new = store(2, 500, first="sleep 45; ")
    run = upgrade([store(1, 200), service()], new, *BUY, "--max-failed", "10%")
    assert (run.returncode, run.report["cause"]["code"]) == (1, "ProbeFailed")
    assert run.report["rollback"] == "done"


@pytest.mark.extended
def test_the_deploy_may_create_the_service_that_is_probed(rollsure):
    run = rollsure("deploy", "-f", rollsure.write(store(1, 200), service()), *BUY, "-o", "json")
    assert (run.returncode, run.report["probe"]["failed"]) == (0, 0)
    assert run.report["probe"]["sent"] > 0


@pytest.mark.extended
def test_a_probe_that_cannot_work_is_refused_before_any_write(upgrade, account, kubectl):
    old, new = [store(1, 200), service()], store(2, 200)
    kinds = "deployments replicasets pods events services secrets configmaps leases"
    groups = ("", "apps", "coordination.k8s.io")
    no_proxy = account([rule("get list watch create patch update delete", kinds, groups)])
    for address, kubeconfig, exit_code, said in [
        ("service/ap/", None, 2, "there is no Service/ap"),
        ("service/app:81/", None, 2, "has no TCP port 81"),
        ("service/app/", no_proxy, 5, "no right to services/proxy"),
    ]:
        run = upgrade(old, new, "--probe", address, kubeconfig=kubeconfig)
        assert run.returncode == exit_code and said in run.report["cause"]["summary"]
    assert kubectl.get("deploy/app")["metadata"]["generation"] == 1


@pytest.mark.extended
@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        (200, 200, None),
        (500, 200, None),
        (200, "$((RANDOM %% 10 < 3 ? 500 : 200))", "ErrorRateUp"),
    ],
    ids=["same", "mended", "worse"],
)
def test_under_verify_the_probe_compares_new_pods_with_old_ones(upgrade, old, new, code):
    def version(tag, status):
        return store(tag, status, replicas=2, ports=[{"name": "web", "containerPort": 8080}])

    named = service(ports=[{"port": 80, "targetPort": "web"}])
    flags = [*BUY, "--verify", "--verify-for", "40s"]
    run = upgrade([version(1, old), named], version(2, new), *flags)
    assert (run.report["cause"] or {}).get("code") == code
    [verification] = run.report["verification"]
    assert verification["result"] == ("no-worse" if run.returncode == 0 else "worse")
