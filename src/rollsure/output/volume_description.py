"""A pod's volume as kubectl describes it."""

from collections.abc import Iterator, Mapping
from typing import Any

from rollsure.core import objects
from rollsure.core.objects import Object, dig

_Row = tuple[str, str, Any]
"""A title, the field that it shows, and what stands for an absent one."""

_OPTIONAL: _Row = ("Optional", "optional", False)
_READ_ONLY: _Row = ("ReadOnly", "readOnly", False)
_KINDS: dict[str, tuple[str, tuple[_Row, ...]]] = {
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


def value(item: Any) -> str:
    """As Go prints it."""
    if isinstance(item, list):
        return f"[{' '.join(map(value, item))}]"
    return str(item).lower() if isinstance(item, bool) else str(item)


def lines(volume: Object) -> Iterator[str]:
    """A driver that is not in the table, such as a retired in-tree one, has its fields listed."""
    kind = next((key for key in volume if key != "name"), "emptyDir")
    source = volume.get(kind) or {}
    title, rows = _KINDS.get(kind) or (kind, tuple((key, key, "") for key in source))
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
    return (f"    {title}:\t{value(source.get(field, absent))}" for title, field, absent in rows)


def _mapping(title: str, mapping: Mapping[str, str], between: str = "=") -> str:
    pairs = [f"{key}{between}{text}" for key, text in sorted(mapping.items())]
    return f"    {title}:\t    " + ("\n        \t    ".join(pairs) or "<none>")


def _claim(claim: Object) -> Iterator[str]:
    spec = claim.get("spec") or {}
    yield from _rows(spec, (("StorageClass", "storageClassName", ""), ("Volume", "volumeName", "")))
    yield _mapping("Labels", objects.labels(claim))
    yield _mapping("Annotations", objects.annotations(claim), ": ")
    yield from ("    Capacity:\t", "    Access Modes:\t")
    yield from _rows(spec, (("VolumeMode", "volumeMode", "Filesystem"),))
