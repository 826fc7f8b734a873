"""Where a pod's metrics are looked for."""

import json

import pytest

from rollsure.verification.metrics.endpoints import Origin, endpoints_of, own_traffic
from tests import builders

USUAL = ("/metrics", "/actuator/prometheus", "/q/metrics", "/prometheus", "/stats/prometheus")


def in_namespace(obj, namespace="shop"):
    obj["metadata"]["namespace"] = namespace
    return obj


def annotated(**values):
    return {f"prometheus.io/{key}": value for key, value in values.items()}


def pod(annotations=None, ports=None, sidecar=None, **container):
    ports = {"http": 8080, "stats": 9000} if ports is None else ports
    declared = [{"name": name, "containerPort": number} for name, number in ports.items()]
    container = {"ports": declared, "readinessProbe": None, **container}
    spec = {"initContainers": [{**sidecar, "restartPolicy": "Always"}]} if sidecar else None
    return in_namespace(builders.pod(annotations=annotations, spec=spec, **container))


def service(annotations=None, **spec):
    spec = {"ports": [{"name": "web", "port": 80, "targetPort": "stats"}], **spec}
    made = builders.service(annotations=annotations, **spec)
    made["metadata"]["labels"] = {"team": "shop"}
    return in_namespace(made)


def monitor(kind, labels, entry, namespace="shop", **spec):
    key = "podMetricsEndpoints" if kind == "PodMonitor" else "endpoints"
    spec = {"selector": {"matchLabels": labels}, key: [entry], **spec}
    return in_namespace(builders.obj("monitoring.coreos.com/v1", kind, "app", spec=spec), namespace)


def urls(target, *announcers, origin=None):
    found = endpoints_of(target, announcers)
    return [f"{one.scheme}:{one.port}{one.path}" for one in found if origin in (None, one.origin)]


APP, TEAM = {"app": "app"}, {"team": "shop"}


@pytest.mark.parametrize(
    ("annotations", "announcers", "url"),
    [
        (annotated(port="9000", path="stats", scheme="https"), [], "https:9000/stats"),
        (annotated(scrape="true", port="stats"), [], "http:9000/metrics"),
        (annotated(port="9000", path="/a b#c"), [], "http:9000/a%20b%23c"),
        (None, [service(annotated(scrape="true", port="9100"))], "http:9100/metrics"),
        (None, [monitor("PodMonitor", APP, {"port": "stats", "path": "/m"})], "http:9000/m"),
        (
            annotated(scrape="false"),
            [monitor("PodMonitor", APP, {"portNumber": 7})],
            "http:7/metrics",
        ),
        (
            None,
            [service(), monitor("ServiceMonitor", TEAM, {"port": "web", "params": {"f": ["p"]}})],
            "http:9000/metrics?f=p",
        ),
        (
            None,
            [monitor("PodMonitor", APP, {"port": "http"}, "ops", namespaceSelector={"any": True})],
            "http:8080/metrics",
        ),
    ],
)
def test_an_announced_endpoint_comes_first(annotations, announcers, url):
    assert urls(pod(annotations), *announcers, origin=Origin.ANNOUNCED) == [url]
    assert urls(pod(annotations), *announcers)[0] == url


@pytest.mark.parametrize(
    ("annotations", "announcers"),
    [
        (annotated(port="none"), []),
        (annotated(port="99999"), []),
        (annotated(port="9000", path="/../../secrets"), []),
        (None, [service(annotated(port="9100"), selector={"app": "other"})]),
        (None, [monitor("PodMonitor", APP, {"port": "stats"}, "ops")]),
        (None, [monitor("PodMonitor", APP, {"port": "stats"}, selector=["app"])]),
        (None, [service(), monitor("ServiceMonitor", APP, {"port": "web"})]),
    ],
)
def test_what_is_malformed_or_selects_other_pods_announces_nothing(annotations, announcers):
    assert urls(pod(annotations), *announcers, origin=Origin.ANNOUNCED) == []


def test_the_usual_paths_are_guessed_on_each_port_with_metrics_first():
    found = urls(pod(ports={"https": 8443, "redis-metrics": 9121}))
    assert found == [port + path for port in ("http:9121", "https:8443") for path in USUAL]


def test_a_port_that_only_a_probe_names_is_tried():
    assert urls(pod(ports={}, readinessProbe=builders.http()))[0] == "http:8080/metrics"


def test_scrape_false_stops_the_guesses():
    assert urls(pod(annotated(scrape="false", port="9000"))) == []
    assert urls(pod(), service(annotated(scrape="false"))) == []


def test_no_http_goes_to_a_database_or_the_like():
    ports = {"main": 5432, "tcp-redis": 7000, "db": 7001, "grpc": 7002, "stats": 7003}
    named = service(ports=[{"port": 7003, "appProtocol": "mysql"}])
    assert urls(pod(annotated(port="5432"), ports), named) == []


@pytest.mark.parametrize(
    ("name", "port", "url"),
    [
        ("istio-proxy", 15090, "http:15090/stats/prometheus"),
        ("linkerd-proxy", 4143, "http:4191/metrics"),
    ],
)
def test_a_mesh_sidecar_is_asked_last_and_only_at_its_own_endpoint(name, port, url):
    meshed = pod(ports={"http": 80}, sidecar={"name": name, "ports": [{"containerPort": port}]})
    assert urls(meshed) == [*(f"http:80{path}" for path in USUAL), url]


def test_a_probe_that_istio_rewrote_is_known_by_its_real_path():
    probes = json.dumps({"/app-health/app/readyz": {"httpGet": {"path": "/status/"}}})
    sidecar = {"name": "istio-proxy", "env": [{"name": "ISTIO_KUBE_APP_PROBERS", "value": probes}]}
    meshed = pod(sidecar=sidecar, readinessProbe=builders.http("/app-health/app/readyz", 15020))
    assert own_traffic(meshed, []).probe_periods == {"/status": [1]}
