"""Runs an exec credential plugin. What it prints on standard output reaches no message."""

import asyncio
import base64
import contextlib
import json
import math
import os
import time
from typing import Any

import yaml

from rollsure.core.errors import UnauthorizedError
from rollsure.core.objects import dig, parse_time
from rollsure.kubernetes.settings import Credential, Plugin, ServerSettings


async def _run_plugin(plugin: Plugin, server: ServerSettings, timeout: float) -> Credential:
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not interactive:
        raise _plugin_error(plugin, "needs a terminal (interactiveMode: Always), and there is none")
    info = json.dumps(_exec_info(plugin, server, interactive), default=str)
    try:
        # Standard error is the user's, as with kubectl: plugins prompt there.
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args,
            env={**os.environ, **plugin.env, "KUBERNETES_EXEC_INFO": info},
            stdin=None if interactive else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
        )
    except FileNotFoundError:
        hint = plugin.install_hint.strip() or "Install it, or put it on PATH."
        raise _plugin_error(plugin, "was not found", hint) from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", "") or "its args or env are not valid"
        raise _plugin_error(plugin, f"could not be started: {reason}") from None
    try:
        async with asyncio.timeout(timeout):
            output, _ = await process.communicate()
    except TimeoutError:
        raise _plugin_error(plugin, f"gave no answer in {timeout:g} s") from None
    finally:
        await _stop_process(process)
    if process.returncode:
        fix = "Its own message is on standard error. You may need to log in again."
        raise _plugin_error(plugin, f"failed with exit code {process.returncode}", fix)
    return _plugin_credential(plugin, output)


async def _stop_process(process: asyncio.subprocess.Process) -> None:
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        with contextlib.suppress(TimeoutError):  # a child of its own may hold the pipe open
            await asyncio.wait_for(process.wait(), 0.5)
        process._transport.close()  # type: ignore[attr-defined]


def _exec_info(plugin: Plugin, server: ServerSettings, interactive: bool) -> dict[str, Any]:
    spec: dict[str, Any] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        cluster = {
            "server": server.url,
            "tls-server-name": server.tls_name,
            "insecure-skip-tls-verify": server.insecure,
            "certificate-authority-data": base64.b64encode(server.authority).decode(),
            "proxy-url": server.proxy_url,
            "disable-compression": server.disable_compression,
        }
        spec["cluster"] = {key: value for key, value in cluster.items() if value}
        spec["cluster"]["config"] = server.plugin_config
    return {"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec}


def _plugin_credential(plugin: Plugin, output: bytes) -> Credential:
    try:
        reply = json.loads(output)
    except ValueError:
        reply = _as_yaml(output)
    if not isinstance(dig(reply, "status"), dict):
        raise _plugin_error(plugin, "did not print an ExecCredential with a status")
    if reply.get("apiVersion") != plugin.api_version:
        fix = "Make the kubeconfig's exec.apiVersion the one that the plugin prints."
        raise _plugin_error(plugin, f"did not answer in {plugin.api_version}", fix)
    token, certificate, key, expiry = (
        str(reply["status"].get(name) or "")
        for name in ("token", "clientCertificateData", "clientKeyData", "expirationTimestamp")
    )
    if bool(certificate) != bool(key) or not (token or certificate):
        raise _plugin_error(plugin, "gave neither a token nor a certificate with its key")
    # One that is expired on arrival (a clock is wrong) serves until it is refused. Otherwise the
    # plugin would run for every request.
    left = parse_time(expiry) - time.time()
    return Credential(
        token.strip(), "", certificate.encode(), key.encode(), left if left > 0 else math.inf
    )


def _as_yaml(output: bytes) -> Any:
    try:
        return yaml.safe_load(output)
    except (yaml.YAMLError, ValueError, LookupError, RecursionError):
        return None


def _plugin_error(plugin: Plugin, problem: str, fix: str = "") -> UnauthorizedError:
    return UnauthorizedError(f"the credential plugin {plugin.command} {problem}", fix=fix)
