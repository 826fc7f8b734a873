"""Runs a rollout through the Cluster protocol, and notes what its ReplicaSets did."""

import asyncio
import re
from contextlib import aclosing, asynccontextmanager

from rollsure.cluster.protocol import Changed, Listed, Query
from rollsure.core import merge_patch, workloads
from rollsure.core.objects import Ref, annotations, conditions, dig, is_terminating, labels
from rollsure.embedded import nodes
from rollsure.embedded.assumptions import Assumption
from rollsure.embedded.cluster import EmbeddedCluster
from tests.conformance.rollouts import REFUSED, Step

_PREFIX = "deployment.kubernetes.io/"
_COUNTS = "replicas", "updatedReplicas", "readyReplicas", "availableReplicas", "unavailableReplicas"
# Which of these a rollout shows depends on which of the real controller's writes meets a conflict.
_UNDER_WAY = re.compile("(NewReplicaSetCreated|FoundNewReplicaSet|ReplicaSetUpdated).*")
PATIENCE_SECONDS = 200


def like_the_lab():
    assumed = "registry.test/app:missing=missing", "registry.test/app:3=crashes"
    return EmbeddedCluster(
        nodes=nodes.parse("cpu=2,pods=250"), assumptions=[Assumption.parse(one) for one in assumed]
    )


def template(version):
    """Version 3 is the image that crashes, so the versions that work differ by a label."""
    container = {"name": "app", "image": "registry.test/app:1"}
    spec = {"containers": [container], "terminationGracePeriodSeconds": 1}
    if version == "missing":
        container["image"] = "registry.test/app:missing"
    elif version == "crashes":
        probe = {"tcpSocket": {"port": 8080}}
        container |= {"image": "registry.test/app:3", "command": ["false"], "readinessProbe": probe}
    elif isinstance(version, str):
        spec["nodeSelector"] = {"no-such": "node"}
    return {"metadata": {"labels": {"app": "app", "version": str(version)}}, "spec": spec}


@asynccontextmanager
async def namespace(cluster, name):
    made = await cluster.create(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
    )
    try:
        await until(cluster, lambda: cluster.get(Ref("", "ServiceAccount", name, "default")))
        await until(cluster, lambda: cluster.get(Ref("", "ConfigMap", name, "kube-root-ca.crt")))
        yield name
    finally:
        await cluster.delete(Ref.of(made), uid=made["metadata"]["uid"])


async def until(cluster, look):
    deadline = cluster.now() + PATIENCE_SECONDS
    while not (found := await look()):
        assert cluster.now() < deadline, "the cluster never got there"
        await cluster.sleep(0.2)
    return found


async def set_quota(cluster, space, hard):
    metadata = {"name": "quota", "namespace": space}
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata}
    await cluster.apply({**quota, "spec": {"hard": hard}})

    async def is_counted():
        return dig(await cluster.get(Ref.of(quota)), "status", "used")

    await until(cluster, is_counted)


async def run(cluster, space, rollout):
    """One record for the install, and one for each step."""
    if rollout.quota:
        await set_quota(cluster, space, rollout.quota)
    spec = {"replicas": rollout.replicas, "selector": {"matchLabels": {"app": "app"}}}
    deployment = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "app", "namespace": space},
        "spec": merge_patch.apply({**spec, "template": template(rollout.first)}, rollout.spec),
    }
    seen = _Seen(cluster)
    kinds = ("apps/v1", "Deployment"), ("apps/v1", "ReplicaSet"), ("v1", "Pod")
    watches = [asyncio.create_task(seen.follow(Query(*kind, space))) for kind in kinds]
    try:
        await until(cluster, seen.is_listed)
        records = [await seen.record(await cluster.apply(deployment), Step())]
        for step in rollout.steps:
            written = await _change(cluster, Ref.of(deployment), step, seen)
            records.append(await seen.record(written, step))
        return records
    finally:
        for watch in watches:
            watch.cancel()
        await asyncio.wait(watches)


async def _change(cluster, ref, step, seen):
    patch = {"metadata": {"annotations": step.annotations}, "spec": dict(step.spec)}
    version = step.version
    if step.undo:
        sets = seen.objects["ReplicaSet"].values()
        [target] = [one for one in sets if annotations(one)[f"{_PREFIX}revision"] == str(step.undo)]
        version = labels(target)["version"]
        version = int(version) if version.isdecimal() else version
        cause = "kubernetes.io/change-cause"
        patch["metadata"]["annotations"] = {cause: annotations(target).get(cause)}
    if version is not None:
        live = workloads.template(await cluster.get(ref))
        patch["spec"]["template"] = merge_patch.between(live, template(version))
    return await cluster.patch(ref, patch)


