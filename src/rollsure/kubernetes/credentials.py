"""Keeps the current credential, and renews it once for all the requests that need it."""

import asyncio
import base64
import math
import ssl
import time
from dataclasses import dataclass, field
from pathlib import Path

from rollsure.core.errors import InputError, UnauthorizedError
from rollsure.kubernetes import plugin, tls
from rollsure.kubernetes.configfiles import read_file, read_value
from rollsure.kubernetes.settings import Credential, ServerSettings, User
from rollsure.kubernetes.shared import SharedTasks

FILE_LIFETIME = 60.0
_RENEWAL_PAUSES = (0.5, 2.0)


@dataclass(slots=True)
class Identity:
    """A credential, ready to be presented."""

    credential: Credential
    headers: dict[str, str] = field(repr=False)
    context: ssl.SSLContext
    expires: float

    def hide(self, text: bytes) -> bytes:
        """For an error page, which may echo the request."""
        secret = self.headers.get("Authorization", "").partition(" ")[2]
        return text.replace(secret.encode(), b"[hidden]") if len(secret) >= 8 else text


class Credentials:
    def __init__(self, server: ServerSettings, user: User, plugin_timeout: float) -> None:
        self._server = server
        self._user = user
        self._plugin_timeout = plugin_timeout
        self._identity: Identity | None = None
        self._renewal: SharedTasks[Identity] = SharedTasks()

    async def current(self) -> Identity:
        if self._identity and time.monotonic() < self._identity.expires:
            return self._identity
        return await self._renewal.run(None, self._renew)

    def refuse(self, identity: Identity) -> None:
        """A refusal of one that has been replaced already renews nothing."""
        identity.expires = -math.inf

    async def close(self) -> None:
        await self._renewal.close()

    async def _renew(self) -> Identity:
        credential, old = await self._fetch_with_retries(), self._identity
        pair = credential.certificate, credential.key
        if old and pair == (old.credential.certificate, old.credential.key):
            context = old.context  # connections are pooled by context
        else:
            context = tls.context(self._server, *pair)
        expires = time.monotonic() + credential.lifetime
        self._identity = Identity(credential, self._headers(credential), context, expires)
        return self._identity

    async def _fetch_with_retries(self) -> Credential:
        """A source that has worked gets more tries: a file may be half rotated, a login busy."""
        if self._identity is None:
            return await self._fetch()
        for pause in _RENEWAL_PAUSES:
            try:
                return await self._fetch()
            except (InputError, UnauthorizedError):
                await asyncio.sleep(pause)
        try:
            return await self._fetch()
        except InputError:
            return self._identity.credential  # its file is gone, but the server may still take it

    async def _fetch(self) -> Credential:
        user = self._user
        if user.plugin:
            return await plugin._run_plugin(user.plugin, self._server, self._plugin_timeout)
        rotates = any(isinstance(s, Path) for s in (user.token_file, user.certificate, user.key))
        return Credential(
            _token(user),
            user.login,
            _content(user.certificate, "client-certificate"),
            _content(user.key, "client-key"),
            FILE_LIFETIME if rotates else math.inf,
        )

    def _headers(self, credential: Credential) -> dict[str, str]:
        if not credential.token.isprintable():
            raise InputError(
                f'the token of user "{self._user.name}" has a line break or control character in it'
            )
        if credential.token:
            return {"Authorization": f"Bearer {credential.token}"}
        if credential.login:
            encoded = base64.b64encode(credential.login.encode()).decode()
            return {"Authorization": f"Basic {encoded}"}
        return {}


def _token(user: User) -> str:
    """The file's, where it can be read; else the one beside it in the kubeconfig."""
    if not user.token_file:
        return user.token
    try:
        token = read_value(user.token_file, "tokenFile")
    except InputError:
        if not user.token:
            raise
        return user.token
    if not (token or user.token):
        raise InputError(f"tokenFile {user.token_file} is empty")
    return token or user.token


def _content(source: bytes | Path, what: str) -> bytes:
    if isinstance(source, bytes):
        return source
    if content := read_file(source, what):
        return content
    raise InputError(f"{what} {source} is empty")
