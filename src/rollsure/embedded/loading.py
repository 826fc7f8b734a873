"""Loads objects that were read from another cluster, and dry-runs an apply against one."""

from collections.abc import Iterable
from contextlib import suppress

from rollsure.cluster.protocol import ApiError, Resource
from rollsure.core import kinds, objects
from rollsure.core.objects import Object, conditions, created, group_kind, parse_time
from rollsure.embedded import nodes
from rollsure.embedded.api import apply, decoding, defaults, discovery
from rollsure.embedded.api.server import ApiServer
from rollsure.embedded.api.store import key_of, with_metadata
from rollsure.embedded.clock import WorkQueue
from rollsure.embedded.controllers import pods
from rollsure.embedded.controllers.network import ENDPOINT_SLICE

_WITH_STATUS = kinds.SERVING | {kinds.JOB, kinds.POD}
_JOB_TRACKING = "batch.kubernetes.io/job-tracking"  # Nothing here would remove this finalizer.
# Quotas come last, since their status has counted all the rest.
_ORDER = {kinds.NAMESPACE: 0, kinds.CRD: 0, kinds.NODE: 1, kinds.POD: 3, kinds.QUOTA: 4}


def load(server: ApiServer, live: Iterable[Object]) -> None:
    store = server.store
    unique = {key_of(obj): obj for obj in live if group_kind(obj) != ENDPOINT_SLICE}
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
            stored = store.with_uid(stored)
        if applied := apply.last_applied(obj):
            with suppress(ApiError):  # An annotation can hold anything.
                identity = {"apiVersion": obj["apiVersion"], "kind": obj["kind"]}
                server.last_applied[stored["metadata"]["uid"]] = decoding.decode(applied | identity)
        (store.seed if "resourceVersion" in stored["metadata"] else store.put)(stored)


def dry_run_apply(body: Object, live: Object | None) -> Object:
    """Returns the object after an apply, or raises the ApiError that the server would send."""
    server = ApiServer(WorkQueue(0.0), lambda text: None)
    server.assumed.add(kinds.SERVICE_ACCOUNT)
    version, kind, namespace = body["apiVersion"], body["kind"], objects.namespace(body)
    if all(known.kind != kind for known in server.discovery.resources(version)):
        plural = discovery.plural(kind)
        server.discovery.serve(Resource(version, kind, plural, namespaced=bool(namespace)))
    if namespace:
        ensure_namespace(server, namespace)
    load(server, [live] if live else [])
    return server.apply(body, dry_run=True)


def ensure_namespace(server: ApiServer, name: str) -> None:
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
    if kind == kinds.SECRET and not any((obj.get("data") or {}).values()):
        # Only its keys were read, so any value would look like a change.
        obj.pop("immutable", None)
    if _JOB_TRACKING in metadata.get("finalizers", ()):
        others = [one for one in metadata["finalizers"] if one != _JOB_TRACKING]
        obj = with_metadata(obj, finalizers=others)
    if kind in kinds.SERVING | {kinds.JOB}:
        obj["spec"] = _as_applied(obj)["spec"]
    if kind == kinds.CONTROLLER_REVISION and (template := pods.revision_template(obj)):
        holder = {**obj, "kind": "ReplicaSet", "spec": {"template": template}}
        template = _as_applied(holder)["spec"]["template"]
        obj["data"] = {"spec": {"template": {"$patch": "replace", **template}}}
    return nodes.complete(obj) if kind == kinds.NODE else obj


def _as_applied(obj: Object) -> Object:
    """Normalizes a spec, so that an older server's `creationTimestamp: null` is not a change."""
    bare = {key: obj[key] for key in ("apiVersion", "kind", "spec")}
    try:
        return defaults.fill(decoding.decode(bare))
    except ApiError:
        return obj
