"""Gives the pods of an embedded cluster traffic, which they count on /metrics.

A pod fails the share of its requests that ERRORS names: in its environment, or in a ConfigMap or
Secret that it mounts. As in a real pod, a mounted file changes with its object.
"""

import base64
import random
from collections import Counter, defaultdict

from rollsure.cluster.proxy import ProxyReply
from rollsure.core import objects, references
from tests.builders import workload


def app(tag, errors=0.0, kind="Deployment", replicas=3, spec=None, **fields):
    size = {} if kind == "DaemonSet" else {"replicas": replicas}
    env = [{"name": "ERRORS", "value": str(errors)}]
    ports = [{"name": "http", "containerPort": 8080}]
    return workload(kind, tag, spec=size | (spec or {}), env=env, ports=ports, **fields)


class Traffic:
    def __init__(self, cluster):
        self._cluster, self._random = cluster, random.Random(1)
        self._counts, self._counted_at = defaultdict(Counter), {}
        self.rate = lambda pod: 10
        """Requests a second to that pod."""
        self.read = defaultdict(set)
        """The pods that were read, by the time."""
        cluster.proxy_get = self._get

    async def _get(self, request):
        pod = await self._cluster.get(request.to)
        if pod is None or request.path != "/metrics":
            return ProxyReply(status=404)
        uid, now, share = objects.uid(pod), self._cluster.now(), await self._errors(pod)
        self.read[round(now)].add(uid)
        for _ in range(round(self.rate(pod) * (now - self._counted_at.get(uid, now)))):
            self._counts[uid][500 if self._random.random() < share else 200] += 1
        self._counted_at[uid] = now
        lines = ["# TYPE http_requests_total counter"]
        for status in (200, 500):
            labels = f'handler="/cart",code="{status}"'
            lines.append(f"http_requests_total{{{labels}}} {self._counts[uid][status]}")
        return ProxyReply(status=200, body="\n".join([*lines, ""]).encode())

    async def _errors(self, pod):
        for item in references.of(pod["spec"]):
            config = await self._cluster.get(item.ref(objects.namespace(pod)))
            if value := objects.dig(config, "data", "ERRORS"):
                return float(base64.b64decode(value) if item.kind == "Secret" else value)
        return float(pod["spec"]["containers"][0]["env"][0]["value"])
