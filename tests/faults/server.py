"""A TLS server on loopback, with faults. A subclass says what it serves when nothing is wrong."""

import asyncio
import base64
import json
import secrets
import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from http import HTTPStatus

import trustme
from aiohttp import web

from tests.faults.rules import Rule, Seen

_PLUGIN = """echo >> "$0.runs"
printf '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
 "status": {"token": "%s"}}' "$(cat "$0")"
"""


def status(code, message="", reason="", **details):
    phrase = HTTPStatus(code).phrase
    return {
        "kind": "Status",
        "apiVersion": "v1",
        "status": "Failure",
        "code": code,
        "reason": reason or phrase.replace(" ", ""),
        "message": message or phrase,
        "details": details,
    }


class FaultServer:
    def __init__(self, folder, names=("127.0.0.1",)):
        self.folder = folder / f"server-{secrets.token_hex(4)}"
        self.folder.mkdir()
        self.requests = []
        self.requires_token = True
        self.authority = trustme.CA()
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.verify_mode = ssl.CERT_OPTIONAL
        self.authority.configure_trust(self.tls)
        self.authority.issue_cert(*names).configure_cert(self.tls)
        self._rules, self._hook_errors, self._dead = [], [], set()
        self._is_silent, self._cutter = False, None
        self.expire_token()

    def __enter__(self):
        # Bound and never listening, it keeps the port ours while connections are refused.
        self._placeholder = socket.socket()
        self._placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self._placeholder.bind(("127.0.0.1", 0))
        self.port = self._placeholder.getsockname()[1]
        self.url = f"https://127.0.0.1:{self.port}"
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self.start())
        return self

    def __exit__(self, *_):
        self._run(self.stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._placeholder.close()
        if self._hook_errors:
            raise self._hook_errors[0]

    def kubeconfig(self, namespace=None, *, plugin=False, user=None, **cluster):
        """A file's path. With `plugin`, an exec plugin gives whichever token is valid."""
        if plugin:
            command = {"command": "sh", "args": ["-c", _PLUGIN, str(self.folder / "token")]}
            version = {"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never"}
            user = {"exec": command | version}
        authority = base64.b64encode(self.authority.cert_pem.bytes()).decode()
        cluster = {"server": self.url, "certificate-authority-data": authority} | {
            key.replace("_", "-"): value for key, value in cluster.items()
        }
        context = {"cluster": "c", "user": "u", "namespace": namespace}
        config = {
            "current-context": "x",
            "contexts": [{"name": "x", "context": context}],
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": {"token": self.token} if user is None else user}],
        }
        path = self.folder / f"kubeconfig-{secrets.token_hex(4)}"
        path.write_text(json.dumps(config))
        return str(path)

    def expire_token(self):
        token = secrets.token_hex(16)
        (self.folder / "next").write_text(token)
        (self.folder / "next").replace(self.folder / "token")
        self.token = token

    @property
    def plugin_runs(self):
        runs = self.folder / "token.runs"
        return len(runs.read_text()) if runs.exists() else 0

    def seen(self, pattern=""):
        return [request for request in list(self.requests) if request.matches(pattern)]

    @property
    def connections(self):
        return len(self._transports())

    def answer(self, pattern, code, body="", *, retry_after=None, headers=(), **when):
        """Answers without serving. The body is a Status's message, an object, or raw bytes."""
        headers = dict(headers) | ({"Retry-After": str(retry_after)} if retry_after else {})

        async def respond(request, seen):
            if isinstance(body, bytes):
                return web.Response(status=code, body=body, headers=headers)
            content = status(code, body) if isinstance(body, str) else body
            return web.json_response(content, status=code, headers=headers)

        return self.handle(pattern, respond, **when)

    def expire_watch(self, pattern="watch=true", **when):
        """410 as the watch cache gives it: an event inside HTTP 200."""
        event = {"type": "ERROR", "object": status(410, "too old resource version", "Expired")}
        return self.answer(pattern, 200, json.dumps(event).encode() + b"\n", **when)

    def hang(self, pattern, **when):
        """Neither serves nor answers."""
        return self.handle(pattern, lambda *_: asyncio.Future(), **when)

    def handle(self, pattern, respond, **when):
        """`await respond(aiohttp_request, seen)` gives the response."""
        return self._add("answer", pattern, respond, **when)

    def drop_reply(self, pattern, **when):
        """Serves the request, then cuts the connection in place of the reply."""
        return self._add("drop", pattern, None, **when)

    def before(self, pattern, hook, **when):
        """`hook(request)` may block. If it kills the client, the request is never served."""
        return self._add("before", pattern, hook, **when)

    def after(self, pattern, hook, **when):
        """`hook(request)` runs once the request is served, and before the client learns so."""
        return self._add("after", pattern, hook, **when)

    def cut(self):
        self._run(self._cut())

    def cut_every(self, seconds):
        """None stops it."""
        self._run(self._cut_every(seconds))

    def silence_open_connections(self):
        """As when a NAT forgets them: they stay open and carry nothing. New ones work."""
        self._dead.update(self._transports())

    @contextmanager
    def silent(self):
        """Nothing is served or answered, and a connection that tried stays dead afterwards."""
        self._is_silent = True
        try:
            yield
        finally:
            self._is_silent = False

    @contextmanager
    def refusing(self):
        """As while the server restarts: open connections are cut, and new ones refused."""
        self._run(self._close())
        try:
            yield
        finally:
            self._run(self._listen())

    async def serve(self, request, seen):
        """The response when nothing is wrong. A stream goes through `served` and `carry`."""
        raise NotImplementedError

    async def served(self, request, seen):
        """Once for each request, between its effect and the first byte of its reply."""
        await self._hooks("after", seen)
        if self._first("drop", seen):
            request.transport.abort()
        await self.carry(request)

    async def carry(self, request):
        """Returns only if the connection still carries traffic."""
        transport = request.transport
        if self._is_silent or transport in self._dead or not transport or transport.is_closing():
            await asyncio.Future()  # cancelled when the connection ends

    async def start(self):
        self._web = web.Server(self._handle, handler_cancellation=True, access_log=None)
        await self._listen()

    async def stop(self):
        await self._close()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._loop.shutdown_default_executor()

    async def _handle(self, request):
        subject = (request.get_extra_info("peercert") or {}).get("subject", ())
        client = dict(pair for part in subject for pair in part).get("commonName", "")
        body = await request.content.read()
        seen = Seen(request.method, request.raw_path, request.headers, body, client)
        self.requests.append(seen)
        await self.carry(request)
        if self.requires_token and seen.headers.get("Authorization") != f"Bearer {self.token}":
            return web.json_response(status(401), status=401)
        await self._hooks("before", seen)
        await self.carry(request)
        rule = self._first("answer", seen)
        with suppress(ConnectionError):
            return await (rule.action if rule else self.serve)(request, seen)
        if request.transport:
            request.transport.abort()
        return web.Response()

    async def _hooks(self, stage, seen):
        for rule in [rule for rule in self._rules if rule.stage == stage and rule.takes(seen)]:
            await asyncio.to_thread(self._call, rule.action, seen)
            await asyncio.sleep(0.05)  # for the end of a killed client's connection to arrive

    def _call(self, hook, seen):
        try:
            hook(seen)
        except Exception as error:
            self._hook_errors.append(error)

    def _first(self, stage, seen):
        return next((r for r in self._rules if r.stage == stage and r.takes(seen)), None)

    def _add(self, stage, pattern, action, **when):
        rule = Rule(stage, pattern, action, **when)
        self._rules.append(rule)
        return rule

    def _transports(self):
        return [transport for link in self._web.connections if (transport := link.transport)]

    async def _listen(self):
        self._listener = await self._loop.create_server(
            self._web, "127.0.0.1", self.port, ssl=self.tls, reuse_port=True, backlog=1024
        )

    async def _close(self):
        self._listener.close()
        await self._cut()

    async def _cut(self):
        for transport in self._transports():
            transport.abort()

    async def _cut_every(self, seconds):
        async def repeat():
            while True:
                await asyncio.sleep(seconds)
                await self._cut()

        if self._cutter:
            self._cutter.cancel()
        self._cutter = asyncio.create_task(repeat()) if seconds else None

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(60)
