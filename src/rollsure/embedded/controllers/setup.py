"""What makes a namespace, a CRD or an APIService usable."""

from rollsure.core import kinds
from rollsure.core.objects import Object, is_true
from rollsure.embedded.api import discovery
from rollsure.embedded.api.server import ApiServer
from rollsure.embedded.api.store import Key, key_of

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
