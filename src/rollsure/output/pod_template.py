"""A pod template and its volumes, as `kubectl rollout history --revision` prints them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rollsure.core import objects, quantities, selectors
from rollsure.core.objects import Object, dig
from rollsure.core.redaction import LAST_APPLIED
from rollsure.output.text import plain

_WIDTH = 140
_Row = tuple[str, str, Any]
"""A title, the field that it shows, and what stands for an absent one."""
_OPTIONAL: _Row = ("Optional", "optional", False)
_READ_ONLY: _Row = ("ReadOnly", "readOnly", False)
_VOLUME_KINDS: dict[str, tuple[str, tuple[_Row, ...]]] = {
    "emptyDir": (
        "EmptyDir (a temporary directory that shares a pod's lifetime)",
        (("Medium", "medium", ""), ("SizeLimit", "sizeLimit", "<unset>")),
    ),
    "configMap": (
        "ConfigMap (a volume populated by a ConfigMap)",
        (("Name", "name", ""), _OPTIONAL),
    ),
    "secret": (
        "Secret (a volume populated by a Secret)",
        (("SecretName", "secretName", ""), _OPTIONAL),
    ),
    "persistentVolumeClaim": (
        "PersistentVolumeClaim (a reference to a PersistentVolumeClaim in the same namespace)",
        (("ClaimName", "claimName", ""), _READ_ONLY),
    ),
    "hostPath": (
        "HostPath (bare host directory volume)",
        (("Path", "path", ""), ("HostPathType", "type", "<none>")),
    ),
    "nfs": (
        "NFS (an NFS mount that lasts the lifetime of a pod)",
        (("Server", "server", ""), ("Path", "path", ""), _READ_ONLY),
    ),
    "csi": (
        "CSI (a Container Storage Interface (CSI) volume source)",
        (("Driver", "driver", ""), ("FSType", "fsType", ""), _READ_ONLY),
    ),
    "image": (
        "Image (a container image or OCI artifact)",
        (("Reference", "reference", ""), ("PullPolicy", "pullPolicy", "")),
    ),
    "downwardAPI": ("DownwardAPI (a volume populated by information about the pod)", ()),
    "projected": ("Projected (a volume that contains injected data from multiple sources)", ()),
    "ephemeral": (
        "EphemeralVolume (an inline specification for a volume that gets created and deleted "
        "with the pod)",
        (),
    ),
}
_PROJECTED: dict[str, tuple[_Row, ...]] = {
    "secret": (("SecretName", "name", ""), _OPTIONAL),
    "configMap": (("ConfigMapName", "name", ""), _OPTIONAL),
    "downwardAPI": (("DownwardAPI", "", True),),
    "serviceAccountToken": (("TokenExpirationSeconds", "expirationSeconds", 3600),),
}


def describe(template: Object) -> list[str]:
    lines = "\n".join(_template(template)).split("\n")
    return ["\t".join(map(plain, line.split("\t"))) for line in lines]


def _template(template: Object) -> Iterator[str]:
    spec = template.get("spec") or {}
    yield "Pod Template:"
    yield _list("Labels", _pairs(objects.labels(template)))
    if annotations := objects.annotations(template):
        yield _list("Annotations", list(_annotations(annotations)))
    if account := spec.get("serviceAccountName"):
        yield f"  Service Account:\t{account}"
    for title, field in (("Init Containers", "initContainers"), ("Containers", "containers")):
        if spec.get(field):
            yield f"  {title}:"
            yield from (line for container in spec[field] for line in _container(container))
    yield "  Volumes:" if spec.get("volumes") else "  Volumes:\t<none>"
    for volume in spec.get("volumes") or ():
        yield f"   {volume['name']}:"
        yield from _volume(volume)
    if spread := spec.get("topologySpreadConstraints"):
        found = map(_spread, sorted(spread, key=lambda item: item["topologyKey"]))
        yield "  Topology Spread Constraints:\t" + "\n  \t".join(found)
    if priority := spec.get("priorityClassName"):
        yield f"  Priority Class Name:\t{priority}"
    yield _list("Node-Selectors", _pairs(spec.get("nodeSelector") or {}))
    tolerations = sorted(spec.get("tolerations") or (), key=lambda item: item.get("key", ""))
    yield _list("Tolerations", list(map(_toleration, tolerations)))


def _list(title: str, items: Sequence[str]) -> str:
    return f"  {title}:\t" + ("\n\t".join(items) or "<none>")


def _pairs(mapping: Mapping[str, str], between: str = "=") -> list[str]:
    return [f"{key}{between}{text}" for key, text in sorted(mapping.items())]


def _annotations(annotations: Mapping[str, str]) -> Iterator[str]:
    for key in sorted(annotations.keys() - {LAST_APPLIED}):
        text = annotations[key].removesuffix("\n")
        if len(text) + len(key) + 2 <= _WIDTH and "\n" not in text:
            yield f"{key}: {text}"
            continue
        yield f"{key}:"
        for line in text.split("\n"):
            ellipsis = "..." if len(line) > _WIDTH - 2 else ""
            yield f"  {line[: _WIDTH - 2]}{ellipsis}"


def _spread(constraint: Object) -> str:
    text = (
        f"{constraint['topologyKey']}:{constraint['whenUnsatisfiable']} "
        f"when max skew {constraint['maxSkew']} is exceeded"
    )
    if (selector := constraint.get("labelSelector")) is None:
        return text
    return f"{text} for selector {selectors.to_text(selectors.from_object(selector)) or '<none>'}"


def _toleration(item: Object) -> str:
    text: str = item.get("key", "")
    text += f"={item['value']}" if item.get("value") else ""
    text += f":{item['effect']}" if item.get("effect") else ""
    if item.get("operator") == "Exists" and not item.get("value"):
        text = f"{text} op=Exists".lstrip()
    return text + (f" for {item['tolerationSeconds']}s" if "tolerationSeconds" in item else "")


def _container(container: Object) -> Iterator[str]:
    yield f"   {container['name']}:"
    yield f"    Image:\t{container.get('image', '')}"
    ports = container.get("ports") or ()
    for title, field in (("Port", "containerPort"), ("Host Port", "hostPort")):
        listed = ", ".join(
            f"{port.get(field, 0)}/{port.get('protocol', '')}"
            + (f" ({port['name']})" if port.get("name") else "")
            for port in ports
        )
        heading = f"{title}s" if len(ports) > 1 else title
        yield f"    {heading}:\t{listed or '<none>'}"
    if profile := dig(container, "securityContext", "seccompProfile"):
        yield f"    SeccompProfile:\t{profile['type']}"
        if profile["type"] == "Localhost":
            yield f"      LocalhostProfile:\t{profile.get('localhostProfile', '')}"
    for field in ("command", "args"):
        if container.get(field):
            yield f"    {field.title()}:"
            yield from (f"      {line}" for word in container[field] for line in word.split("\n"))
    for field in ("limits", "requests"):
        if amounts := dig(container, "resources", field):
            yield f"    {field.title()}:"
            yield from (f"      {name}:\t{amount}" for name, amount in sorted(amounts.items()))
    for kind in ("liveness", "readiness", "startup"):
        if probe := container.get(f"{kind}Probe"):
            yield f"    {kind.title()}:\t{_probe(probe)}"
    yield from _environment(container)
    yield from _mounts(container)


def _probe(probe: Object) -> str:
    timing = (
        f"delay={probe.get('initialDelaySeconds', 0)}s timeout={probe.get('timeoutSeconds', 0)}s "
        f"period={probe.get('periodSeconds', 0)}s #success={probe.get('successThreshold', 0)} "
        f"#failure={probe.get('failureThreshold', 0)}"
    )
    if (run := probe.get("exec")) is not None:
        return f"exec {_go_text(run.get('command', []))} {timing}"
    if get := probe.get("httpGet"):
        from urllib.parse import quote

        path = quote(get.get("path", ""), safe="/$&+,:;=@")
        path = f"/{path}" if path and not path.startswith("/") else path
        address = f"{get.get('host', '')}:{get['port']}"
        return f"http-get {get.get('scheme', '').lower()}://{address}{path} {timing}"
    if socket := probe.get("tcpSocket"):
        return f"tcp-socket {socket.get('host', '')}:{socket['port']} {timing}"
    if grpc := probe.get("grpc"):
        return f"grpc <pod>:{grpc['port']} {grpc.get('service') or ''} {timing}"
    return f"unknown {timing}"


def _environment(container: Object) -> Iterator[str]:
    if container.get("envFrom"):
        yield "    Environment Variables from:"
    for item in container.get("envFrom") or ():
        kind = "ConfigMap" if "configMapRef" in item else "Secret"
        source = item.get("configMapRef") or item.get("secretRef") or {}
        prefix = f" with prefix '{item['prefix']}'" if item.get("prefix") else ""
        yield f"      {source.get('name', '')}\t{kind}{prefix}\t{_optional(source)}"
    yield "    Environment:" if container.get("env") else "    Environment:\t<none>"
    for variable in container.get("env") or ():
        if (text := _variable(variable, container)) is not None:
            yield f"      {variable['name']}:\t{text}"


def _optional(source: Object) -> str:
    return f"Optional: {_go_text(bool(source.get('optional')))}"


def _variable(variable: Object, container: Object) -> str | None:
    if not (origin := variable.get("valueFrom")):
        return str(variable.get("value", "")).replace("\n", "\n      \t")
    if field := origin.get("fieldRef"):
        return f" ({field.get('apiVersion', '')}:{field['fieldPath']})"
    if field := origin.get("resourceFieldRef"):
        amount = dig(container, "resources", *field["resource"].split(".", 1), default=0)
        divisor = quantities.parse(field.get("divisor", 0)) or 1
        count = math.ceil(quantities.parse(amount) / divisor)
        is_open = not count and field["resource"] in ("limits.cpu", "limits.memory")
        return f"{'node allocatable' if is_open else count} ({field['resource']})"
    for name, place in (("secretKeyRef", "in secret"), ("configMapKeyRef", "of config map")):
        if key := origin.get(name):
            return f"<set to the key '{key['key']}' {place} '{key.get('name')}'>\t{_optional(key)}"
    return None


def _mounts(container: Object) -> Iterator[str]:
    mounts = sorted(container.get("volumeMounts") or (), key=lambda item: item["mountPath"])
    yield "    Mounts:" if mounts else "    Mounts:\t<none>"
    for mount in mounts:
        flags = "ro" if mount.get("readOnly") else "rw"
        flags += f',path="{mount["subPath"]}"' if mount.get("subPath") else ""
        yield f"      {mount['mountPath']} from {mount['name']} ({flags})"
    if devices := container.get("volumeDevices"):
        yield "    Devices:"
        for device in sorted(devices, key=lambda item: item["devicePath"]):
            yield f"      {device['devicePath']} from {device['name']}"


def _volume(volume: Object) -> Iterator[str]:
    """A volume's lines. For a kind that is not in the table, they list all of its fields."""
    kind = next((key for key in volume if key != "name"), "emptyDir")
    source = volume.get(kind) or {}
    title, rows = _VOLUME_KINDS.get(kind) or (kind, tuple((key, key, "") for key in source))
    yield f"    Type:\t{title}"
    yield from _rows(source, rows)
    if kind == "csi":
        found = source.get("volumeAttributes")
        yield _mapping("VolumeAttributes", found) if found else "    VolumeAttributes:\t<none>"
    elif kind == "downwardAPI":
        yield "    Items:"
        for item in source.get("items") or ():
            field = dig(item, "fieldRef", "fieldPath") or dig(item, "resourceFieldRef", "resource")
            yield f"      {field} -> {item['path']}"
    elif kind == "projected":
        for part in source.get("sources") or ():
            for name in _PROJECTED.keys() & part.keys():
                yield from _rows(part[name], _PROJECTED[name])
    elif kind == "ephemeral":
        yield from _claim(source.get("volumeClaimTemplate") or {})


def _rows(source: Object, rows: tuple[_Row, ...]) -> Iterator[str]:
    return (f"    {title}:\t{_go_text(source.get(field, absent))}" for title, field, absent in rows)


def _mapping(title: str, mapping: Mapping[str, str], between: str = "=") -> str:
    return f"    {title}:\t    " + ("\n        \t    ".join(_pairs(mapping, between)) or "<none>")


def _claim(claim: Object) -> Iterator[str]:
    spec = claim.get("spec") or {}
    yield from _rows(spec, (("StorageClass", "storageClassName", ""), ("Volume", "volumeName", "")))
    yield _mapping("Labels", objects.labels(claim))
    yield _mapping("Annotations", objects.annotations(claim), ": ")
    yield from ("    Capacity:\t", "    Access Modes:\t")
    yield from _rows(spec, (("VolumeMode", "volumeMode", "Filesystem"),))


def _go_text(item: Any) -> str:
    """A value as Go prints it."""
    if isinstance(item, list):
        return f"[{' '.join(map(_go_text, item))}]"
    return str(item).lower() if isinstance(item, bool) else str(item)
