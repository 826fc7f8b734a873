"""Requests to real pods, by the API server's proxy and by a forwarded port."""

import asyncio
import json
from dataclasses import replace

import pytest

from rollsure.cluster.proxy import ProxyReply, ProxyRequest
from rollsure.core.errors import ForbiddenError
from rollsure.core.objects import Ref
from rollsure.kubernetes.client import connect
from rollsure.operations.context import Context
from rollsure.operations.policy import RolloutPolicy
from rollsure.operations.traffic.signal import Pods
from rollsure.operations.verify.prometheus import PrometheusSignal
from rollsure.verification.queries import Metric
from tests import programs
from tests.builders import config_map, http, pod, rule, service

SERVER = """
import gzip, json, os, socket, struct, threading, time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        word, headers = self.path.split("/")[1], {"Warning": '299 - "from the pod"'}
        body = json.dumps({"path": self.path, "headers": dict(self.headers)}).encode()
        if word == "hang":
            time.sleep(60)
        if word == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True
            return os.close(self.connection.detach())
        if word == "zeros":
            body, headers["Content-Encoding"] = gzip.compress(bytes(20 << 20)), "gzip"
        self.send_response(int(word) if word.isdigit() else 200)
        for header in (headers | {"Location": "/", "Content-Length": len(body)}).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

# On the pod's address, port 8081 has a full queue, so it drops connections as a firewall does.
full = socket.create_server((socket.gethostbyname(socket.gethostname()), 8081), backlog=0)
queued = socket.create_connection(full.getsockname())
threading.Thread(target=ThreadingHTTPServer(("127.0.0.1", 8081), Handler).serve_forever).start()
ThreadingHTTPServer.request_queue_size = 256
ThreadingHTTPServer(("", 8080), Handler).serve_forever()
"""
BORROWED = {"usr": "/usr", "lib": "/usr/lib", "lib64": "/usr/lib64"}


def borrowing_pod(name, command, port, path="/"):
    """The lab's images hold only busybox, so this pod runs a program of the machine's."""
    volumes = [{"name": at, "hostPath": {"path": path}} for at, path in BORROWED.items()]
    volumes.append({"name": "files", "configMap": {"name": "files"}})
    return pod(
        name,
        spec={"volumes": volumes, "terminationGracePeriodSeconds": 0},
        command=command,
        volumeMounts=[
            {"name": one["name"], "mountPath": f"/{one['name']}", "readOnly": True}
            for one in volumes
        ],
        ports=[{"name": "web", "containerPort": port}],
        readinessProbe=http(path, port),
    )


def await_endpoints(kubectl):
    kubectl("wait", "--for=condition=Ready", "pod/app", "--timeout=90s")
    kubectl.eventually(lambda: "ready: true" in kubectl("get", "endpointslices", "-o", "yaml"))


@pytest.fixture
def app(kubectl, ns):
    ports = [{"name": "http", "port": 80, "targetPort": "web"}]
    kubectl.apply(
        config_map("files", **{"server.py": SERVER}),
        borrowing_pod("app", ["/usr/bin/python3", "-S", "/files/server.py"], 8080),
        service(ports=ports),
        service("empty", selector={"app": "none"}, ports=ports),
    )
    await_endpoints(kubectl)
    return ProxyRequest(to=Ref("", "Pod", ns, "app"), port="8080", path="/", limit=4096, timeout=30)


def blaming(fault):
    return ProxyReply(fault=fault, is_pods_fault=True)


