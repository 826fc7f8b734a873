"""The snapshot: the objects known at one moment, indexed as the rules read them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from rollsure.cluster.protocol import Listed, Query
from rollsure.core import kinds, objects, selectors
from rollsure.core.objects import GroupKind, Object, Ref, dig


class Snapshot:
    def __init__(self, known: Iterable[Object] = ()) -> None:
        self._by_kind: defaultdict[tuple[GroupKind, str], dict[str, Object]] = defaultdict(dict)
        self._by_parent: defaultdict[str, dict[Ref, Object]] = defaultdict(dict)
        self._gone: dict[Ref, Object | None] = {}
        self._listed: set[Query] = set()
        for obj in known:
            self.put(obj)

    def __iter__(self) -> Iterator[Object]:
        return (obj for found in self._by_kind.values() for obj in found.values())

    def get(self, ref: Ref) -> Object | None:
        return self._by_kind[ref.group_kind, ref.namespace].get(ref.name)

    def knows(self, ref: Ref) -> bool:
        """Whether `get` giving None means that the object is absent, not just unread."""
        whole = Query(ref.api_version, ref.kind, ref.namespace)
        return self.get(ref) is not None or ref in self._gone or self.has_listed(whole)

    def has_listed(self, query: Query) -> bool:
        whole = Query(query.api_version, query.kind, query.namespace)
        return not self._listed.isdisjoint((query, whole, Query(query.api_version, query.kind)))

    def has_listed_any(self, kind: GroupKind, namespace: str) -> bool:
        """Whether that kind has been listed in the namespace, with or without a label selector."""
        found = (query for query in self._listed if query.group_kind == kind and not query.fields)
        return any(query.namespace in (namespace, "") for query in found)

    def last_seen(self, ref: Ref) -> Object | None:
        """The object, or its last state if it was deleted."""
        return self.get(ref) or self._gone.get(ref)

    def all(self, kind: GroupKind, namespace: str) -> list[Object]:
        return list(self._by_kind[kind, namespace].values())

    def children(self, parent: Object, kind: GroupKind) -> list[Object]:
        """What the parent controls, by UID."""
        found = self._by_parent.get(objects.uid(parent), {})
        return [obj for ref, obj in found.items() if ref.group_kind == kind]

    def events(self, obj: Object, *reasons: str) -> list[Object]:
        """The object's events with one of those reasons, oldest first."""
        found = self.children(obj, kinds.EVENT)
        return sorted((item for item in found if item.get("reason") in reasons), key=event_time)

    def lineage(self, obj: Object) -> list[Ref]:
        """The object, then its controller (for an event, its subject), and so on upwards."""
        chain = [Ref.of(obj)]
        current: Object | None = obj
        while current and (parent := _parent(current)) and parent not in chain:
            chain.append(parent)
            current = self.last_seen(parent)
        return chain

    def put(self, obj: Object) -> bool:
        """Stores the object. Returns False if this state, or a later one, is already known."""
        ref = Ref.of(obj)
        known = self.last_seen(ref)
        if known is not None and 0 < _version(obj) <= _version(known):
            return False
        self._drop(ref)
        self._gone.pop(ref, None)
        self._by_kind[ref.group_kind, ref.namespace][ref.name] = obj
        if parent := _parent_uid(obj):
            self._by_parent[parent][ref] = obj
        return True

    def remove(self, obj: Object) -> None:
        """Keeps the last state, since a Job may finish and be deleted between two looks."""
        ref = Ref.of(obj)
        known = self.get(ref)
        if known is None or not 0 < _version(obj) < _version(known):
            self._drop(ref)
            self._gone[ref] = obj

    def mark_absent(self, ref: Ref) -> None:
        self._gone[ref] = self.last_seen(ref)
        self._drop(ref)

    def replace(self, query: Query, listed: Listed) -> list[Object]:
        """Takes a list as the truth as of its version, and returns the objects that changed."""
        self._listed.add(query)
        changed = [obj for obj in listed.objects if self.put(obj)]
        present = {objects.uid(obj) for obj in listed.objects}
        as_of = int(listed.resource_version) if listed.resource_version.isdigit() else 0
        for obj in self._matching(query):
            if objects.uid(obj) not in present and (not as_of or _version(obj) <= as_of):
                self.remove(obj)
                changed.append(obj)
        return changed

    def _matching(self, query: Query) -> list[Object]:
        name = query.fields.removeprefix("metadata.name=")
        if query.fields and name == query.fields:
            return []
        selector = selectors.parse(query.labels)
        return [
            obj
            for obj in self.all(query.group_kind, query.namespace)
            if name in ("", objects.name(obj)) and selectors.matches(selector, objects.labels(obj))
        ]

    def _drop(self, ref: Ref) -> None:
        if known := self._by_kind[ref.group_kind, ref.namespace].pop(ref.name, None):
            self._by_parent.get(_parent_uid(known), {}).pop(ref, None)


def event_time(event: Object) -> float:
    """Returns when the event last happened, whichever of the two recorders wrote it."""
    return objects.parse_time(
        dig(event, "series", "lastObservedTime")
        or event.get("lastTimestamp")
        or event.get("eventTime")
        or dig(event, "metadata", "creationTimestamp")
    )


def _version(obj: Object) -> int:
    """Returns 0 where versions are not numbers, so that the latest to arrive wins."""
    version = str(dig(obj, "metadata", "resourceVersion", default=""))
    return int(version) if version.isdigit() else 0


def _parent_uid(obj: Object) -> str:
    if objects.group_kind(obj) == kinds.EVENT:
        return str(dig(obj, "involvedObject", "uid", default=""))
    return objects.controller_uid(obj)


def _parent(obj: Object) -> Ref | None:
    owners = dig(obj, "metadata", "ownerReferences", default=[])
    link = next((owner for owner in owners if owner.get("controller")), None)
    if objects.group_kind(obj) == kinds.EVENT:
        link = obj.get("involvedObject")
    if not link or not link.get("name"):
        return None
    api_version, kind = link.get("apiVersion") or "v1", link.get("kind") or ""
    return Ref.to(api_version, kind, objects.namespace(obj), link["name"])
