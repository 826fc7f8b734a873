"""The targets of a sequence in waves: namespaces of embedded clusters whose clocks differ."""

import asyncio
from dataclasses import dataclass
from itertools import groupby

from rollsure import RolloutPolicy, WaveTarget
from rollsure.checks.run import RULES
from rollsure.core.manifest import Manifest
from rollsure.core.objects import Ref
from tests import builders, harness
from tests.contexts import Connection
from tests.simulation.observed import Observed, is_ready
from tests.simulation.trial import new_cluster

APP = "shop"
POLICY = RolloutPolicy(timeout=60, soak=1, ignore_checks=[rule.name for rule in RULES])
_TAGS = 12
_SKEWS = (0, 0, 1.5, -4, 90, -600)


@dataclass
class Image:
    """How one tag behaves on one cluster, which can change. It stands in for an Assumption."""

    tag: int
    behaviour: str = "starts"
    seconds: float = 0.0

    def matches(self, image):
        return image.endswith(f":{self.tag}")


class Host:
    """A cluster, with a speed and a clock of its own."""

    def __init__(self, name, rng):
        seconds = rng.choice([0, 0, 2, 5])
        self.name, self.skew = name, rng.choice(_SKEWS)
        self.images = {tag: Image(tag, seconds=seconds) for tag in range(_TAGS)}
        self.cluster = new_cluster(*self.images.values(), skew=self.skew)
        self.cluster.now()  # Its clock runs from the first reading.


class Site:
    """One target. `Observed(site)` has only the objects of its namespace."""

    def __init__(self, name, wave, host):
        self.name, self.wave, self.host, self.cluster = name, wave, host, host.cluster
        self.namespace = f"ns-{name}"
        self.served = [(0.0, None)]
        """Each change in the image that all the server's pods run and are ready with, by time."""
        self._image, self._pods = None, {}
        self.cluster.observe(self._observe)

    def connect(self):
        return Connection(self.cluster, self.host.name, self.namespace, self.host.name)

    def objects(self):
        found = self.cluster.objects()
        return [obj for obj in found if obj["metadata"].get("namespace") == self.namespace]

    def cannot_run(self, app):
        """Whether a version with no fault of its own fails on this cluster."""
        return not app.fault and self.host.images[app.tag].behaviour != "starts"

    async def deploy(self, app):
        """A deploy with no waves and no faults."""
        return await harness.deploy(self.connect(), manifests(app), release=APP, policy=POLICY)

    async def replace_pods(self, tag):
        """Replaces the unready pods that have this tag."""
        for pod in Observed(self).all("Pod").values():
            if image_of(pod).endswith(f":{tag}") and not is_ready(pod):
                await self.cluster.delete(Ref.of(pod), uid=pod["metadata"]["uid"])

    async def patch(self, kind, name, patch):
        if live := Observed(self).get(kind, name):
            await self.cluster.patch(Ref.of(live), patch)
        return bool(live)

    def _observe(self, _time, old, new):
        kind, metadata = (new or old)["kind"], (new or old)["metadata"]
        if metadata.get("namespace") != self.namespace:
            return
        is_there = bool(new) and "deletionTimestamp" not in metadata
        if kind == "Deployment" and metadata["name"] == APP:
            self._image = image_of(new["spec"]["template"]) if is_there else None
        elif kind == "Pod" and metadata["labels"].get("app") == APP:
            self._pods.pop(metadata["name"], None)
            self._pods |= {metadata["name"]: new} if is_there else {}
        else:
            return
        states = {is_ready(pod) and image_of(pod) for pod in self._pods.values()}
        image = self._image if states == {self._image} else None
        if image != self.served[-1][1]:
            self.served.append((now(), image))


class Fleet:
    """3 to 6 targets in 2 to 4 waves. It is also the kubeconfig that the API is given."""

    def __init__(self, rng):
        count, hosts, self.sites = rng.randint(3, 6), [], []
        waves = range(1, rng.randint(2, min(4, count)) + 1)
        for index, wave in enumerate(sorted([*waves, *rng.choices(waves, k=count - len(waves))])):
            is_shared = hosts and rng.random() < 0.3
            hosts.append(rng.choice(hosts) if is_shared else Host(f"cluster-{index}", rng))
            self.sites.append(Site("abcdef"[index], wave, hosts[-1]))
        self.names = list(dict.fromkeys(host.name for host in hosts))
        self.current = self.names[0]
        self.links = {}
        """The next command's connection to each namespace."""

    async def start(self):
        for site in self.sites:
            await site.cluster.create(builders.obj("v1", "Namespace", site.namespace))
        await asyncio.sleep(1)

    async def heal(self, tag):
        for site in self.sites:
            site.host.images[tag].behaviour = "starts"
            await site.replace_pods(tag)
        await asyncio.sleep(15)

    def open(self, _context, namespace):
        return self.links[namespace]

    @property
    def waves(self):
        return [
            [WaveTarget(s.name, context=s.host.name, namespace=s.namespace) for s in sites]
            for _, sites in groupby(self.sites, lambda site: site.wave)
        ]

    def __str__(self):
        return ", ".join(
            f"{s.name} (wave {s.wave}, {s.host.name}, {s.host.skew:+}s)" for s in self.sites
        )


def now():
    """The runner's time, which is the same for all the clusters."""
    return asyncio.get_running_loop().time()


def image_of(pod):
    return pod["spec"]["containers"][0]["image"]


def manifests(app):
    return [Manifest(obj, f"{APP}.yaml") for obj in app.objects()]
