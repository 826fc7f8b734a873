"""Says in plain words why a request got no reply."""

import os
import socket
import ssl

import aiohttp

from rollsure.core.errors import UnauthorizedError

NO_REPLY = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)

_CERTIFICATE_ALERTS = ("CERTIFICATE", "UNKNOWN_CA")


def describe(error: BaseException) -> str:
    """Never aiohttp's own text, which can quote headers and a proxy's password."""
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered HTTP {error.status}"
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        return f"cannot connect to the proxy: {describe(error.os_error)}"
    if isinstance(error, aiohttp.ClientConnectorError):
        return describe(error.os_error)
    if isinstance(error, TimeoutError):
        return "no answer"
    if isinstance(error, socket.gaierror):
        return "the host name is not known"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed ({_tls_reason(error)})"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    if isinstance(error, aiohttp.ClientResponseError):
        return "the reply was not HTTP"
    return "the connection was cut"


def is_down(error: BaseException) -> bool:
    """Nothing listens, as while a server restarts. A cut connection shows no such thing."""
    cause = error.os_error if isinstance(error, aiohttp.ClientConnectorError) else error
    return isinstance(cause, ConnectionRefusedError | aiohttp.ClientHttpProxyError)


def permanent_error(error: BaseException, url: str) -> UnauthorizedError | None:
    """The error to raise, where no retry can help."""
    if isinstance(error, aiohttp.ClientHttpProxyError) and error.status == 407:
        return proxy_login(url)
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, ssl.SSLCertVerificationError) and hasattr(cause, "verify_message"):
            return _untrusted(cause.verify_message, url)
        reason = getattr(cause, "reason", None) if isinstance(cause, ssl.SSLError) else None
        if reason and "ALERT" in reason and any(word in reason for word in _CERTIFICATE_ALERTS):
            return UnauthorizedError(
                f"{url} wants a valid client certificate ({_tls_reason(cause)})",
                fix="Get a new kubeconfig for this cluster.",
            )
        cause = cause.__cause__
    return None


def proxy_login(url: str) -> UnauthorizedError:
    return UnauthorizedError(
        f"the proxy on the way to {url} refused the login",
        fix="Give it in the proxy's URL: http://USER:PASSWORD@HOST:PORT.",
    )


def _untrusted(reason: str, url: str) -> UnauthorizedError:
    fix = "Check the kubeconfig's certificate-authority: the cluster may have been rebuilt."
    if "mismatch" in reason:
        fix = "Use a name that the certificate lists, as the server or as tls-server-name."
    elif "expired" in reason or "not yet valid" in reason:
        fix = "Check this machine's clock, and the dates of the server's certificate."
    return UnauthorizedError(f"the certificate of {url} is not trusted: {reason}", fix=fix)


def _tls_reason(error: BaseException) -> str:
    return str(getattr(error, "reason", None) or "no reason given").lower().replace("_", " ")
