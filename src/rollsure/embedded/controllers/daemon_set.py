"""The DaemonSet controller: keeps a pod on each eligible node, within its rollout limits."""

from collections import defaultdict

from rollsure.core import kinds, workloads
from rollsure.core.field_schema import REQUIRED
from rollsure.core.objects import Object, annotations, dig, labels
from rollsure.embedded import scheduler_filters
from rollsure.embedded.api.defaults import TEMPLATE_GENERATION
from rollsure.embedded.api.server import ApiServer
from rollsure.embedded.api.store import key_of, with_metadata
from rollsure.embedded.controllers.pods import (
    REVISION_LABEL,
    PodOwner,
    PodSet,
    current_revision,
    truncate_history,
    without_zeros,
)

_GENERATION_LABEL = "pod-template-generation"
_TOLERATIONS = [
    {"effect": effect, "key": f"node.kubernetes.io/{name}", "operator": "Exists"}
    for effect, names in (
        ("NoExecute", ("not-ready", "unreachable")),
        ("NoSchedule", ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")),
    )
    for name in names
]


class _Daemons(PodSet):
    def __init__(self) -> None:
        super().__init__()
        self.on_node: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self.old: dict[str, None] = {}  # These are the active pods of another template.
        self.to_visit: dict[str, None] = {}
        self.eligible: dict[str, None] = {}
        self.survey = (0, 0)
        self.hash = self.generation = ""
        self.is_truncated = False

    def add(self, pod: Object) -> None:
        super().add(pod)
        name = pod["metadata"]["name"]
        self.on_node[_node(pod)][name] = self.to_visit[_node(pod)] = None
        if name in self.active and self.is_old(pod):
            self.old[name] = None

    def discard(self, pod: Object) -> None:
        super().discard(pod)
        self.old.pop(pod["metadata"]["name"], None)
        self.on_node[_node(pod)].pop(pod["metadata"]["name"], None)
        self.to_visit[_node(pod)] = None

    def is_old(self, pod: Object) -> bool:
        found = labels(pod)
        is_other = found.get(REVISION_LABEL) != self.hash
        return is_other and found.get(_GENERATION_LABEL) != self.generation

    def beside(self, name: str) -> list[str]:
        """Returns the other active pods on this active pod's node."""
        neighbours = self.on_node[_node(self.active[name])]
        return [one for one in neighbours if one != name and one in self.active]


def _node(pod: Object) -> str:
    return pod["spec"].get("nodeName") or scheduler_filters.pinned_node(pod["spec"])


class DaemonSets(PodOwner[_Daemons]):
    kind = kinds.DAEMON_SET
    source = "daemonset-controller"
    pod_set = _Daemons

    def __init__(self, server: ApiServer) -> None:
        super().__init__(server)
        self._node_changes = 0
        self.store.handlers[kinds.NODE].append(self._on_node)

    def _on_node(self, old: Object | None, new: Object | None) -> None:
        self._node_changes += 1
        for owner in self.store.all(self.kind):
            self.queue.add(self.reconcile, key_of(owner))

    def sync(self, owner: Object, pods: _Daemons) -> None:
        survey = owner["metadata"]["generation"], self._node_changes
        if pods.survey != survey:
            pods.survey, pods.is_truncated = survey, False
            self._survey(owner, pods)
        if "deletionTimestamp" not in owner["metadata"]:
            self._visit(owner, pods)
            if owner["spec"]["updateStrategy"]["type"] == "RollingUpdate":
                self._update(owner, pods)
        if not pods.old and not pods.is_truncated:
            truncate_history(self.server, owner, [pods.hash])
            pods.is_truncated = True
        self.store.put_status(owner, self._status(owner, pods))

    def _survey(self, owner: Object, pods: _Daemons) -> None:
        pods.hash = labels(current_revision(self.server, owner)).get(REVISION_LABEL, "")
        pods.generation = annotations(owner).get(TEMPLATE_GENERATION, "")
        pods.old = {name: None for name, pod in pods.active.items() if pods.is_old(pod)}
        spec = _tolerant(workloads.pod_spec(owner))
        pods.eligible = {
            node["metadata"]["name"]: None
            for node in self.store.all(kinds.NODE)
            if kinds.NODE in self.server.assumed or not scheduler_filters.why_unsuitable(spec, node)
        }
        if kinds.NODE in self.server.assumed and pods.on_node.keys() - pods.eligible.keys():
            pods.eligible = dict.fromkeys(pods.on_node)  # It was loaded, but its nodes were not.
        pods.to_visit = {**pods.eligible, **dict.fromkeys(pods.on_node)}

    def _visit(self, owner: Object, pods: _Daemons) -> None:
        for pod in list(pods.ended.values()):
            self.server.delete(pod)
        for node in list(pods.to_visit):
            if node not in pods.eligible:
                for name in [name for name in pods.on_node[node] if name in pods.active]:
                    self.server.delete(pods.active[name])
            elif not pods.on_node[node] and not self._create(owner, pods, node):
                return
            del pods.to_visit[node]

    def _update(self, owner: Object, pods: _Daemons) -> None:
        limits, desired = owner["spec"]["updateStrategy"]["rollingUpdate"], len(pods.eligible)
        unavailable = dict.fromkeys(pods.unavailable(self.ready_by(owner)))
        if surge := workloads.scaled(limits["maxSurge"], desired, round_up=True):
            self._surge(owner, pods, surge, unavailable)
            return
        for name in [name for name in unavailable if name in pods.old]:
            self.server.delete(pods.active[name])
        allowed = max(1, workloads.scaled(limits["maxUnavailable"], desired, round_up=True))
        down = desired - pods.available(self.ready_by(owner))
        for _ in range(min(allowed - down, len(pods.old))):
            self.server.delete(pods.active[next(iter(pods.old))])

    def _surge(
        self, owner: Object, pods: _Daemons, room: int, unavailable: dict[str, None]
    ) -> None:
        starting = [name for name in unavailable if name not in pods.old]
        room -= sum(bool(pods.beside(name)) for name in starting)
        broken = [name for name in unavailable if name in pods.old]
        replaced, chosen = [], [name for name in broken if not pods.beside(name)]
        for name in pods.old:
            if others := pods.beside(name):
                replaced += [name] if others[0] not in unavailable else []
            elif name not in unavailable:
                if room <= 0:
                    break
                chosen.append(name)
                room -= 1
        for name in replaced:
            self.server.delete(pods.active[name])
        for name in chosen:
            if not self._create(owner, pods, _node(pods.active[name])):
                return

    def _create(self, owner: Object, pods: _Daemons, node: str) -> bool:
        template = owner["spec"]["template"]
        spec = _tolerant(template["spec"])
        affinity = {"nodeAffinity": {REQUIRED: scheduler_filters.pin(node)}}
        spec["affinity"] = {**spec.get("affinity", {}), **affinity}
        own = {**labels(template), REVISION_LABEL: pods.hash, _GENERATION_LABEL: pods.generation}
        return not self.create_pod(owner, with_metadata({**template, "spec": spec}, labels=own))

    def _status(self, owner: Object, pods: _Daemons) -> Object:
        # A node counts once, by its oldest pod.
        waiting = pods.unavailable(self.ready_by(owner))
        surging = dig(owner, "spec", "updateStrategy", "rollingUpdate", "maxSurge") not in (0, None)
        extra = [name for name in waiting if surging and name not in pods.old and pods.beside(name)]
        desired, available = len(pods.eligible), len(pods.active) - len(waiting)
        counts = {
            "numberAvailable": available,
            "numberUnavailable": max(0, desired - available),
            "observedGeneration": owner["metadata"]["generation"],
            "updatedNumberScheduled": len(pods.active) - len(pods.old) - len(extra),
        }
        return {
            **without_zeros(counts),
            "currentNumberScheduled": len(pods.active) - len(extra),
            "desiredNumberScheduled": desired,
            "numberMisscheduled": 0,
            "numberReady": len(pods.ready) - sum(name not in pods.unready for name in extra),
        }


def _tolerant(spec: Object) -> Object:
    return {**spec, "tolerations": [*spec.get("tolerations", ()), *_TOLERATIONS]}
