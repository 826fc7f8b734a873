"""The object store, with its lists and watches. Each write replaces an object, never edits it."""

import asyncio
import re
import zlib
from collections import defaultdict, deque
from collections.abc import AsyncGenerator, Callable, Collection, Iterator

from rollsure.cluster.protocol import ApiError, Changed, Listed, Query, Resource, WatchItem
from rollsure.core import selectors
from rollsure.core.objects import GroupKind, Object, dig, group_kind
from rollsure.embedded.clock import WorkQueue

Key = tuple[GroupKind, str, str]
Handler = Callable[[Object | None, Object | None], None]
"""A handler takes (old, new). It must not write, or others would see writes out of order."""
Observer = Callable[[float, Object | None, Object | None], None]

_NONE: Object = {}

_EVERY_KIND = ("metadata.name", "metadata.namespace")
_INVOLVED = ("apiVersion", "fieldPath", "kind", "name", "namespace", "resourceVersion", "uid")
_SELECTABLE_FIELDS = {
    "Event": (*(f"involvedObject.{name}" for name in _INVOLVED), "reason", "type"),
    "Namespace": ("status.phase",),
    "Pod": ("spec.nodeName", "spec.restartPolicy", "spec.serviceAccountName", "status.phase"),
    "Secret": ("type",),
    "Service": ("spec.clusterIP", "spec.type"),
}


def key_of(obj: Object) -> Key:
    metadata = obj["metadata"]
    return group_kind(obj), metadata.get("namespace", ""), metadata["name"]


def controller_of(obj: Object) -> Object | None:
    """Returns the owner reference of the object's controller."""
    owners: Collection[Object] = obj["metadata"].get("ownerReferences", ())
    for owner in owners:
        if owner.get("controller"):
            return owner
    return None


def with_metadata(obj: Object, **fields: object) -> Object:
    """Returns a copy with those fields set. A field that is None or empty is dropped."""
    merged = {**obj["metadata"], **fields}
    return {**obj, "metadata": {k: v for k, v in merged.items() if v not in (None, [], {})}}


class Store:
    def __init__(self, queue: WorkQueue) -> None:
        self.version = 0
        self.observers: list[Observer] = []
        self.handlers: defaultdict[GroupKind, list[Handler]] = defaultdict(list)
        self._queue = queue
        self._objects: dict[GroupKind, dict[str, dict[str, Object]]] = {}
        self._dependents: dict[str, dict[Key, None]] = {}
        self._orphans: dict[tuple[GroupKind, str], dict[str, None]] = {}

    def get(self, key: Key) -> Object | None:
        found: Object | None = self._objects.get(key[0], _NONE).get(key[1], _NONE).get(key[2])
        return found

    def all(self, kind: GroupKind, namespace: str = "") -> list[Object]:
        spaces = self._objects.get(kind, {})
        if namespace:
            return list(spaces.get(namespace, _NONE).values())
        return [obj for space in spaces.values() for obj in space.values()]

    def everything(self, namespace: str = "") -> Iterator[Object]:
        for kind in list(self._objects):
            yield from self.all(kind, namespace)

    def dependents(self, uid: str) -> Collection[Key]:
        return self._dependents.get(uid, ())

    def children(self, owner: Object, kind: GroupKind) -> Iterator[Object]:
        keys = self.dependents(owner["metadata"]["uid"])
        return filter(None, (self.get(key) for key in keys if key[0] == kind))

    def orphans(self, kind: GroupKind, namespace: str) -> list[Object]:
        """Returns the objects that have no controller."""
        names = self._orphans.get((kind, namespace))
        return [self._objects[kind][namespace][name] for name in names] if names else []

    def with_uid(self, obj: Object) -> Object:
        """Returns a copy with a UID and a creation time. Both are the same in every run."""
        name = zlib.crc32(f"{obj['kind']}/{obj['metadata']['name']}".encode())
        uid = f"{name:08x}-0000-4000-8000-{self.version + 1:012x}"
        stamp = self._queue.timestamp
        return {**obj, "metadata": {**obj["metadata"], "uid": uid, "creationTimestamp": stamp}}

    def put(self, obj: Object, **fields: object) -> Object:
        """Writes the object, with those top-level fields replaced, at the next version."""
        self.version += 1
        metadata = {**obj["metadata"], "resourceVersion": str(self.version)}
        return self.seed({**obj, **fields, "metadata": metadata})

    def put_status(self, obj: Object, status: Object) -> Object:
        return obj if obj.get("status") == status else self.put(obj, status=status)

    def seed(self, obj: Object) -> Object:
        """Writes the object as it is."""
        key = kind, namespace, name = key_of(obj)
        space = self._objects.setdefault(kind, {}).setdefault(namespace, {})
        old = space.get(name)
        space[name] = obj
        owners = obj["metadata"].get("ownerReferences")
        if old is None or old["metadata"].get("ownerReferences") is not owners:
            self._index(key, old, obj)
        self._notify(kind, old, obj)
        return obj

    def remove(self, key: Key) -> None:
        old = self._objects[key[0]][key[1]].pop(key[2])
        self.version += 1
        self._index(key, old, None)
        self._notify(key[0], old, None)

    def _index(self, key: Key, old: Object | None, new: Object | None) -> None:
        if old:
            self._orphans.get(key[:2], {}).pop(key[2], None)
            for owner in old["metadata"].get("ownerReferences", ()):
                self._dependents[owner["uid"]].pop(key, None)
        if new:
            if not controller_of(new):
                self._orphans.setdefault(key[:2], {})[key[2]] = None
            for owner in new["metadata"].get("ownerReferences", ()):
                self._dependents.setdefault(owner["uid"], {})[key] = None

    def _notify(self, kind: GroupKind, old: Object | None, new: Object | None) -> None:
        for handler in self.handlers[kind]:
            handler(old, new)
        for observer in self.observers:
            observer(self._queue.now, old, new)


