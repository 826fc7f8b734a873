"""Small objects, and ways to read what the embedded cluster made of them."""

import functools

from rollsure.core import kinds
from rollsure.core.objects import Ref, annotations, condition, dig
from rollsure.embedded import clock, nodes
from rollsure.embedded.assumptions import Assumption
from rollsure.embedded.cluster import EmbeddedCluster

_VERSIONS = {
    **dict.fromkeys(("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"), "apps/v1"),
    "Job": "batch/v1",
    "PodDisruptionBudget": "policy/v1",
    "StorageClass": "storage.k8s.io/v1",
}


def virtual(test):
    """Runs an async test in virtual time."""

    @functools.wraps(test)
    def run(*args, **kwargs):
        return clock.run(test(*args, **kwargs))

    return run


def cluster(*assumed, on=()):
    described = nodes.parse(*([on] if isinstance(on, str) else on))
    return EmbeddedCluster(assumptions=[Assumption.parse(one) for one in assumed], nodes=described)


def obj(kind, name="app", metadata=None, **fields):
    metadata = {"name": name, "namespace": "default", **(metadata or {})}
    return {"apiVersion": _VERSIONS.get(kind, "v1"), "kind": kind, "metadata": metadata, **fields}


def ref(kind, name="app"):
    return Ref.of(obj(kind, name))


def pod(tag=1, name="app", spec=None, **container):
    containers = [{"name": "app", "image": f"app:{tag}", **container}]
    return obj("Pod", name, spec={"containers": containers, **(spec or {})})


def workload(tag=1, kind="Deployment", name="app", container=None, pod_spec=None, **spec):
    labels = {"app": name}
    template = {
        "metadata": {"labels": labels},
        "spec": pod(tag, spec=pod_spec, **(container or {}))["spec"],
    }
    return obj(kind, name, spec={"selector": {"matchLabels": labels}, "template": template, **spec})


def job(tag=1, restart="Never", **spec):
    template = {"spec": pod(tag, spec={"restartPolicy": restart})["spec"]}
    return obj("Job", spec={"template": template, **spec})


def claim(name="data", mode="ReadWriteOnce", **spec):
    spec = {"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}, **spec}
    return obj("PersistentVolumeClaim", name, spec=spec)


def rolling(surge, unavailable):
    return {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}


async def settled(cluster, *objects):
    """Applies the objects, lets the cluster come to rest, and returns the last as it is then."""
    for one in objects:
        await cluster.apply(one)
    assert await cluster.settle()
    return await cluster.get(Ref.of(objects[-1]))


def events(cluster, reason):
    return [one["message"] for one in cluster.objects(kinds.EVENT) if one["reason"] == reason]


def images(cluster):
    pods = sorted(cluster.objects(kinds.POD), key=lambda one: one["metadata"]["name"])
    return [one["spec"]["containers"][0]["image"] for one in pods]


def reason(obj, type_="Progressing"):
    return condition(obj, type_).get("reason")


def revision(obj):
    return int(annotations(obj)["deployment.kubernetes.io/revision"])


def follow_sizes(cluster):
    """A list that grows with each [old, new] pair of ReplicaSet sizes."""
    sizes = [dig(one, "spec", "replicas") for one in cluster.objects(kinds.REPLICA_SET)]
    old_name = cluster.objects(kinds.REPLICA_SET)[0]["metadata"]["name"]
    steps = [[sum(sizes), 0]]

    def note(_, old, new):
        if new and new["kind"] == "ReplicaSet":
            step = list(steps[-1])
            step[new["metadata"]["name"] != old_name] = new["spec"]["replicas"]
            if step != steps[-1]:
                steps.append(step)

    cluster.observe(note)
    return steps
