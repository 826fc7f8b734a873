"""The metrics signal against real pods, through the real API server."""

import asyncio
import sys
from collections import Counter
from pathlib import Path

import prometheus_client
import pytest

from rollsure.cluster.proxy import ProxyRequest
from rollsure.core.objects import Ref, name, uid
from rollsure.kubernetes.client import connect
from rollsure.operations.context import Context
from rollsure.operations.traffic.signal import Pods
from rollsure.operations.verify.pod_metrics import PodMetricsSignal
from tests import instrumented_app
from tests.builders import config_map, crd, http, obj, pod, rule, service

PORTS = [{"name": "web", "containerPort": 8080}]
ANNOUNCED = {"prometheus.io/port": "8080"}


def python_pod(pod_name, script, *args, annotations=None, **env):
    """The lab's images hold only busybox, so the pod borrows the Python that runs the tests."""
    python = Path(sys.executable).resolve()
    packages = Path(prometheus_client.__file__).resolve().parent.parent
    folders = ("/usr", "/lib", "/lib64", sys.base_prefix)
    borrowed = {at: Path(at).resolve() for at in folders if Path(at).exists()}
    borrowed["/packages"] = packages
    sources = {at: {"hostPath": {"path": str(path)}} for at, path in borrowed.items()}
    sources["/code"] = {"configMap": {"name": pod_name}}
    made = pod(
        pod_name,
        spec={"volumes": [{"name": f"v{n}", **one} for n, one in enumerate(sources.values())]},
        annotations=annotations,
        command=[str(python), "-S", "/code/script", *args],
        env=[{"name": k, "value": v} for k, v in {"PYTHONPATH": "/packages", **env}.items()],
        volumeMounts=[
            {"name": f"v{n}", "mountPath": at, "readOnly": True} for n, at in enumerate(sources)
        ],
        ports=PORTS,
        readinessProbe=http("/healthz", timeoutSeconds=5),
    )
    return [config_map(pod_name, script=script), made]


def app(pod_name, library, **options):
    return python_pod(pod_name, Path(instrumented_app.__file__).read_text(), library, **options)


def monitor_crd(kind):
    made, plural = crd("monitoring.coreos.com"), f"{kind.lower()}s"
    made["metadata"]["name"] = f"{plural}.monitoring.coreos.com"
    made["spec"]["names"] = {"kind": kind, "plural": plural}
    return made


def ready_pods(kubectl):
    kubectl("wait", "--for", "condition=Ready", "pod", "--all", "--timeout", "120s")
    return kubectl.items("pods")


@pytest.fixture
def kinds(kubectl):
    """The operator's two kinds. Their names are fixed, so no other test may define them."""
    defined = ("PodMonitor", "ServiceMonitor")
    targets = [f"crd/{name(monitor_crd(kind))}" for kind in defined]
    kubectl.apply([monitor_crd(kind) for kind in defined])
    kubectl("wait", "--for", "condition=Established", *targets)
    yield defined
    kubectl("delete", *targets)


async def test_the_real_libraries_are_found_and_read(lab, kubectl, kinds):
    entry = [{"port": "web", "path": "/own"}]
    by_pod = {"selector": {"matchLabels": {"app": "by-pod"}}, "podMetricsEndpoints": entry}
    ports = [{"name": "web", "port": 80, "targetPort": 8080}]
    kubectl.apply(
        app("annotated", "prometheus", annotations=ANNOUNCED),
        app("guessed", "opentelemetry", METRICS_PATH="/q/metrics"),
        app("by-pod", "opentelemetry", METRICS_PATH="/own"),
        app("by-service", "prometheus", METRICS_PATH="/own"),
        service(selector={"app": "by-service"}, ports=ports),
        obj("monitoring.coreos.com/v1", kinds[0], "app", spec=by_pod),
        obj("monitoring.coreos.com/v1", kinds[1], "app", spec={"selector": {}, "endpoints": entry}),
    )
    pods = ready_pods(kubectl)
    counts = {uid(one): Counter() for one in pods}
    timed, memory = Counter(), set()
    async with connect(str(lab.kubeconfig)) as cluster:
        warnings = []
        context = Context(cluster, emit=warnings.append)
        async with asyncio.timeout(120):
            signal = PodMetricsSignal(context)
            started = set()
            while len(started) < len(pods):
                started.update((await signal.read(Pods(pods, [], []))).readings)
                await asyncio.sleep(0.2)
            for one in pods:
                for path in ["/cart"] * 3 + ["/checkout"]:
                    request = ProxyRequest(to=Ref.of(one), port="8080", path=path, timeout=30)
                    assert (await cluster.proxy_get(request)).status
            while any(count.total() < 4 for count in counts.values()):
                for key, reading in (await signal.read(Pods(pods, [], []))).readings.items():
                    counts[key].update({reply[:2]: n for reply, n in reading.requests.items()})
                    timed.update(
                        {key: reading.durations["/cart"].count} if reading.durations else {}
                    )
                    memory.add(reading.memory)
            await signal.close()
    expected = {("200", "/cart"): 3, ("500", "/checkout"): 1}
    assert list(counts.values()) == [expected] * len(pods)
    assert list(timed.values()) == [3] * len(pods)
    assert min(memory) > 1 << 20
    assert warnings == []


BAD_SERVER = """
import os, sys, time
from http.server import BaseHTTPRequestHandler, HTTPServer, ThreadingHTTPServer
import prometheus_client

fault = sys.argv[1]
served = prometheus_client.Counter("http_requests", "Requests.", ["code"])

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        served.labels(200).inc()
        self.send_response(200)
        self.end_headers()
        if self.path == "/healthz":
            return
        if fault == "huge":
            for _ in range(50):
                self.wfile.write(b"a 1\\n" * (1 << 18))
        while fault == "endless":
            self.wfile.write(b"a 1\\n")
            time.sleep(0.1)
        self.wfile.write(b"<html>" if fault == "html" else prometheus_client.generate_latest())

server = (HTTPServer if fault == "workers" else ThreadingHTTPServer)(("", 8080), Handler)
if fault == "workers":
    os.fork(), os.fork()
server.serve_forever()
"""
FAULTS = {
    "huge": "larger than 4 MiB",
    "endless": "timed out",
    "html": "is HTML",
    "workers": "each worker process",
}


@pytest.mark.extended
async def test_each_bad_page_gives_one_warning_and_no_reading(lab, kubectl):
    kubectl.apply(*(python_pod(one, BAD_SERVER, one, annotations=ANNOUNCED) for one in FAULTS))

    async def check(cluster, one):
        warnings = []
        signal = PodMetricsSignal(Context(cluster, emit=warnings.append))
        for _ in range(4):
            assert (await signal.read(Pods([one], [], []))).readings == {}
        await signal.close()
        [warning] = warnings
        assert FAULTS[name(one)] in warning.text

    pods = ready_pods(kubectl)
    async with connect(str(lab.kubeconfig)) as cluster:
        await asyncio.gather(*(check(cluster, one) for one in pods))


async def test_no_right_to_the_proxy_gives_one_warning(kubectl, account):
    kubectl.apply(pod(annotations=ANNOUNCED))
    pods, warnings = Pods(ready_pods(kubectl), [], []), []
    async with connect(str(account([rule("get list", "pods")]))) as cluster:
        signal = PodMetricsSignal(Context(cluster, emit=warnings.append))
        async with asyncio.timeout(60):
            while not warnings:
                assert (await signal.read(pods)).readings == {}
        await signal.close()
    [warning] = warnings
    assert "may not get pods/proxy" in warning.text
