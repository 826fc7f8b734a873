"""The fault server that passes requests on to a real API server."""

import base64
import ssl
import tempfile
from pathlib import Path

import aiohttp
import yaml
from aiohttp import web
from yarl import URL

from tests.faults.server import FaultServer

_NOT_PASSED_ON = {"authorization", "connection", "content-length", "host", "transfer-encoding"}


class FaultProxy(FaultServer):
    """It acts as the user of `kubeconfig`, which is the lab's or an account's."""

    def __init__(self, kubeconfig, folder):
        super().__init__(folder)
        config = yaml.safe_load(Path(kubeconfig).read_text())
        cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        self._upstream = cluster["server"]
        self._login = {"Authorization": f"Bearer {user['token']}"} if "token" in user else {}
        self._upstream_tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._upstream_tls.load_verify_locations(cadata=_pem(cluster, "certificate-authority"))
        if not self._login:
            with tempfile.NamedTemporaryFile("w") as pair:
                pair.write(_pem(user, "client-certificate") + _pem(user, "client-key"))
                pair.flush()
                self._upstream_tls.load_cert_chain(pair.name)

    async def start(self):
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=self._upstream_tls),
            headers=self._login,
            timeout=aiohttp.ClientTimeout(total=None),
            auto_decompress=False,
            skip_auto_headers=["Accept-Encoding"],
        )
        await super().start()

    async def stop(self):
        await super().stop()
        await self._session.close()

    async def serve(self, request, seen):
        url = URL(self._upstream + seen.target, encoded=True)
        options = {"data": seen.body or None, "headers": _passed_on(seen), "allow_redirects": False}
        try:
            async with self._session.request(seen.method, url, **options) as reply:
                await self.served(request, seen)
                response = web.StreamResponse(status=reply.status, headers=_passed_on(reply))
                await response.prepare(request)
                async for chunk in reply.content.iter_any():
                    await self.carry(request)
                    await response.write(chunk)
        except aiohttp.ClientError as error:
            raise ConnectionError from error
        await self.carry(request)
        return response


def _passed_on(message):
    return [(k, v) for k, v in message.headers.items() if k.lower() not in _NOT_PASSED_ON]


def _pem(entry, key):
    if key in entry:
        return Path(entry[key]).read_text()
    return base64.b64decode(entry[f"{key}-data"]).decode()
