"""Just enough of an API server: discovery, and scripted replies."""

import asyncio
import json

from aiohttp import web

from rollsure.cluster.protocol import Query
from rollsure.core.objects import Ref
from tests.faults import FaultServer, status

MAPS = Query("v1", "ConfigMap", "shop")
MAP = Ref("", "ConfigMap", "shop", "a")
POD = Ref("", "Pod", "shop", "p")
LIST = r"GET .*/configmaps(?!/|.*watch=true)"
WATCH = r"watch=true"
ONE = r"/configmaps/a"

CORE = {
    "kind": "APIResourceList",
    "groupVersion": "v1",
    "resources": [
        {"name": "configmaps", "kind": "ConfigMap", "namespaced": True, "shortNames": ["cm"]},
        {"name": "namespaces", "kind": "Namespace", "namespaced": False},
        {"name": "pods", "kind": "Pod", "namespaced": True},
        {"name": "pods/status", "kind": "Pod", "namespaced": True},
    ],
}


def config_map(name="a", version="1", **data):
    metadata = {"name": name, "namespace": "shop", "uid": name, "resourceVersion": version}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def page(*items, version="1", more=""):
    bare = [{k: v for k, v in item.items() if k not in ("apiVersion", "kind")} for item in items]
    return {"metadata": {"resourceVersion": version, "continue": more}, "items": bare}


def event(type_, obj):
    return json.dumps({"type": type_, "object": obj}).encode() + b"\n"


def denied(verb, resource="configmaps"):
    return (
        f'{resource} is forbidden: User "ci" cannot {verb} resource "{resource}"'
        ' in API group "" in the namespace "shop"'
    )


async def until(check):
    async with asyncio.timeout(30):
        while not check():  # noqa: ASYNC110 - the server is in another thread
            await asyncio.sleep(0.01)


class FakeApi(FaultServer):
    def stream(self, pattern, *chunks, then="wait", **when):
        """Sends the chunks; then waits, ends or cuts."""

        async def respond(request, seen):
            return await self._stream(request, chunks, then)

        return self.handle(pattern, respond, **when)

    async def serve(self, request, seen):
        await self.served(request, seen)
        if seen.path.endswith("/api/v1"):
            return web.json_response(CORE)
        if seen.path.endswith(("/api", "/apis")):
            return web.json_response({"versions": ["v1"]} if seen.path.endswith("i") else {})
        if seen.matches(WATCH):
            return await self._stream(request, (), "wait")
        if seen.matches(LIST):
            return web.json_response(page())
        if seen.matches(ONE):
            return web.json_response(config_map())
        if seen.path.startswith("/api/v1/"):
            return web.json_response(status(404), status=404)
        return web.Response(status=404, text="404 page not found")

    async def _stream(self, request, chunks, then):
        response = web.StreamResponse()
        await response.prepare(request)
        for chunk in chunks:
            await response.write(chunk)
            await asyncio.sleep(0.02)
        if then == "cut":
            request.transport.abort()
        if then != "end":
            await asyncio.Future()
        return response
