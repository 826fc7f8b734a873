"""Where objects are kept. A stored object is never changed: each write replaces it."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator

from rollsure.core.objects import GroupKind, Object, group_kind
from rollsure.embedded.workqueue import WorkQueue

Key = tuple[GroupKind, str, str]
Handler = Callable[[Object | None, Object | None], None]
"""Takes (old, new). It may index and queue work, but not write, or others would see disorder."""
Observer = Callable[[float, Object | None, Object | None], None]

_NONE: Object = {}


def key_of(obj: Object) -> Key:
    metadata = obj["metadata"]
    return group_kind(obj), metadata.get("namespace", ""), metadata["name"]


def controller_of(obj: Object) -> Object | None:
    """The owner reference of the object's controller."""
    owners: Collection[Object] = obj["metadata"].get("ownerReferences", ())
    for owner in owners:
        if owner.get("controller"):
            return owner
    return None


def with_metadata(obj: Object, **fields: object) -> Object:
    """A copy with those fields set, or dropped where they are None or empty."""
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

    def orphans(self, kind: GroupKind, namespace: str) -> list[Object]:
        """The objects that have no controller."""
        names = self._orphans.get((kind, namespace))
        return [self._objects[kind][namespace][name] for name in names] if names else []

    def with_uid(self, obj: Object) -> Object:
        """A copy with a creation time and a UID. Both are the same in every run."""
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
