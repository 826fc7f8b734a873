"""The workload of these tests, and ways to read it back."""

from rollsure.core.objects import annotations
from tests.embedded import builders
from tests.embedded.builders import ref

KINDS = ("Deployment", "StatefulSet", "DaemonSet")
PROBE = {"readinessProbe": {"httpGet": {"port": 80}}}


def workload(tag=1, kind="Deployment", name="app", **spec):
    size = {} if kind == "DaemonSet" else {"replicas": 2}
    return builders.workload(tag, kind, name, PROBE, **size | spec)


def versions(*tags, kind="Deployment", **spec):
    return [workload(tag, kind, **spec) for tag in tags]


def app(kind="Deployment"):
    return f"{kind}/app"


async def image(cluster, kind="Deployment", name="app"):
    return (await cluster.get(ref(kind, name)))["spec"]["template"]["spec"]["containers"][0][
        "image"
    ]


async def cause(cluster, kind="Deployment"):
    return annotations(await cluster.get(ref(kind))).get("kubernetes.io/change-cause")
