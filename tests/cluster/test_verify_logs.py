"""The log signal on a real kubelet, with a real nginx and with floods."""

import asyncio
from collections import Counter
from contextlib import asynccontextmanager

import pytest

from rollsure.cluster.proxy import ProxyRequest
from rollsure.core import objects, pods
from rollsure.core.objects import Ref
from rollsure.kubernetes.client import connect
from rollsure.operations.context import Context
from rollsure.operations.gate.tracker import Tracker
from rollsure.operations.traffic.signal import Pods
from rollsure.operations.verify.logs import LogSignal
from tests.builders import config_map, http, pod, rule, secret, sh
from tests.verification.log_reading import errors, requests, samples

# The lab's images hold only busybox, so the pod borrows this machine's nginx and its libraries.
BORROWED = {"usr": "/usr", "lib": "/usr/lib", "lib64": "/usr/lib64"}
NGINX = """
daemon off; master_process off; pid /tmp/nginx.pid; error_log stderr;
events {}
http {
    access_log /dev/stdout;
    client_body_temp_path /tmp; proxy_temp_path /tmp; fastcgi_temp_path /tmp;
    uwsgi_temp_path /tmp; scgi_temp_path /tmp;
    server {
        listen 8080;
        root /www;
        location /orders/ { return 200; }
        location /checkout { proxy_pass http://127.0.0.1:9; }
    }
}
"""
TOKEN = "zebra-4711-Quartz"


def nginx():
    volumes = [{"name": name, "hostPath": {"path": path}} for name, path in BORROWED.items()]
    volumes += [
        {"name": "config", "configMap": {"name": "settings"}},
        {"name": "tmp", "emptyDir": {}},
    ]
    return pod(
        # As root, nginx would look for its user in /etc/passwd, which the image lacks.
        spec={"volumes": volumes, "securityContext": {"runAsUser": 1000}},
        command=["/usr/sbin/nginx", "-e", "stderr", "-c", "/config/nginx"],
        volumeMounts=[
            {"name": one["name"], "mountPath": f"/{one['name']}", "readOnly": "hostPath" in one}
            for one in volumes
        ],
        envFrom=[{"secretRef": {"name": "credentials"}}],
        readinessProbe=http("/", timeoutSeconds=5),
    )


def ready(kubectl, name="app"):
    kubectl.eventually(lambda: pods.is_ready(kubectl.get(f"pod/{name}")))
    return kubectl.get(f"pod/{name}")


class Reader:
    def __init__(self, cluster, subject):
        self.cluster, self.pod, self.warnings = cluster, subject, []
        context = Context(cluster, emit=lambda event: self.warnings.append(event.text))
        self.signal = LogSignal(context, Tracker(context))

    async def read(self):
        sample = await self.signal.read(Pods([self.pod], [], []))
        return sample.readings.get(objects.uid(self.pod))

    async def next_reading(self, condition=bool):
        async with asyncio.timeout(60):
            while not ((found := await self.read()) and condition(found)):
                await self.cluster.sleep(0.3)
        return found


@asynccontextmanager
async def reading(kubeconfig, subject):
    async with connect(str(kubeconfig)) as cluster:
        yield Reader(cluster, subject)


async def test_nginx_has_each_request_and_each_error_counted_once(lab, kubectl, account):
    kubectl.apply(config_map(nginx=NGINX), secret(token=TOKEN), nginx())
    server = ready(kubectl)
    script = "for n in 1 2 3 4 5; do for path in orders/$n?a=1 checkout/$token; do "
    script += "/bin/busybox wget -qO- http://127.0.0.1:8080/$path; done; done; true"
    async with reading(lab.kubeconfig, server) as reader:
        await reader.next_reading()
        for path in ("/metrics", "/actuator/prometheus"):
            request = ProxyRequest(to=Ref.of(server), port="8080", path=path, timeout=30)
            assert (await reader.cluster.proxy_get(request)).status == 404
        served, failed, shown = Counter(), 0, set()
        for rounds in (1, 2, 3):
            await asyncio.to_thread(kubectl, "exec", "app", "--", "/bin/sh", "-c", script)
            while served.total() < 10 * rounds or failed < 5 * rounds:
                found = await reader.next_reading(lambda found: found.log_lines)
                served.update(requests(found))
                failed += errors(found)
                shown.update(samples(found))
        assert (await reader.next_reading()).log_lines == 0
    assert (served, failed) == ({"200 /orders/:id": 15, "502 /checkout/[redacted]": 15}, 15)
    assert [line for line in shown if "[error]" in line and "Connection refused" in line]
    assert [line for line in shown if '"GET /checkout/[redacted] HTTP/1.1" 502' in line]
    assert TOKEN not in str(shown)
    assert not reader.warnings

    async with reading(account([rule("get", "pods secrets")]), server) as reader:
        assert [await reader.read(), await reader.read()] == [None, None]
    assert reader.warnings == ["no right to read pods/log: the pods' logs are not compared"]


@pytest.mark.parametrize(
    "flood",
    [
        pytest.param("yes 'INFO served' | head -n 30000", id="many lines"),
        pytest.param(
            "head -c 6000000 /dev/urandom | tr -d '\\n'; echo",
            id="a huge binary line",
            marks=pytest.mark.extended,
        ),
    ],
)
async def test_a_flood_is_one_warning_and_reading_goes_on_after_it(lab, kubectl, flood):
    script = "trap exit TERM; echo started; sleep 600 & wait"
    kubectl.apply(pod(command=sh(script), readinessProbe=None))

    def write(command):
        kubectl("exec", "app", "--", "sh", "-c", f"({command}) >/proc/1/fd/1")

    async with reading(lab.kubeconfig, ready(kubectl)) as reader:
        await reader.next_reading()
        await asyncio.to_thread(write, flood)
        assert (await reader.next_reading()).log_lines <= 6_250
        await reader.next_reading(lambda found: found.log_lines == 0)
        await asyncio.to_thread(write, "sleep 1; echo INFO calm; sleep 0.1; echo ERROR no stock")
        assert samples(await reader.next_reading(errors)) == ["ERROR no stock"]
    assert ["container app logs too much" in text for text in reader.warnings] == [True]
