"""Lists and watches, narrowed by label and field selectors."""

import asyncio
import re
from collections import deque
from collections.abc import AsyncGenerator

from rollsure.cluster.protocol import ApiError, Changed, Listed, Query, Resource, WatchItem
from rollsure.core import selectors
from rollsure.core.objects import Object, dig
from rollsure.embedded.api.store import Store

_EVERY_KIND = ("metadata.name", "metadata.namespace")
_INVOLVED = ("apiVersion", "fieldPath", "kind", "name", "namespace", "resourceVersion", "uid")
_SELECTABLE_FIELDS = {
    "Event": (*(f"involvedObject.{name}" for name in _INVOLVED), "reason", "type"),
    "Namespace": ("status.phase",),
    "Pod": ("spec.nodeName", "spec.restartPolicy", "spec.serviceAccountName", "status.phase"),
    "Secret": ("type",),
    "Service": ("spec.clusterIP", "spec.type"),
}


def in_version(obj: Object, api_version: str) -> Object:
    """Only the name of the version changes: no field is converted."""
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
        raise ApiError(
            400, "BadRequest", f"field label not supported: {found[1] if found else text}"
        )
    return found[1].split("."), found[2] != "!=", found[3]