def in_version(obj: Object, api_version: str) -> Object:
    """Returns the object under another apiVersion. No field is converted."""
    return obj if obj["apiVersion"] == api_version else {**obj, "apiVersion": api_version}


class QueryView:
    def __init__(self, store: Store, resource: Resource, query: Query) -> None:
        self._store = store
        self._query = query
        self._namespace = query.namespace if resource.namespaced else ""
        self._labels = selectors.parse(query.labels)
        self._fields = [
            _field_selector(part, query.kind) for part in query.fields.split(",") if part
        ]

    def listed(self) -> Listed:
        found = filter(self._has, self._store.all(self._query.group_kind, self._namespace))
        ordered = sorted(
            found, key=lambda o: (o["metadata"].get("namespace"), o["metadata"]["name"])
        )
        objects = [in_version(one, self._query.api_version) for one in ordered]
        return Listed(objects, str(self._store.version))

    async def watch(self, *, from_now: bool) -> AsyncGenerator[WatchItem, None]:
        changes: deque[Changed] = deque()
        arrived = asyncio.Event()
        version = self._query.api_version

        def on_write(old: Object | None, new: Object | None) -> None:
            if new and self._has(new):
                changes.append(Changed(in_version(new, version)))
            elif old and self._has(old):
                metadata = {**old["metadata"], "resourceVersion": str(self._store.version)}
                changes.append(Changed({**old, "apiVersion": version, "metadata": metadata}, True))
            if changes:
                arrived.set()

        handlers = self._store.handlers[self._query.group_kind]
        handlers.append(on_write)
        try:
            yield Listed([], str(self._store.version)) if from_now else self.listed()
            while True:
                while changes:
                    yield changes.popleft()
                arrived.clear()
                await arrived.wait()
        finally:
            handlers.remove(on_write)

    def _has(self, obj: Object) -> bool:
        metadata = obj["metadata"]
        return (
            self._namespace in ("", metadata.get("namespace"))
            and selectors.matches(self._labels, metadata.get("labels", {}))
            and all(
                (dig(obj, *path, default="") == value) == is_equal
                for path, is_equal, value in self._fields
            )
        )


def _field_selector(text: str, kind: str) -> tuple[list[str], bool, str]:
    found = re.fullmatch(r"([\w.]+)(!=|==|=)(.*)", text.strip())
    if not found or found[1] not in (*_EVERY_KIND, *_SELECTABLE_FIELDS.get(kind, ())):
        label = found[1] if found else text
        raise ApiError(400, "BadRequest", f"field label not supported: {label}")
    return found[1].split("."), found[2] != "!=", found[3]