class _Seen:
    def __init__(self, cluster):
        self.objects = {}
        self._cluster = cluster
        self._order = {}  # each ReplicaSet's place in the lists of sizes
        self._changed = 0
        self._sizes, self._ready, self._reasons = [[]], [0], []

    async def is_listed(self):
        return len(self.objects) == 3

    async def follow(self, query):
        async with aclosing(self._cluster.watch(query)) as items:
            async for item in items:
                if isinstance(item, Listed):
                    assert query.kind not in self.objects, "the watch missed changes"
                    self.objects[query.kind] = {}
                elif isinstance(item, Changed):
                    self._note(item)

    def _note(self, item):
        kind, uid = item.object["kind"], item.object["metadata"]["uid"]
        self.objects[kind][uid] = item.object
        if item.deleted:
            del self.objects[kind][uid]
        if kind != "Pod" or item.deleted:
            self._changed = self._cluster.now()
        if kind == "Deployment":
            self._reasons += [
                c["reason"] for c in conditions(item.object) if c["type"] == "Progressing"
            ]
        if kind == "ReplicaSet":
            self._order.setdefault(uid, len(self._order))
            sets = [self.objects[kind].get(one) for one in self._order]
            self._sizes.append([dig(one, "spec", "replicas", default=0) for one in sets])
            self._ready.append(sum(_count(one, "readyReplicas") for one in sets))

    async def record(self, written, step):
        async def is_there():
            if step.midway:
                return list(step.midway) in self._sizes
            is_quiet = self._cluster.now() - self._changed > step.quiet
            return is_quiet and self._is_at_rest(written, step.reason)

        self._changed = self._cluster.now()
        await until(self._cluster, is_there)
        width = len(self._order)
        sizes = _distinct([one + [0] * (width - len(one)) for one in self._sizes])
        record = {"sizes": sizes, "least_ready": min(self._ready)}
        if not step.midway:
            record |= {"reasons": _distinct(self._reasons), **self._end_state()}
        self._sizes, self._ready, self._reasons = self._sizes[-1:], self._ready[-1:], []
        return record

    def _is_at_rest(self, written, reason):
        deployment = self.objects["Deployment"].get(written["metadata"]["uid"])
        sets = self.objects["ReplicaSet"].values()
        is_observed = _count(deployment, "observedGeneration") >= written["metadata"]["generation"]
        return (
            (is_observed or reason == REFUSED)
            and (not reason or any(one["reason"] == reason for one in conditions(deployment)))
            and all(map(_has_its_pods, sets))
            and all(_count(deployment, name) == sum(_count(one, name) for one in sets)
                    for name in ("replicas", "availableReplicas"))
            and not any(map(is_terminating, self.objects["Pod"].values()))
        )  # fmt: skip

    def _end_state(self):
        [deployment] = self.objects["Deployment"].values()
        sets = [self.objects["ReplicaSet"].get(uid) for uid in self._order]

        def anonymous(message):
            for at, one in enumerate(sets):
                message = message.replace(dig(one, "metadata", "name", default="\0"), f"#{at}")
            return re.sub(r'(#\d)-\w{5}"|app-\w+"', r'\1"', message)

        return {
            "limits": [workloads.replicas(deployment), *workloads.rolling_limits(deployment)],
            "generation": deployment["metadata"]["generation"],
            "annotations": _notes(deployment),
            "counts": [_count(deployment, name) for name in _COUNTS],
            "sets": [one and _summary(one) for one in sets],
            "conditions": sorted(
                f"{one['type']}={one['status']} {one['reason']}: {anonymous(one['message'])}"
                for one in conditions(deployment)
            ),
        }


def _has_its_pods(replica_set):
    size = replica_set["spec"]["replicas"]
    works = labels(replica_set)["version"].isdecimal()
    is_full = _count(replica_set, "replicas") == size
    return _count(replica_set, "observedGeneration") == replica_set["metadata"]["generation"] and (
        bool(conditions(replica_set))
        or (is_full and _count(replica_set, "availableReplicas") == size * works)
    )


def _count(obj, name):
    return dig(obj, "status", name, default=0)


def _distinct(items):
    return [item for at, item in enumerate(items) if not at or item != items[at - 1]]


def _notes(obj):
    return " ".join(f"{k.rpartition('/')[2]}={v}" for k, v in sorted(annotations(obj).items()))


def _summary(replica_set):
    wait = replica_set["spec"].get("minReadySeconds", 0)
    return f"{labels(replica_set)['version']}: minReadySeconds={wait} {_notes(replica_set)}"


def disagreements(rollout, real, embedded):
    """Everything is compared where the real controller takes one path; else bounds and the end."""
    found = []
    for at, (step, *pair) in enumerate(zip([Step(), *rollout.steps], real, embedded, strict=True)):
        theirs, ours = (_comparable(step, record) for record in pair)
        found += [
            f"step {at}, {name}: real {theirs[name]}, embedded {ours[name]}"
            for name in theirs
            if theirs[name] != ours[name]
        ]
    return found


def _comparable(step, record):
    sizes = record["sizes"]
    if step.midway:
        return {"sizes": sizes[: sizes.index(list(step.midway)) + 1]}
    for name in ("reasons", "conditions"):
        folded = [_UNDER_WAY.sub("under way", one) for one in record[name]]
        record = {**record, name: _distinct(folded)}
    if step.exact:
        return record
    replicas, _, unavailable = record["limits"]
    return {
        **record,
        "reasons": record["reasons"][-1:],
        "sizes": {"peak": max(map(sum, sizes)), "end": sizes[-1]},
        "least_ready": min(record["least_ready"], replicas - unavailable),
    }
