"""Owners: the top-level objects, and the tree of revisions and pods under each."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from rollsure.cluster.snapshot import Snapshot
from rollsure.core import kinds, objects, pods, words, workloads
from rollsure.core.objects import Object, Ref, dig
from rollsure.readiness import revisions

_MOST_PODS = 5
_ANSWER_FOR_OTHERS = kinds.SERVING | {kinds.JOB}


@dataclass(frozen=True, slots=True)
class Branch:
    """One line of the tree: a revision or a pod."""

    name: str
    detail: str = ""
    children: tuple["Branch", ...] = ()

    def to_json(self) -> Object:
        children = [child.to_json() for child in self.children]
        return {"name": self.name, "detail": self.detail, "children": children}


def top_level(known: Iterable[Object]) -> list[Object]:
    """The objects that no workload among them owns. Of a CronJob's ended Jobs, only the latest."""
    known = list(known)
    owners = {objects.uid(obj) for obj in known if objects.group_kind(obj) in _ANSWER_FOR_OTHERS}
    outdated = set(_outdated_jobs(known))
    return [
        obj
        for obj in known
        if objects.controller_uid(obj) not in owners
        and objects.uid(obj) not in outdated
        and objects.group_kind(obj) != kinds.EVENT
    ]


def _outdated_jobs(known: list[Object]) -> Iterator[str]:
    ended = defaultdict(list)
    for job in known:
        owners = dig(job, "metadata", "ownerReferences", default=())
        is_timed = any(owner.get("kind") == "CronJob" for owner in owners)
        if is_timed and (objects.is_true(job, "Complete") or objects.is_true(job, "Failed")):
            ended[objects.controller_uid(job)].append(job)
    for jobs in ended.values():
        yield from map(objects.uid, sorted(jobs, key=objects.created)[:-1])


def inferred_replica_sets(snapshot: Snapshot) -> Iterator[Object]:
    """Each Deployment's newest ReplicaSet, rebuilt from its pods if ReplicaSets were not read."""
    blind = [
        obj
        for obj in snapshot
        if objects.group_kind(obj) == kinds.DEPLOYMENT and not revisions.of(obj, snapshot)
    ]
    for deployment in blind:
        message = str(objects.condition(deployment, "Progressing").get("message"))
        name, namespace = message.partition('"')[2].partition('"')[0], objects.namespace(deployment)
        owners = (
            owner
            for pod in snapshot.all(kinds.POD, namespace)
            for owner in dig(pod, "metadata", "ownerReferences", default=())
            if (owner.get("kind"), owner.get("name")) == ("ReplicaSet", name)
            and _images(deployment) <= _images(pod)
        )
        if owner := next(owners, None):
            link = {"apiVersion": "apps/v1", "kind": "Deployment", "controller": True}
            link |= {"name": objects.name(deployment), "uid": objects.uid(deployment)}
            number = objects.annotations(deployment).get(revisions.REVISION, "")
            yield {
                "apiVersion": "apps/v1",
                "kind": "ReplicaSet",
                "metadata": {
                    "name": name,
                    "namespace": namespace,
                    "uid": owner["uid"],
                    "annotations": {revisions.REVISION: number},
                    "ownerReferences": [link],
                },
                "spec": {"template": workloads.template(deployment)},
            }


def _images(obj: Object) -> set[str]:
    return {str(item.get("image")) for item in workloads.containers(workloads.pod_spec(obj))}


def pods_of(revision: Object, workload: Object, snapshot: Snapshot) -> list[Object]:
    if objects.group_kind(revision) == kinds.REPLICA_SET:
        return snapshot.children(revision, kinds.POD)
    # A StatefulSet labels its pods with the revision's name, and a DaemonSet with its hash.
    names = (objects.name(revision), objects.name(revision).rpartition("-")[2])
    return [
        pod
        for pod in snapshot.children(workload, kinds.POD)
        if objects.labels(pod).get("controller-revision-hash") in names
    ]


def tree(obj: Object, snapshot: Snapshot) -> tuple[Branch, ...]:
    """The revisions that have pods, newest first, and the newest even if it has none."""
    kind = objects.group_kind(obj)
    if kind == kinds.POD or not workloads.template(obj):
        return ()
    known = revisions.of(obj, snapshot) if kind in kinds.ROLLING else []
    if not known:
        return _pod_branches(revisions.pods(obj, snapshot))
    newest, branches = revisions.newest(obj, snapshot), []
    for revision in reversed(known):
        own = pods_of(revision, obj, snapshot)
        if own or revision is newest:
            wanted = dig(revision, "spec", "replicas", default=len(own))
            spec = revisions.template(revision)["spec"]
            facts = (
                f"revision {revisions.number(revision)} ({'new' if revision is newest else 'old'})",
                f"{sum(map(pods.is_ready, own))} of {wanted} ready",
                words.listing((item.get("image") for item in spec.get("containers") or ()), most=2),
            )
            detail = ", ".join(filter(None, facts))
            branches.append(Branch(str(Ref.of(revision)), detail, _pod_branches(own)))
    return tuple(branches)


def _pod_branches(own: list[Object]) -> tuple[Branch, ...]:
    ordered = sorted(own, key=lambda pod: (pods.is_ready(pod), objects.name(pod)))
    shown = ordered if len(ordered) <= _MOST_PODS + 1 else ordered[:_MOST_PODS]
    branches = [Branch(str(Ref.of(pod)), _describe(pod)) for pod in shown]
    if rest := Counter(map(_word, ordered[len(shown) :])):
        detail = ", ".join(f"{count} {word}" for word, count in rest.most_common())
        branches.append(Branch(f"and {rest.total()} more", detail))
    return tuple(branches)


def _describe(pod: Object) -> str:
    restarts = sum(item.restarts for item in pods.containers(pod))
    node = dig(pod, "spec", "nodeName")
    facts = (_word(pod), restarts and words.count(restarts, "restart"), node and f"on {node}")
    return ", ".join(str(fact) for fact in facts if fact)


def _word(pod: Object) -> str:
    """The pod's status in one word, much as in kubectl's STATUS column."""
    if objects.is_terminating(pod):
        return "Terminating"
    if pods.is_ready(pod):
        return "Ready"
    if reason := dig(pod, "status", "reason"):
        return str(reason)
    for item in pods.containers(pod):
        ended = dig(item.status, "state", "terminated", default={})
        if item.is_init and (item.status.get("ready") or ended.get("exitCode") == 0):
            continue
        if reason := item.waiting.get("reason") or ended.get("reason"):
            return f"Init:{reason}" if item.is_init else str(reason)
        if item.is_init and item.is_running:
            return "Init:Running"
    phase = str(dig(pod, "status", "phase", default="Pending"))
    return "NotReady" if phase == "Running" else phase
