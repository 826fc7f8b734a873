"""The controllers that act when an object is created or deleted.

The initializer makes a namespace, a CRD or an APIService usable. The garbage collector deletes the
dependents of an owner, and the contents of a namespace.
"""

from rollsure.core import kinds
from rollsure.core.objects import Object, group_kind, is_true
from rollsure.embedded.api import discovery
from rollsure.embedded.api.server import FOREGROUND, ORPHAN, ApiServer
from rollsure.embedded.api.store import Key, key_of, with_metadata

_IN_EACH_NAMESPACE: tuple[tuple[str, str, Object], ...] = (
    ("ServiceAccount", "default", {}),
    ("ConfigMap", "kube-root-ca.crt", {"data": {"ca.crt": ""}}),
)
_CONDITIONS = {
    kinds.CRD: (
        ("NamesAccepted", "NoConflicts", "no conflicts found"),
        ("Established", "InitialNamesAccepted", "the initial names have been accepted"),
    ),
    kinds.API_SERVICE: (("Available", "Passed", "all checks passed"),),
}


class Initializer:
    def __init__(self, server: ApiServer) -> None:
        self._server = server
        self._store = server.store
        self._store.handlers[kinds.NAMESPACE].append(self._on_namespace)
        self._store.handlers[kinds.CRD].append(self._on_crd)
        for kind in _CONDITIONS:
            self._store.handlers[kind].append(self._on_api)

    def _on_namespace(self, old: Object | None, new: Object | None) -> None:
        if new and not old:
            self._server.queue.add(self._add_default_objects, key_of(new))

    def _add_default_objects(self, key: Key) -> None:
        for kind, name, fields in _IN_EACH_NAMESPACE:
            if self._store.get(key) and not self._store.get((("", kind), key[2], name)):
                metadata = {"name": name, "namespace": key[2]}
                obj = {"apiVersion": "v1", "kind": kind, "metadata": metadata, **fields}
                self._store.put(self._store.with_uid(obj))

    def _on_crd(self, old: Object | None, new: Object | None) -> None:
        crd = new or old
        assert crd
        kind = crd["spec"]["group"], crd["spec"]["names"]["kind"]
        self._server.discovery.define(kind, discovery.defined_by(new) if new else [])
        if not new:
            self._server.queue.add(self._delete_all, kind)

    def _delete_all(self, kind: tuple[str, str]) -> None:
        for obj in self._store.all(kind):
            self._server.delete(obj)

    def _on_api(self, old: Object | None, new: Object | None) -> None:
        if new and not old:
            self._server.queue.add(self._establish, key_of(new))

    def _establish(self, key: Key) -> None:
        obj = self._store.get(key)
        if not obj or is_true(obj, _CONDITIONS[key[0]][-1][0]):
            return
        state = {"lastTransitionTime": self._server.queue.timestamp, "status": "True"}
        status: Object = {
            "conditions": [
                {**state, "type": type_, "reason": reason, "message": message}
                for type_, reason, message in _CONDITIONS[key[0]]
            ]
        }
        if key[0] == kinds.CRD:
            status["acceptedNames"] = obj["spec"]["names"]
        self._store.put_status(obj, status)


class GarbageCollector:
    def __init__(self, server: ApiServer) -> None:
        self._server = server
        self._store = server.store
        self._queue = server.queue
        # Only a deletion seen here counts, because an owner may just not be loaded.
        self._gone: set[str] = set()
        self._terminating: dict[Key, None] = {}
        self._store.observers.append(self._on_write)

    def _on_write(self, _: float, old: Object | None, new: Object | None) -> None:
        if new:
            metadata = new["metadata"]
            if "deletionTimestamp" in metadata and (
                new["kind"] == "Namespace"
                or {FOREGROUND, ORPHAN} & {*metadata.get("finalizers", ())}
            ):
                self._terminating[key_of(new)] = None
                self._queue.add(self._finalize, key_of(new))
        elif old:
            if self._store.dependents(old["metadata"]["uid"]):
                self._gone.add(old["metadata"]["uid"])
                self._queue.add(self._collect, old["metadata"]["uid"])
            for key in self._terminating:
                self._queue.add(self._finalize, key, last=True)

    def _dependents(self, uid: str) -> list[Object]:
        return list(filter(None, map(self._store.get, self._store.dependents(uid))))

    def _collect(self, uid: str) -> None:
        for one in self._dependents(uid):
            if all(owner["uid"] in self._gone for owner in one["metadata"]["ownerReferences"]):
                self._server.delete(one)
            else:
                self._disown(one, uid)

    def _disown(self, obj: Object, uid: str) -> None:
        others = [owner for owner in obj["metadata"]["ownerReferences"] if owner["uid"] != uid]
        self._store.put(with_metadata(obj, ownerReferences=others))

    def _finalize(self, key: Key) -> None:
        obj = self._store.get(key)
        if not obj or "deletionTimestamp" not in obj["metadata"]:
            self._terminating.pop(key, None)
            return
        uid, finalizers = obj["metadata"]["uid"], obj["metadata"].get("finalizers", ())
        if ORPHAN in finalizers:
            for one in self._dependents(uid):
                self._disown(one, uid)
            self._server.drop_finalizer(obj, ORPHAN)
        elif FOREGROUND in finalizers:
            if not self._is_blocked(uid):
                self._server.drop_finalizer(obj, FOREGROUND)
        elif group_kind(obj) == kinds.NAMESPACE:
            self._empty(obj)

    def _is_blocked(self, uid: str) -> bool:
        for one in self._dependents(uid):
            if len(one["metadata"]["ownerReferences"]) > 1:
                self._disown(one, uid)
            elif "deletionTimestamp" not in one["metadata"]:
                has_own = self._store.dependents(one["metadata"]["uid"])
                self._server.delete(one, "Foreground" if has_own else "Background")
        owners = (one["metadata"]["ownerReferences"][0] for one in self._dependents(uid))
        return any(owner.get("blockOwnerDeletion") for owner in owners)

    def _empty(self, namespace: Object) -> None:
        name = namespace["metadata"]["name"]
        for one in self._store.everything(name):
            self._server.delete(one)
        left = list(self._store.everything(name))
        if not left:
            if namespace["spec"].get("finalizers"):
                self._server.save({**namespace, "spec": {}})
            return
        status: Object = {"phase": "Terminating"}
        held = [finalizer for one in left for finalizer in one["metadata"].get("finalizers", ())]
        if held:
            listed = (f"{one} in {held.count(one)} resource instances" for one in sorted({*held}))
            message = f"Some content in the namespace has finalizers remaining: {', '.join(listed)}"
            state = {"type": "NamespaceFinalizersRemaining", "status": "True"}
            status["conditions"] = [{**state, "reason": "SomeFinalizersRemain", "message": message}]
        self._store.put_status(namespace, status)
