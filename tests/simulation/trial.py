"""One seeded story: a good release, then another deployed through faults until a run ends."""

import random
from dataclasses import dataclass, replace
from functools import partial

from rollsure import RolloutPolicy
from rollsure.core import kinds
from rollsure.core.manifest import Manifest
from rollsure.embedded.assumptions import Assumption
from rollsure.embedded.cluster import START, EmbeddedCluster
from tests import builders
from tests.harness import deploy, rollback
from tests.simulation.faulty import Faulty

LEASE = ("coordination.k8s.io", "Lease")
POLICY = RolloutPolicy(timeout=90, soak=5, restart_on_config="always")
_ASSUMED = [
    Assumption("*:slow", "starts", 6),
    Assumption("*:missing", "missing"),
    Assumption("*:crashes", "crashes"),
    Assumption("*:never-ready", "never-ready"),
]
_SHAPES = [
    ("Deployment", {}),
    ("Deployment", {"strategy": {"type": "Recreate"}}),
    ("Deployment", {"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}),
    ("StatefulSet", {}),
    ("StatefulSet", {"podManagementPolicy": "Parallel"}),
]


@dataclass(frozen=True)
class Version:
    kind: str = "Deployment"
    spec: tuple = ()
    replicas: int = 1
    tag: str = "1"
    key: str = "mode"
    value: str = "old"
    selects: str = "app"
    has_extra: bool = False

    def objects(self):
        source = {"configMapKeyRef": {"name": "settings", "key": "mode"}}
        spec = {"replicas": self.replicas, **dict(self.spec)}
        if self.kind == "StatefulSet":
            claim = builders.claim("standard")
            spec |= {"serviceName": "app", "volumeClaimTemplates": [claim]}
        env = [{"name": "MODE", "valueFrom": source}]
        return [
            builders.config_map(**{self.key: self.value}),
            builders.workload(self.kind, self.tag, spec=spec, env=env),
            builders.service(selector={"app": self.selects}),
            *[builders.config_map("extra", a="b")] * self.has_extra,
        ]


# What changes, and the cause that must fail it.
CHANGES = [
    ({"tag": "2"}, None),
    ({"tag": "slow", "value": "new"}, None),
    ({"value": "new"}, None),
    ({"tag": "missing"}, "ImageNotFound"),
    ({"tag": "crashes", "value": "new"}, "CrashLoop"),
    ({"tag": "never-ready"}, "ReadinessFailing"),
    ({"key": "renamed"}, "MissingConfig"),
    ({"selects": "nothing"}, "NoEndpoints"),
]


def new_cluster(*assumed, skew=0):
    return EmbeddedCluster(assumptions=[*_ASSUMED, *assumed], start=START + skew)


def deploying(version, policy=POLICY, **options):
    objects = version.objects() if isinstance(version, Version) else version
    manifests = [Manifest(obj, "app.yaml") for obj in objects]
    return lambda cluster: deploy(cluster, manifests, release="app", policy=policy, **options)


class Trial:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        kind, spec = rng.choice(_SHAPES)
        self.old = Version(kind, tuple(spec.items()), replicas=rng.choice([1, 2, 2, 3]))
        change, self.cause = rng.choice(CHANGES)
        self.new = replace(self.old, has_extra=rng.random() < 0.3, **change)
        self.story = [f"seed {seed}: {self.old} -> {change}"]
        self.faults = []

    async def play(self):
        self.cluster = cluster = new_cluster()
        bystander = await cluster.create(builders.config_map("bystander", a="b"))
        assert (await deploying(self.old, replace(POLICY, soak=0))(cluster)).verdict == "ready"
        await cluster.sleep(30)
        claims = self._claims()

        going_back = partial(rollback, release="app", to=1, policy=POLICY)
        if self.cause and self.rng.random() < 0.3:
            await self._abandon(going_back)
        else:
            await self._persist(going_back)
        assert self._claims() == claims
        assert bystander in cluster.objects(kinds.CONFIG_MAP)

    async def _abandon(self, going_back):
        """The broken deploy is killed, and something good follows in its place."""
        writes = self.rng.randint(2, 8)
        await Faulty(self.cluster, self.rng).run(deploying(self.new), kill_after_writes=writes)
        await self.cluster.sleep(self.rng.choice([0, 16, 120]))
        good = self.rng.choice([None, self.old, replace(self.old, tag="3")])
        self.story.append(f"abandoned after {writes} writes for {good and good.tag}")
        report = await self._until_it_ends(deploying(good, prune=True) if good else going_back)
        assert report.verdict == "ready"
        await self._assert_serves(good or self.old, at_once=True)

    async def _persist(self, going_back):
        report = await self._until_it_ends(deploying(self.new))
        if self.cause:
            assert (report.verdict, report.exit_code, report.rollback) == ("failed", 1, "done")
            assert report.cause.code == self.cause
            await self._assert_serves(self.old)
            return
        assert (report.verdict, report.rollback) == ("ready", "none")
        await self._assert_serves(self.new, at_once=True)
        if self.rng.random() < 0.3:
            assert (await self._until_it_ends(going_back)).verdict == "ready"
            await self._assert_serves(self.old, at_once=True)

    async def _until_it_ends(self, operation):
        rng = self.rng
        by_writes = [{"kill_after_writes": rng.randint(1, 9)} for _ in range(2)]
        by_time = [{"kill_after_seconds": rng.expovariate(1 / 15)} for _ in range(2)]
        for death in [*rng.sample(by_writes + by_time, rng.choice([0, 1, 1, 2])), {}]:
            link = Faulty(self.cluster, rng, rate=rng.choice([0, 0.03, 0.1]))
            report = await link.run(operation, **death)
            self.faults += link.faults
            self.story.append(f"{death} {sorted(set(link.faults))}: {report and report.cause}")
            if report:
                return report
            self.faults.append("killed")
            await self.cluster.sleep(rng.choice([0, 16, 120]))
        raise AssertionError("the last run is never killed")

    async def _assert_serves(self, version, *, at_once=False):
        cluster = self.cluster
        if not at_once:
            await cluster.settle(60)
        pods = [p for p in cluster.objects(kinds.POD) if "deletionTimestamp" not in p["metadata"]]
        seen = [
            (pod["spec"]["containers"][0]["image"], state["ready"])
            for pod in pods
            for state in pod["status"].get("containerStatuses", [{"ready": False}])
        ]
        assert seen == [(f"registry.test/app:{version.tag}", True)] * version.replicas
        maps = {obj["metadata"]["name"]: obj["data"] for obj in cluster.objects(kinds.CONFIG_MAP)}
        assert maps["settings"] == {version.key: version.value}
        assert ("extra" in maps) == version.has_extra
        [service] = [s for s in cluster.objects(kinds.SERVICE) if s["metadata"]["name"] == "app"]
        assert service["spec"]["selector"] == {"app": version.selects}

    def _claims(self):
        return {claim["metadata"]["uid"] for claim in self.cluster.objects(kinds.CLAIM)}
