"""Paths to objects, and the reads of one query."""

import re
from dataclasses import dataclass
from urllib.parse import quote

from rollsure.cluster.protocol import ApiError, Listed, Query, Resource
from rollsure.core.errors import InputError
from rollsure.core.kinds import is_custom
from rollsure.core.objects import Object, dig
from rollsure.kubernetes import status
from rollsure.kubernetes.discovery import prefix
from rollsure.kubernetes.transport import Request, Transport

_ONE_NAME = re.compile(r"metadata\.name==?([^,=\\]+)")


def resource_path(resource: Resource, namespace: str, name: str | None = None) -> str:
    parts = [prefix(resource.api_version)]
    if resource.namespaced and namespace:
        parts += ["namespaces", _segment(namespace, "namespace")]
    parts.append(resource.plural)
    if name is not None:
        parts.append(_segment(name, f"{resource.kind} name"))
    return "/".join(parts)


def _segment(text: str, what: str) -> str:
    """Such a name would address something else: an empty one, the whole collection."""
    if text in ("", ".", "..") or "/" in text or "%" in text:
        raise InputError(f'"{text}" is not a valid {what}')
    return quote(text, safe=":@", errors="replace")


def is_absent(transport: Transport, resource: Resource, error: ApiError) -> bool:
    """A gateway's 404 must not pass for an absent object: a rollback would then delete it.

    The API server's own is a Status, except for a custom kind whose definition is gone.
    """
    if error.status != 404:
        return False
    if error.reason or is_custom((resource.api_version.rpartition("/")[0], resource.kind)):
        return True
    raise transport.unreachable(error.summary)


@dataclass(frozen=True, slots=True)
class Collection:
    transport: Transport
    resource: Resource
    query: Query

    @property
    def only_name(self) -> str:
        """The name, where the query selects by that field alone."""
        match = _ONE_NAME.fullmatch(self.query.fields)
        return match[1] if match else ""

    def request(self, silence: float | None = None, **params: str) -> Request:
        selectors = {"labelSelector": self.query.labels, "fieldSelector": self.query.fields}
        where = resource_path(self.resource, self.query.namespace)
        return Request("GET", where, selectors | params, silence=silence)

    def typed(self, item: Object) -> Object:
        item["apiVersion"], item["kind"] = self.resource.api_version, self.resource.kind
        return item

    async def list(self, within: float | None = None, *, at: str = "") -> Listed:
        first = {"resourceVersion": at, "resourceVersionMatch": "Exact"} if at else {}
        limit = str(self.transport.timings.page_size)
        params = first | {"limit": limit}
        items: list[Object] = []
        restarts = 0
        while True:
            try:
                page = await self.transport.json(self.request(None, **params), within=within)
            except ApiError as error:
                if at or restarts == 3 or not status.is_expired(error):
                    raise
                items, params, restarts = [], {}, restarts + 1  # unpaged, it cannot expire again
                continue
            items += map(self.typed, page.get("items") or ())
            if not (token := dig(page, "metadata", "continue")):
                return Listed(items, _version(page))
            params = {"limit": limit, "continue": token}

    async def version(self, within: float | None = None) -> Listed:
        """No objects, and the version of now."""
        # With a selector the server reads on until it has a match. A name stays: RBAC may need it.
        fields = self.query.fields if self.only_name else ""
        request = self.request(None, limit="1", labelSelector="", fieldSelector=fields)
        return Listed((), _version(await self.transport.json(request, within=within)))

    async def get(self, within: float | None = None) -> Listed:
        """What `list` would give, for an account that may only get."""
        where = resource_path(self.resource, self.query.namespace, self.only_name)
        try:
            found = await self.transport.json(Request("GET", where), within=within)
        except ApiError as error:
            if is_absent(self.transport, self.resource, error):
                return Listed((), "")
            raise
        return Listed([found], _version(found))


def _version(obj: Object) -> str:
    return str(dig(obj, "metadata", "resourceVersion", default=""))