async def check_replies(cluster, app):
    def get(name="app", kind="Pod", **changes):
        to = replace(app.to, kind=kind, name=name)
        return cluster.proxy_get(replace(app, to=to, **changes))

    warnings = []
    cluster.on_warning = warnings.append
    path = "/echo/a%20b?x=&y=%2F&x=1+2&z"
    headers = {"X-Team": "shop", "authorization": "Bearer mine", "Impersonate-User": "other"}
    seen = json.loads((await get(path=path, headers=headers)).body)
    assert (seen["path"], seen["headers"]["X-Team"]) == (path, "shop")
    assert not {"authorization", "impersonate-user"} & set(map(str.lower, seen["headers"]))
    for status in (302, 401, 403, 404, 429, 500, 503):
        assert (await get(path=f"/{status}")).status == status
    assert await get(path="/zeros") == ProxyReply(status=200, body=bytes(4096), is_cut=True)
    assert await get(port="81") == blaming("connection refused")
    assert await get(path="/reset") == blaming("connection reset")
    assert await get(scheme="https") == blaming("TLS failed")
    assert await get("other") == ProxyReply(fault="the pod is gone")
    for port in ("80", "http"):
        assert (await get(kind="Service", port=port)).status == 200
    for port in ("81", "grpc"):
        assert await get(kind="Service", port=port) == ProxyReply(
            fault="the Service has no such port"
        )
    assert await get("empty", "Service", port="80") == blaming("no endpoints available")
    assert await get("other", "Service", port="80") == ProxyReply(
        fault="the Service does not exist"
    )
    assert (await get(path="/hang", timeout=2)).fault == "timed out"
    assert warnings == []


async def test_a_pod_is_reached_by_either_right(app, account):
    reading = rule("get list", "pods services")
    for right in (rule("get", "pods/proxy services/proxy"), rule("get create", "pods/portforward")):
        async with connect(str(account([right, reading]))) as cluster:
            await check_replies(cluster, app)
    async with connect(str(account([reading]))) as cluster:
        with pytest.raises(ForbiddenError, match="may not get pods/proxy"):
            await cluster.proxy_get(app)


@pytest.mark.extended
async def test_a_port_is_forwarded_where_the_api_server_cannot_reach_the_pod(lab, app, account):
    behind_a_firewall = replace(app, port="8081")
    async with connect(str(account([rule("get", "pods pods/proxy")]))) as cluster:
        reply = await cluster.proxy_get(replace(behind_a_firewall, timeout=3))
        assert reply == ProxyReply(fault="timed out")
    async with connect(str(lab.kubeconfig)) as cluster:
        assert (await cluster.proxy_get(behind_a_firewall)).status == 200


@pytest.mark.extended
async def test_a_write_does_not_wait_for_requests_that_hang(lab, app):
    async with connect(str(lab.kubeconfig)) as cluster:
        hang = replace(app, path="/hang", timeout=50)
        await cluster.proxy_get(app)
        waiting = [asyncio.create_task(cluster.proxy_get(hang)) for _ in range(200)]
        patched = await cluster.patch(app.to, {"metadata": {"labels": {"seen": "yes"}}})
        assert patched["metadata"]["labels"]["seen"] == "yes"
        assert not any(task.done() for task in waiting)
        for task in waiting:
            task.cancel()
        await asyncio.gather(*waiting, return_exceptions=True)


async def test_prometheus_is_asked_through_its_service_in_another_namespace(lab, kubectl, ns):
    flags = ["--config.file=/files/config", "--storage.tsdb.path=/dev/shm", "--web.route-prefix=/p"]
    ports = [
        {"name": "reloader", "port": 8080},
        {"name": "http-web", "port": 80, "targetPort": 9090},
    ]
    kubectl.apply(
        config_map("files", config="{}"),
        borrowing_pod("app", [programs.require("prometheus"), *flags], 9090, "/p/-/ready"),
        service("prometheus", ports=ports),
    )
    await_endpoints(kubectl)
    query = 'absent(queue{pod=~"$pods"}) + 2'
    metrics = [Metric(name="three", query=query, max=1)]

    async def ask(address):
        heard = []
        async with connect(str(lab.kubeconfig)) as cluster:
            policy = RolloutPolicy(verify=True, prometheus=address, metrics=metrics)
            context = Context(cluster, policy, heard.append)
            signal = PrometheusSignal(context, Ref("apps", "Deployment", "default", "api"))
            sample = await signal.read(Pods([{"metadata": {"name": "api.v2"}}], (), ()))
            await signal.close()
        return " ".join(event.text for event in heard) or sample.values["three"].new

    assert await ask(f"service/prometheus.{ns}/p") == 3
    assert await ask(f"service/prometheus.{ns}:80/p") == 3
    assert "no such port" in await ask(f"service/prometheus.{ns}:9090/p")
    assert "write service/NAME.NAMESPACE" in await ask("service/prometheus")
