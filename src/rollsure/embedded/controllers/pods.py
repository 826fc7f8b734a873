"""The shared parts of the controllers that own pods, and their ControllerRevisions.

No step costs more as the number of pods grows.
"""

import math
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import lru_cache, partial
from typing import ClassVar, Generic, TypeVar

from rollsure.cluster.protocol import ApiError
from rollsure.core import kinds, selectors, workloads
from rollsure.core.objects import GroupKind, Object, annotations, dig, labels, parse_time
from rollsure.embedded.api import defaults
from rollsure.embedded.api.server import ApiServer, has_ended
from rollsure.embedded.api.store import Handler, Key, controller_of, key_of, with_metadata

_FIRST_RETRY, _LONGEST_RETRY = 0.005, 1000.0
_ADMISSION_INPUTS = (kinds.LIMIT_RANGE, kinds.NAMESPACE, kinds.QUOTA, kinds.SERVICE_ACCOUNT)
_parse_time = lru_cache(maxsize=4096)(parse_time)

REVISION_LABEL = "controller-revision-hash"
_HASH_LABELS = {"StatefulSet": "controller.kubernetes.io/hash", "DaemonSet": REVISION_LABEL}


def ready_since(pod: Object) -> float | None:
    for condition in pod["status"].get("conditions", ()):
        if condition["type"] == "Ready" and condition["status"] == "True":
            return _parse_time(condition.get("lastTransitionTime"))
    return None


def owned_by(owner: Object) -> list[Object]:
    metadata = owner["metadata"]
    return [
        {
            "apiVersion": owner["apiVersion"],
            "blockOwnerDeletion": True,
            "controller": True,
            "kind": owner["kind"],
            "name": metadata["name"],
            "uid": metadata["uid"],
        }
    ]


def adopt(server: ApiServer, owner: Object, kind: GroupKind) -> None:
    for orphan in server.store.orphans(kind, owner["metadata"]["namespace"]):
        is_leaving = any("deletionTimestamp" in one["metadata"] for one in (owner, orphan))
        if not is_leaving and selectors.matches(workloads.selector(owner), labels(orphan)):
            owners = [*orphan["metadata"].get("ownerReferences", ()), *owned_by(owner)]
            server.store.put(with_metadata(orphan, ownerReferences=owners))


def without_zeros(counts: Object) -> Object:
    return {name: value for name, value in counts.items() if value}


def _tell_owners(handlers: Mapping[str, Handler], old: Object | None, new: Object | None) -> None:
    """Passes a pod's write only to its own controller, because pods are most of the writes."""
    was, now = (old and controller_of(old)), (new and controller_of(new))
    if was and was["kind"] in handlers:
        handlers[was["kind"]](old, new)
    if now and now["kind"] in handlers and not (was and was["kind"] == now["kind"]):
        handlers[now["kind"]](old, new)


class PodSet:
    """One controller's pods by name, kept up to date write by write."""

    def __init__(self) -> None:
        self.active: dict[str, Object] = {}
        self.terminating: dict[str, Object] = {}
        self.ended: dict[str, Object] = {}
        self.unready: dict[str, None] = {}
        self.ready: list[tuple[float, str]] = []
        self._ready_since: dict[str, float] = {}

    def add(self, pod: Object) -> None:
        name = pod["metadata"]["name"]
        if has_ended(pod):
            self.ended[name] = pod
        elif "deletionTimestamp" in pod["metadata"]:
            self.terminating[name] = pod
        else:
            self.active[name] = pod
            if (since := ready_since(pod)) is None:
                self.unready[name] = None
            else:
                self._ready_since[name] = since
                insort(self.ready, (since, name))

    def discard(self, pod: Object) -> None:
        name = pod["metadata"]["name"]
        for group in (self.active, self.terminating, self.ended, self.unready):
            group.pop(name, None)
        if (since := self._ready_since.pop(name, None)) is not None:
            del self.ready[bisect_left(self.ready, (since, name))]

    def available(self, ready_by: float) -> int:
        return bisect_left(self.ready, (ready_by, "\x7f"))

    def unavailable(self, ready_by: float) -> list[str]:
        return [*self.unready, *(name for _, name in self.ready[self.available(ready_by) :])]


_P = TypeVar("_P", bound=PodSet)


