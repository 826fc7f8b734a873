import pytest

from tests.builders import claim, http, mount, service
from tests.checks.support import RECREATE, apart, cluster, findings, only, rolling, rules, sound

HOST_PORT = [{"containerPort": 8080, "hostPort": 80}]


def graded(*objects, **options):
    return [f"{found.severity} {found.rule}" for found in findings(*objects, **options)]


@pytest.mark.parametrize(
    ("kind", "surge", "unavailable", "is_refused"),
    [
        ("Deployment", 0, 0, True),
        ("Deployment", "0%", "00%", True),
        ("Deployment", -1, 1, True),
        ("Deployment", 1, "101%", True),
        ("Deployment", 0, "10%", False),  # both come to zero, and the controller makes one 1
        ("Deployment", "200%", 0, False),
        ("DaemonSet", None, 0, True),
        ("DaemonSet", 1, None, True),
        ("DaemonSet", 1, 0, False),
    ],
)
def test_limits_are_an_error_only_where_they_are_refused(kind, surge, unavailable, is_refused):
    field = "strategy" if kind == "Deployment" else "updateStrategy"
    app = sound(kind, rolling(surge, unavailable, field))
    assert graded(app) == ["error invalid-rolling-limits"] * is_refused


@pytest.mark.parametrize(
    ("modes", "spec", "expected"),
    [
        (["ReadWriteOnce"], {"replicas": 1}, ["warning"]),
        (["ReadWriteOnce"], {"replicas": 2, **rolling(0, 1)}, ["warning"]),
        (["ReadWriteOncePod"], {"replicas": 1}, ["error"]),
        (["ReadWriteOncePod"], {"replicas": 1, **RECREATE}, []),
        (["ReadWriteOnce"], {"replicas": 1, **rolling(0, 1)}, []),
        (["ReadWriteOnce", "ReadWriteMany"], {"replicas": 1}, []),
    ],
)
def test_a_claim_blocks_a_new_pod_while_an_old_one_must_stay(modes, spec, expected):
    data = claim("fast")
    data["spec"]["accessModes"] = modes
    app = sound(spec=spec, **mount(persistentVolumeClaim={"claimName": "data"}))
    expected = [f"{severity} surge-blocked-by-volume" for severity in expected]
    assert graded(app, data) == graded(app, live=cluster(data)) == expected
    assert graded(app) == []


def test_a_host_port_needs_one_node_more_than_there_are_pods():
    finding = only("surge-blocked-by-host-port", sound(spec={"replicas": 3}, ports=HOST_PORT))
    assert finding.severity == "warning"
    assert "host port 80" in finding.message
    assert "unless 4 nodes" in finding.message


@pytest.mark.parametrize(
    ("app", "expected"),
    [
        (sound(pod={"hostNetwork": True}), ["warning"]),
        (sound(spec={"replicas": 4}, ports=HOST_PORT), []),  # 25% of 4 lets one go first
        (sound("StatefulSet", ports=HOST_PORT), []),
        (sound("DaemonSet", ports=HOST_PORT), []),
        (sound("DaemonSet", rolling(1, 0, "updateStrategy"), ports=HOST_PORT), ["error"]),
    ],
)
def test_a_host_port_blocks_only_a_pod_that_starts_before_one_stops(app, expected):
    assert graded(app) == [f"{severity} surge-blocked-by-host-port" for severity in expected]


def test_anti_affinity_counts_in_its_own_topology():
    app = sound(pod=apart(topologyKey="topology.kubernetes.io/zone"))
    assert "unless 3 zones" in only("surge-blocked-by-anti-affinity", app).message


@pytest.mark.parametrize(
    ("pod", "blocks"),
    [
        (apart(), True),
        (apart(labelSelector={}), True),
        (apart(namespaces=["default"]), True),
        (apart(namespaces=["other"], namespaceSelector={}), True),
        (apart("database"), False),
        (apart(labelSelector=None), False),
        (apart(namespaces=["other"]), False),
        (apart(namespaceSelector={"matchLabels": {"team": "a"}}), False),
        (apart(matchLabelKeys=["pod-template-hash"]), False),
        (apart(mismatchLabelKeys=["app"]), False),
    ],
)
def test_anti_affinity_blocks_only_where_it_matches_the_old_pods(pod, blocks):
    assert rules(sound(pod=pod)) == ["surge-blocked-by-anti-affinity"] * blocks


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"readinessProbe": http(port="http")}, []),
        ({"readinessProbe": http(port="web")}, ["error unknown-probe-port"]),
        ({"startupProbe": {"tcpSocket": {"port": "web"}}}, ["error unknown-probe-port"]),
        ({"livenessProbe": http(port="web")}, ["warning unknown-probe-port"]),
        ({"livenessProbe": http(port="8080")}, ["error unknown-probe-port"]),
        ({"readinessProbe": {"grpc": {"port": 9000}}}, ["warning undeclared-probe-port"]),
        (
            {"readinessProbe": http(port=90), "livenessProbe": http(port=90)},
            ["note undeclared-probe-port"],
        ),
        ({"readinessProbe": http(port=9000), "args": ["--health=:9000"]}, []),
        ({"readinessProbe": http(port=9000), "env": [{"name": "A", "value": "9000"}]}, []),
        ({"readinessProbe": http(port=9000), "ports": None}, []),
        ({"readinessProbe": {"tcpSocket": {"host": "10.0.0.1", "port": 9000}}}, []),
    ],
)
def test_a_probes_port_is_sure_to_be_wrong_only_by_name(fields, expected):
    assert graded(sound(**fields)) == expected


def test_a_probe_cannot_use_the_name_of_another_containers_port():
    app = sound()
    sidecar = {"name": "proxy", "restartPolicy": "Always", "readinessProbe": http(port="http")}
    app["spec"]["template"]["spec"]["initContainers"] = [sidecar]
    assert "Container proxy" in only("unknown-probe-port", app).message


@pytest.mark.parametrize(
    ("ports", "expected"),
    [
        ([{"port": 80, "targetPort": "http"}], []),
        ([{"port": 8080}], []),
        ([{"port": 80, "targetPort": "web"}], ["error unknown-target-port"]),
        ([{"port": 80, "targetPort": "http", "protocol": "UDP"}], ["error unknown-target-port"]),
        ([{"port": 8080}, {"port": 90, "targetPort": "envoy"}], ["warning unknown-target-port"]),
        ([{"port": 80}], ["warning undeclared-target-port"]),
        ([{"port": 8080, "protocol": "UDP"}], ["warning undeclared-target-port"]),
    ],
)
def test_a_target_port_is_sure_to_be_wrong_only_by_name(ports, expected):
    assert graded(sound(), service(ports=ports)) == expected


def test_a_wrong_target_port_is_offered_the_right_one():
    front = service(ports=[{"port": 80, "targetPort": "web"}])
    assert only("unknown-target-port", sound(), front).fix.startswith("Use http,")


def test_a_numeric_target_port_need_not_be_declared():
    front = service(ports=[{"port": 9000}])
    assert rules(sound(ports=None), front) == []
    assert rules(sound(args=["--listen", "0.0.0.0:9000"]), front) == []
    assert rules(sound(), service(ports=[{"port": 9000}], clusterIP="None")) == []
