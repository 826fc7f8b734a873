"""The StatefulSet controller: ordered or parallel, with partitions, OnDelete and claims."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterator

from rollsure.cluster.protocol import ApiError
from rollsure.core import kinds
from rollsure.core.objects import Object, dig, labels
from rollsure.embedded.api.store import with_metadata
from rollsure.embedded.controllers.pods import (
    REVISION_LABEL,
    PodOwner,
    PodSet,
    current_revision,
    owned_by,
    revision_template,
    truncate_history,
    without_zeros,
)


def _ordinal(name: str) -> int:
    digits = name.rpartition("-")[2]
    return int(digits) if digits.isdecimal() else -1


class _Members(PodSet):
    def __init__(self) -> None:
        super().__init__()
        self.ordinals: list[int] = []
        # It holds only active pods.
        self.by_revision: defaultdict[str, list[int]] = defaultdict(list)
        self.generation = 0
        self.update_revision = ""
        self.is_truncated = False

    def add(self, pod: Object) -> None:
        super().add(pod)
        for ordinals in self._lists(pod):
            insort(ordinals, _ordinal(pod["metadata"]["name"]))

    def discard(self, pod: Object) -> None:
        for ordinals in self._lists(pod):
            del ordinals[bisect_left(ordinals, _ordinal(pod["metadata"]["name"]))]
        super().discard(pod)

    def _lists(self, pod: Object) -> Iterator[list[int]]:
        yield self.ordinals
        if pod["metadata"]["name"] in self.active:
            yield self.by_revision[labels(pod).get(REVISION_LABEL, "")]

    def first_missing(self, start: int) -> int:
        skipped = bisect_left(self.ordinals, start)
        return start + bisect_left(
            range(len(self.ordinals) - skipped),
            True,
            key=lambda at: self.ordinals[skipped + at] != start + at,
        )


class StatefulSets(PodOwner[_Members]):
    kind = kinds.STATEFUL_SET
    source = "statefulset-controller"
    pod_set = _Members

    def wording(self, owner: Object, name: str, why: str) -> str:
        return f"create Pod {name} in StatefulSet {owner['metadata']['name']} failed error: {why}"

    def sync(self, owner: Object, pods: _Members) -> None:
        status, generation = owner["status"], owner["metadata"]["generation"]
        if pods.generation != generation:
            # One that was loaded without its revisions keeps the name that its pods carry.
            is_observed = status.get("observedGeneration") == generation
            known = status.get("updateRevision", "") if is_observed else ""
            pods.update_revision = current_revision(self.server, owner, known)["metadata"]["name"]
            pods.generation, pods.is_truncated = generation, False
        update = pods.update_revision
        current = status.get("currentRevision", update)
        if "deletionTimestamp" not in owner["metadata"]:
            self._act(owner, pods, current)
        size = owner["spec"]["replicas"]
        if len(pods.by_revision[update]) == len(pods.ready) == len(pods.ordinals) == size:
            current = update
            if not pods.is_truncated:
                truncate_history(self.server, owner, [update])
                pods.is_truncated = True
        counts = {
            "currentReplicas": len(pods.by_revision[current]),
            "currentRevision": current,
            "observedGeneration": generation,
            "readyReplicas": len(pods.ready),
            "updateRevision": update,
            "updatedReplicas": len(pods.by_revision[update]),
        }
        always = {
            "availableReplicas": pods.available(self.ready_by(owner)),
            "collisionCount": 0,
            "replicas": len(pods.ordinals),
        }
        self.store.put_status(owner, {**without_zeros(counts), **always})

    def _act(self, owner: Object, pods: _Members, current: str) -> None:
        spec = owner["spec"]
        start = dig(spec, "ordinals", "start", default=0)
        wanted = range(start, start + spec["replicas"])
        is_ordered = spec["podManagementPolicy"] != "Parallel"
        for pod in list(pods.ended.values()):
            self.server.delete(pod)
        waiting = map(_ordinal, (*pods.unavailable(self.ready_by(owner)), *pods.terminating))
        held = sorted(ordinal for ordinal in waiting if ordinal in wanted)
        while (missing := pods.first_missing(start)) in wanted:
            if is_ordered and held and held[0] < missing:
                return
            if not self._create(owner, missing, pods.update_revision, current):
                return
            held.append(missing)
            if is_ordered:
                return
        if is_ordered and held:
            return
        low, high = (bisect_left(pods.ordinals, bound) for bound in (wanted.start, wanted.stop))
        for ordinal in reversed(pods.ordinals[:low] + pods.ordinals[high:]):
            self._delete(owner, pods, ordinal)
            self._delete_claims(owner, ordinal)
            if is_ordered:
                return
        self._update(owner, pods, wanted, max(held, default=-1))

    def _update(self, owner: Object, pods: _Members, wanted: range, held: int) -> None:
        strategy = owner["spec"]["updateStrategy"]
        stale = [
            ordinals[at - 1]
            for revision, ordinals in pods.by_revision.items()
            if revision != pods.update_revision and (at := bisect_left(ordinals, wanted.stop))
        ]
        lowest = wanted.start + dig(strategy, "rollingUpdate", "partition", default=0)
        if strategy["type"] == "RollingUpdate" and stale and max(stale) >= max(lowest, held):
            self._delete(owner, pods, max(stale))

    def _delete(self, owner: Object, pods: _Members, ordinal: int) -> None:
        if pod := pods.active.get(f"{owner['metadata']['name']}-{ordinal}"):
            self.server.delete(pod)

    def _delete_claims(self, owner: Object, ordinal: int) -> None:
        if owner["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Delete":
            for name in _claims(owner, ordinal):
                if claim := self.store.get((kinds.CLAIM, owner["metadata"]["namespace"], name)):
                    self.server.delete(claim)

    def _create(self, owner: Object, ordinal: int, update: str, current: str) -> bool:
        spec, namespace = owner["spec"], owner["metadata"]["namespace"]
        name = f"{owner['metadata']['name']}-{ordinal}"
        template, revision = spec["template"], update
        if ordinal - dig(spec, "ordinals", "start", default=0) < _kept_back(owner) and (
            before := self.store.get((kinds.CONTROLLER_REVISION, namespace, current))
        ):
            template, revision = revision_template(before), current
        volumes = {one["name"]: one for one in template["spec"].get("volumes", ())}
        for claim_name, claim in _claims(owner, ordinal).items():
            mount = claim["metadata"]["name"]
            volumes[mount] = {"name": mount, "persistentVolumeClaim": {"claimName": claim_name}}
            if not self.store.get((kinds.CLAIM, namespace, claim_name)):
                try:
                    self.server.create(_claim(owner, claim, claim_name))
                except ApiError as error:
                    self.refused(owner, name, f"failed to create PVC {claim_name}: {error}")
                    return False
        own = {
            "apps.kubernetes.io/pod-index": str(ordinal),
            "statefulset.kubernetes.io/pod-name": name,
            REVISION_LABEL: revision,
        }
        added = {"hostname": name, "subdomain": spec["serviceName"], "volumes": [*volumes.values()]}
        template = {**template, "spec": {**template["spec"], **without_zeros(added)}}
        template = with_metadata(template, labels={**labels(template), **own})
        return not self.create_pod(owner, template, name)


def _kept_back(owner: Object) -> int:
    """Returns how many of the first pods are recreated on the current revision."""
    strategy = owner["spec"]["updateStrategy"]
    if strategy == {"type": "RollingUpdate"}:
        return int(owner["status"].get("currentReplicas", 0))
    return int(dig(strategy, "rollingUpdate", "partition", default=0))


def _claims(owner: Object, ordinal: int) -> dict[str, Object]:
    return {
        f"{one['metadata']['name']}-{owner['metadata']['name']}-{ordinal}": one
        for one in owner["spec"].get("volumeClaimTemplates", ())
    }


def _claim(owner: Object, template: Object, name: str) -> Object:
    is_owned = owner["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete"
    return with_metadata(
        template,
        name=name,
        namespace=owner["metadata"]["namespace"],
        labels={**labels(template), **owner["spec"]["selector"].get("matchLabels", {})},
        ownerReferences=owned_by(owner) if is_owned else None,
    )
