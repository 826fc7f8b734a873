"""An embedded cluster on which app:8 crashes, app:9 is missing and app:7 is never ready."""

from rollsure.changes.edits import SetImage
from rollsure.core.objects import annotations
from rollsure.operations import events
from rollsure.operations.rollout.edit import edit
from rollsure.operations.rollout.targets import Targets
from tests.embedded import builders
from tests.embedded.builders import ref

KINDS = ("Deployment", "StatefulSet", "DaemonSet")
PROBE = {"readinessProbe": {"httpGet": {"port": 80}}}


def workload(tag=1, kind="Deployment", name="app", **spec):
    size = {} if kind == "DaemonSet" else {"replicas": 2}
    return builders.workload(tag, kind, name, PROBE, **size | spec)


async def running(*tags, kind="Deployment", **spec):
    cluster = builders.cluster(
        "app:9=missing", "app:8=crashes", "app:7=never-ready", "app:6=starts-in:20m"
    )
    for tag in tags:
        await cluster.apply(workload(tag, kind, **spec))
        await cluster.sleep(60)
    return cluster


def app(kind="Deployment"):
    return Targets([f"{kind}/app"])


async def set_tag(cluster, tag, kind="Deployment", **options):
    return await edit(cluster, app(kind), SetImage({"app": f"app:{tag}"}), **options)


async def image(cluster, kind="Deployment", name="app"):
    return (await cluster.get(ref(kind, name)))["spec"]["template"]["spec"]["containers"][0][
        "image"
    ]


async def cause(cluster, kind="Deployment"):
    return annotations(await cluster.get(ref(kind))).get("kubernetes.io/change-cause")


def before_first_patch(cluster, interfere):
    """Lets someone else act between a verb's read and its write."""
    patch = cluster.patch

    async def late(*args, **options):
        cluster.patch = patch
        await interfere(lambda: patch(*args, **options))
        return await patch(*args, **options)

    cluster.patch = late


class Heard(list):
    __call__ = list.append

    def __bool__(self):
        return True

    @property
    def text(self):
        return "\n".join(event.text for event in self if isinstance(event, events.Notice))
