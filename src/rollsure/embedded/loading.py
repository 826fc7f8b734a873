"""Seeds the store with objects that were read from another cluster."""

from collections.abc import Iterable
from contextlib import suppress

from rollsure.cluster.errors import ApiError
from rollsure.core import kinds
from rollsure.core.objects import Object, conditions, created, group_kind, parse_time
from rollsure.embedded import nodes
from rollsure.embedded.api import decoding, patches
from rollsure.embedded.api.server import Server
from rollsure.embedded.api.store import key_of
from rollsure.embedded.controllers.network import ENDPOINT_SLICE

_WITH_STATUS = kinds.SERVING | {kinds.JOB, kinds.POD}
# Quotas come last, since their status has counted all the rest.
_ORDER = {kinds.NAMESPACE: 0, kinds.CRD: 0, kinds.NODE: 1, kinds.QUOTA: 3}


def load(server: Server, objects: Iterable[Object]) -> None:
    store = server.store
    unique = {key_of(obj): obj for obj in objects if group_kind(obj) != ENDPOINT_SLICE}
    for obj in unique.values():
        version = obj["metadata"].get("resourceVersion", "")
        store.version = max(store.version, int(version) if version.isdecimal() else 0)
    server.queue.skip_to(max(map(_last_change, unique.values()), default=0.0))
    for key, obj in sorted(unique.items(), key=lambda item: _ORDER.get(item[0][0], 2)):
        if key[1]:
            ensure_namespace(server, key[1])
        server.discovery.assume(obj["apiVersion"], obj["kind"])
        stored = _as_stored(obj)
        if "uid" not in stored["metadata"]:
            stored = store.born(stored)
        if applied := patches.last_applied(obj):
            with suppress(ApiError):  # an annotation can hold anything
                identity = {"apiVersion": obj["apiVersion"], "kind": obj["kind"]}
                server.last_applied[stored["metadata"]["uid"]] = decoding.decode(applied | identity)
        (store.seed if "resourceVersion" in stored["metadata"] else store.put)(stored)


def ensure_namespace(server: Server, name: str) -> None:
    if not server.store.get((kinds.NAMESPACE, "", name)):
        server.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})


def _last_change(obj: Object) -> float:
    transitions = conditions(obj) if group_kind(obj) in _WITH_STATUS else []
    return max([created(obj), *(parse_time(one.get("lastTransitionTime")) for one in transitions)])


def _as_stored(obj: Object) -> Object:
    kind = group_kind(obj)
    metadata = {key: value for key, value in obj["metadata"].items() if key != "managedFields"}
    obj = {**obj, "metadata": metadata}
    if kind in _WITH_STATUS:
        obj.setdefault("status", {})
    if kind in kinds.SERVING | {kinds.JOB}:
        # Before 1.34, servers wrote `creationTimestamp: null` in each template.
        template = obj["spec"]["template"]
        kept = {k: v for k, v in template.get("metadata", {}).items() if v is not None}
        obj["spec"] = {**obj["spec"], "template": {**template, "metadata": kept}}
    return nodes.complete(obj) if kind == kinds.NODE else obj
