"""The network controller: keeps EndpointSlices, and the addresses of Services and Ingresses."""

from collections import defaultdict
from dataclasses import dataclass, field

from rollsure.core import kinds, workloads
from rollsure.core.objects import Object, dig, labels
from rollsure.embedded.api import defaults
from rollsure.embedded.api.server import ApiServer, has_ended
from rollsure.embedded.api.store import Key, key_of
from rollsure.embedded.controllers.pods import owned_by, ready_since

ENDPOINT_SLICE = ("discovery.k8s.io", "EndpointSlice")
_SLICE_SIZE = 100
_PROVISIONING_SECONDS = 2


@dataclass(slots=True)
class _Backends:
    selector: dict[str, str]
    slices: list[dict[str, Object]] = field(default_factory=lambda: [{}])
    slice_of: dict[str, int] = field(default_factory=dict)


class Network:
    def __init__(self, server: ApiServer) -> None:
        self._server = server
        self._store = server.store
        self._queue = server.queue
        # Services are indexed by one label of their selector, so a pod is tried against few.
        self._by_label: defaultdict[tuple[str, ...], dict[Key, _Backends]] = defaultdict(dict)
        self._backends: dict[Key, _Backends] = {}
        self._store.handlers[kinds.SERVICE] += [self._on_service, self._on_exposed]
        self._store.handlers[kinds.INGRESS].append(self._on_exposed)
        self._store.handlers[kinds.POD].append(self._on_pod)

    def _on_exposed(self, old: Object | None, new: Object | None) -> None:
        if new and _wants_address(new) != bool(dig(new, "status", "loadBalancer", "ingress")):
            self._queue.add_at(self._queue.now + _PROVISIONING_SECONDS, self._address, key_of(new))

    def _address(self, key: Key) -> None:
        if obj := self._store.get(key):
            # This range is reserved for examples.
            address = {"ip": f"192.0.2.{self._store.version % 254 + 1}"}
            found = {"ingress": [address]} if _wants_address(obj) else {}
            self._store.put_status(obj, {"loadBalancer": found})

    def _on_service(self, old: Object | None, new: Object | None) -> None:
        service = new or old
        assert service
        if old and new and old["spec"] is new["spec"]:
            return
        key = key_of(service)
        if before := self._backends.pop(key, None):
            del self._by_label[key[1], *min(before.selector.items())][key]
        selector = new and new["spec"].get("type") != "ExternalName" and new["spec"].get("selector")
        count = len(before.slices) if before else 1
        if selector:
            backends = self._backends[key] = _Backends(selector, [{} for _ in range(count)])
            self._by_label[key[1], *min(selector.items())][key] = backends
            for pod in self._store.all(kinds.POD, key[1]):
                if selector.items() <= pod["metadata"].get("labels", {}).items():
                    self._place(key, backends, pod["metadata"]["name"], _endpoint(pod))
        for at in range(count):
            self._queue.add(self._publish, (key, at), last=True)

    def _on_pod(self, old: Object | None, new: Object | None) -> None:
        pod = new or old
        if not (self._backends and pod and "podIP" in pod["status"]):
            return
        has = labels(new).items()
        metadata, endpoint = pod["metadata"], _endpoint(new) if new else None
        for label in {**dict.fromkeys(labels(old).items()), **dict.fromkeys(has)}:
            for key, backends in self._by_label.get((metadata["namespace"], *label), {}).items():
                is_selected = backends.selector.items() <= has
                self._place(key, backends, metadata["name"], endpoint if is_selected else None)

    def _place(self, key: Key, backends: _Backends, name: str, endpoint: Object | None) -> None:
        slices, at = backends.slices, backends.slice_of.get(name)
        if at is None:
            if not endpoint:
                return
            roomy = (at for at, one in enumerate(slices) if len(one) < _SLICE_SIZE)
            at = backends.slice_of[name] = next(roomy, len(slices))
            slices += [{}] if at == len(slices) else []
        if endpoint:
            slices[at][name] = endpoint
        else:
            del slices[at][name], backends.slice_of[name]
        self._queue.add(self._publish, (key, at), last=True)

    def _publish(self, which: tuple[Key, int]) -> None:
        key, at = which
        service, backends = self._store.get(key), self._backends.get(key)
        name = f"{key[2]}-{defaults.name_suffix(at)}"
        old = self._store.get((ENDPOINT_SLICE, key[1], name))
        members = backends.slices[at] if backends and at < len(backends.slices) else {}
        if not (service and backends and (members or not at)):
            if old:
                self._server.delete(old)
            return
        pod = self._store.get((kinds.POD, key[1], next(iter(members), "")))
        fields = {
            "endpoints": list(members.values()) or None,
            "ports": _ports(service, pod) if pod else None,
        }
        if old and all(old[name] == value for name, value in fields.items()):
            return
        self._store.put(old or self._store.with_uid(_slice(service, name)), **fields)


def _wants_address(obj: Object) -> bool:
    return bool(obj["kind"] == "Ingress" or dig(obj, "spec", "type") == "LoadBalancer")


def _slice(service: Object, name: str) -> Object:
    own = {
        "endpointslice.kubernetes.io/managed-by": "endpointslice-controller.k8s.io",
        "kubernetes.io/service-name": service["metadata"]["name"],
    }
    metadata = {
        "labels": {**labels(service), **own},
        "name": name,
        "namespace": service["metadata"]["namespace"],
        "ownerReferences": owned_by(service),
    }
    kind = {"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice"}
    return {**kind, "metadata": metadata, "addressType": "IPv4"}


def _endpoint(pod: Object) -> Object | None:
    metadata = pod["metadata"]
    if "podIP" not in pod["status"] or has_ended(pod):
        return None
    serving, leaving = ready_since(pod) is not None, "deletionTimestamp" in metadata
    return {
        "addresses": [pod["status"]["podIP"]],
        "conditions": {
            "ready": serving and not leaving,
            "serving": serving,
            "terminating": leaving,
        },
        "nodeName": pod["spec"].get("nodeName", ""),
        "targetRef": {
            "kind": "Pod",
            "name": metadata["name"],
            "namespace": metadata["namespace"],
            "uid": metadata["uid"],
        },
    }


def _ports(service: Object, pod: Object) -> list[Object]:
    named = {
        port.get("name"): port["containerPort"]
        for container in workloads.containers(pod["spec"])
        for port in container.get("ports", ())
    }
    return [
        {"name": port.get("name", ""), "port": number, "protocol": port["protocol"]}
        for port in service["spec"].get("ports", ())
        if isinstance(number := named.get(port["targetPort"], port["targetPort"]), int)
    ]
