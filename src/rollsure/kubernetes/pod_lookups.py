"""Reads the pods and Services that requests are sent to, with one try each."""

import json
import random
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import aiohttp

from rollsure.cluster.proxy import ProxyReply, ProxyRequest
from rollsure.core import objects, pods
from rollsure.core.errors import ForbiddenError
from rollsure.core.objects import Object, Ref, dig
from rollsure.kubernetes import failures, pod_replies
from rollsure.kubernetes.pod_proxy import path_of
from rollsure.kubernetes.shared_tasks import SharedTasks
from rollsure.kubernetes.transport import Request, Transport

_FRESH_FOR = 1.0
_MOST_PODS = 100
_LONGEST_REPLY = 16 << 20

_Backends = tuple[Object | None, list[Object]]
"""A Service, and its ready pods."""


class PodLookups:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._reading: SharedTasks[Object | None] = SharedTasks()
        self._backends: dict[Ref, tuple[float, _Backends]] = {}

    async def close(self) -> None:
        await self._reading.close()

    async def reason_not_to_blame(self, request: ProxyRequest) -> ProxyReply | None:
        """Returns the fault to report if the target is gone, or the API server does not answer."""
        try:
            found = await self._get(path_of(request.to))
        except ForbiddenError:
            return None
        except pod_replies.NO_CONTACT as error:
            return pod_replies.no_contact(error)
        if found is None or objects.is_terminating(found):
            return pod_replies.gone(request.to.kind)
        # The API server says "no endpoints available" for a port's name that is wrong, too.
        if request.to.kind == "Service" and not _service_port(found, request.port):
            return pod_replies.no_such_port()
        return None

    async def to_a_pod(self, request: ProxyRequest) -> ProxyRequest | ProxyReply:
        """Redirects a request for a Service to one of its ready pods, or says why it cannot."""
        try:
            service, ready = await self._recent_backends(request.to)
        except ForbiddenError:
            raise
        except pod_replies.NO_CONTACT as error:
            return pod_replies.no_contact(error)
        if service is None:
            return pod_replies.gone("Service")
        if not (port := _service_port(service, request.port)):
            return pod_replies.no_such_port()
        if not dig(service, "spec", "selector"):
            return ProxyReply(fault="the Service has no selector, so no port can be forwarded")
        numbers = ((pod, pods.target_port(pod, port)) for pod in ready)
        if not (serving := [(pod, number) for pod, number in numbers if number]):
            return pod_replies.NO_ENDPOINTS
        pod, number = random.choice(serving)
        to = Ref("", "Pod", request.to.namespace, objects.name(pod))
        return replace(request, to=to, port=str(number))

    async def _recent_backends(self, ref: Ref) -> _Backends:
        if ref in self._backends and time.monotonic() < self._backends[ref][0]:
            return self._backends[ref][1]
        service, ready = await self._get(path_of(ref)), []
        if selector := dig(service, "spec", "selector"):
            params = {
                "labelSelector": ",".join(f"{key}={value}" for key, value in selector.items()),
                "fieldSelector": "status.phase=Running",
                "limit": str(_MOST_PODS),
            }
            listed = await self._get(f"/api/v1/namespaces/{ref.namespace}/pods", params)
            found = objects.mappings(dig(listed, "items"))
            ready = [pod for pod in found if pods.is_serving(pod)]
        self._backends[ref] = time.monotonic() + _FRESH_FOR, (service, ready)
        return service, ready

    async def _get(self, path: str, params: Mapping[str, str] | None = None) -> Object | None:
        request = Request("GET", path, params or {}, once=True)
        send = partial(self._transport.send_once, request, self._read)
        return await self._reading.run((path, *request.params.values()), send)

    async def _read(self, response: aiohttp.ClientResponse) -> Object | None:
        body = await self._transport.read(response, _LONGEST_REPLY)
        if response.status == 404:
            return None
        if response.status == 403:
            raise failures.to_error(failures.from_reply(403, body))
        if response.status != 200:
            raise self._transport.unreachable(f"HTTP {response.status}")
        try:
            return dict(json.loads(body))
        except (TypeError, ValueError):
            raise aiohttp.ClientPayloadError from None


def _service_port(service: Object, wanted: str) -> Object | None:
    ports = objects.mappings(dig(service, "spec", "ports"))
    return next((p for p in ports if wanted in (p.get("name", ""), str(p.get("port")))), None)