class PodOwner(Generic[_P]):
    kind: ClassVar[GroupKind]
    source: ClassVar[str]
    pod_set: type[_P]

    def __init__(self, server: ApiServer) -> None:
        self.server = server
        self.store = server.store
        self.queue = server.queue
        self.pods: defaultdict[str, _P] = defaultdict(self.pod_set)
        self._refused_since: dict[Key, float] = {}
        self.store.handlers[self.kind].append(self._on_owner)
        if not server.pod_owners:
            self.store.handlers[kinds.POD].append(partial(_tell_owners, server.pod_owners))
        server.pod_owners[self.kind[1]] = self._on_pod
        for kind in _ADMISSION_INPUTS:
            self.store.handlers[kind].append(self._on_admission_input)

    def sync(self, owner: Object, pods: _P) -> None:
        raise NotImplementedError

    def ready_by(self, owner: Object) -> float:
        """Returns the time by which a pod must have been ready to be available now.

        It also wakes the owner when the next pod becomes available.
        """
        wait: int = owner["spec"].get("minReadySeconds", 0)
        if not wait:
            return math.inf
        pods, moment = self.pods[owner["metadata"]["uid"]], self.queue.now - wait
        if (count := pods.available(moment)) < len(pods.ready):
            self.queue.add_at(pods.ready[count][0] + wait, self.reconcile, key_of(owner))
        else:
            self.queue.cancel(self.reconcile, key_of(owner))
        return moment

    def create_pod(self, owner: Object, template: Object, name: str = "") -> str:
        """Creates a pod, and returns the server's refusal if there is one."""
        given = template.get("metadata", {})
        metadata = {
            **{field: given[field] for field in ("labels", "annotations") if field in given},
            "generateName": f"{owner['metadata']['name']}-",
            "namespace": owner["metadata"]["namespace"],
            "ownerReferences": owned_by(owner),
        }
        if name:
            metadata["name"] = name
        try:
            self.server.create_pod(metadata, template["spec"])
        except ApiError as error:
            self.refused(owner, name, error.summary)
            return error.summary
        if self._refused_since:
            self._refused_since.pop(key_of(owner), None)
        return ""

    def refused(self, owner: Object, name: str, why: str) -> None:
        self._refused_since.setdefault(key_of(owner), self.queue.now)
        message = self.wording(owner, name, why)
        self.server.events.record(owner, self.source, "FailedCreate", message)

    def wording(self, owner: Object, name: str, why: str) -> str:
        return f"Error creating: {why}"

    def reconcile(self, key: Key) -> None:
        if owner := self.store.get(key):
            adopt(self.server, owner, kinds.POD)
            self.sync(owner, self.pods[owner["metadata"]["uid"]])

    def _on_owner(self, old: Object | None, new: Object | None) -> None:
        if old and not new:
            self._refused_since.pop(key_of(old), None)
            self.queue.cancel(self.reconcile, key_of(old))
        elif new and (not old or old["spec"] is not new["spec"]):
            self.queue.add(self.reconcile, key_of(new))

    def _on_pod(self, old: Object | None, new: Object | None) -> None:
        for pod, change in ((old, "discard"), (new, "add")):
            owner = pod and controller_of(pod)
            if pod and owner and owner["kind"] == self.kind[1]:
                getattr(self.pods[owner["uid"]], change)(pod)
                key = self.kind, pod["metadata"]["namespace"], owner["name"]
                self.queue.add(self.reconcile, key)
                if new and old and old["metadata"].get("labels") is not labels(new):
                    self.queue.add(self._release, key_of(new))

    def _release(self, key: Key) -> None:
        pod = self.store.get(key)
        reference = pod and controller_of(pod)
        owner = reference and self.store.get((self.kind, key[1], reference["name"]))
        if pod and owner and not selectors.matches(workloads.selector(owner), labels(pod)):
            others = [one for one in pod["metadata"]["ownerReferences"] if one is not reference]
            self.store.put(with_metadata(pod, ownerReferences=others))

    def _on_admission_input(self, old: Object | None, new: Object | None) -> None:
        # Of the real controller's doubling retries, only the first after a change can succeed.
        for key, since in self._refused_since.items():
            wait, when = _FIRST_RETRY, since
            while when <= self.queue.now:
                wait, when = min(wait * 2, _LONGEST_RETRY), when + wait
            self.queue.add_at(when, self._retry, key)

    def _retry(self, key: Key) -> None:
        self.reconcile(key)


def revision_template(revision: Object) -> Object:
    found = dig(revision, "data", "spec", "template", default={})
    return {key: value for key, value in found.items() if key != "$patch"}


def _revisions(server: ApiServer, owner: Object) -> list[Object]:
    found = server.store.children(owner, kinds.CONTROLLER_REVISION)
    return sorted(found, key=lambda one: one["revision"])


def current_revision(server: ApiServer, owner: Object, name: str = "") -> Object:
    """Finds or creates the revision with the owner's template, and gives it the highest number."""
    adopt(server, owner, kinds.CONTROLLER_REVISION)
    template, known = owner["spec"]["template"], _revisions(server, owner)
    number = known[-1]["revision"] + 1 if known else 1
    for one in reversed(known):
        if revision_template(one) == template:
            return one if one is known[-1] else server.store.put(one, revision=number)
    hash_ = name.rpartition("-")[2] or defaults.template_hash(template)
    revision = {
        "apiVersion": "apps/v1",
        "kind": "ControllerRevision",
        "metadata": {
            "labels": {**labels(template), _HASH_LABELS[owner["kind"]]: hash_},
            "name": f"{owner['metadata']['name']}-{hash_}",
            "namespace": owner["metadata"]["namespace"],
            "ownerReferences": owned_by(owner),
        },
        "data": {"spec": {"template": {"$patch": "replace", **template}}},
        "revision": number,
    }
    revision = with_metadata(revision, annotations=annotations(owner))
    return server.store.put(server.store.with_uid(revision))


def truncate_history(server: ApiServer, owner: Object, in_use: Collection[str]) -> None:
    """Deletes unused revisions beyond the history limit. `in_use` holds names or hashes."""
    unused = [
        one
        for one in _revisions(server, owner)
        if one["metadata"]["name"] not in in_use and labels(one).get(REVISION_LABEL) not in in_use
    ]
    for one in unused[: max(0, len(unused) - owner["spec"]["revisionHistoryLimit"])]:
        server.delete(one)
