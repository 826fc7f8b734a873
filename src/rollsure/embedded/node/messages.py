"""The error messages of the kubelet and containerd, in their own words."""

import re
from collections.abc import Callable
from functools import lru_cache

from rollsure.core import references, workloads
from rollsure.core.objects import Object
from rollsure.core.references import Reference

Lookup = Callable[[Reference], Object | None]

_HOST = r"[A-Za-z0-9.-]+(:[0-9]+)?/|\[[0-9A-Fa-f:]+\](:[0-9]+)?/"
_PART = r"[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*"
_IMAGE = re.compile(
    rf"({_HOST})?{_PART}(/{_PART})*(:\w[\w.-]{{0,127}})?(@[A-Za-z][\w+.-]*:[0-9A-Fa-f]{{32,}})?",
    re.ASCII,
)


@lru_cache(maxsize=1024)
def invalid_image(image: str) -> str:
    if _IMAGE.fullmatch(image):
        return ""
    why = "invalid reference format"
    if _IMAGE.fullmatch(image.lower()):
        repository = _in_full(image).partition("/")[2].partition("@")[0].partition(":")[0]
        why += f": repository name ({repository}) must be lowercase"
    return (
        f'Failed to apply default image tag "{image}": couldn\'t parse image name "{image}": {why}'
    )


def missing_image(image: str) -> str:
    full = _in_full(image)
    return (
        f'rpc error: code = NotFound desc = failed to pull and unpack image "{full}":'
        f' failed to resolve reference "{full}": {full}: not found'
    )


def _in_full(image: str) -> str:
    host, slash, _ = image.partition("/")
    if not slash:
        image = f"docker.io/library/{image}"
    elif "." not in host and ":" not in host and host != "localhost":
        image = f"docker.io/{image}"
    return image if ":" in image.rpartition("/")[2] else f"{image}:latest"


def missing_environment(container: Object, namespace: str, lookup: Lookup) -> str:
    if "env" not in container and "envFrom" not in container:
        return ""
    for one, found in _unmet({"containers": [container]}, lookup):
        if found:
            return f"couldn't find key {one.key} in {one.kind} {namespace}/{one.name}"
        return f'{one.kind.lower()} "{one.name}" not found'
    return ""


def missing_mount(spec: Object, lookup: Lookup) -> str:
    for volume in spec.get("volumes", ()):
        for one, found in _unmet({"volumes": [volume]}, lookup):
            if not _is_mounted(volume["name"], spec):
                break
            noun, kind = ("secret" if one.kind == "Secret" else "config"), one.kind.lower()
            prefix = "configmap " if one.kind == "ConfigMap" else ""
            absent_key = f"{prefix}references non-existent {noun} key: {one.key}"
            why = absent_key if found else f'{kind} "{one.name}" not found'
            return f'MountVolume.SetUp failed for volume "{volume["name"]}" : {why}'
    return ""


def _is_mounted(volume: str, spec: Object) -> bool:
    mounts = (mount for one in workloads.containers(spec) for mount in one.get("volumeMounts", ()))
    return any(mount["name"] == volume for mount in mounts)


def _unmet(spec: Object, lookup: Lookup) -> list[tuple[Reference, Object | None]]:
    needed = (one for one in references.of(spec) if one.kind in ("ConfigMap", "Secret"))
    found = ((one, lookup(one)) for one in needed if not one.optional)
    return [(one, obj) for one, obj in found if not one.is_met_by(obj)]


def failed_probe(name: str, container: Object, address: str) -> str:
    probe = container[f"{name}Probe"]
    handler = probe.get("httpGet") or probe.get("tcpSocket") or probe.get("grpc") or {}
    named = {port.get("name"): port["containerPort"] for port in container.get("ports", ())}
    port = handler.get("port", 0)
    target = f"{address}:{named.get(port, port)}"
    why = f"dial tcp {target}: connect: connection refused"
    if "httpGet" in probe:
        path = handler["path"].removeprefix("/")
        why = f'Get "{handler["scheme"].lower()}://{target}/{path}": {why}'
    elif "grpc" in probe:
        why = f'timeout: failed to connect service "{target}" within 1s: context deadline exceeded'
    return f"{name.capitalize()} probe failed: {why if handler else ''}"
