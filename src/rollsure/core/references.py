"""The other objects that a pod spec names."""

from collections.abc import Iterator
from typing import NamedTuple

from rollsure.core import workloads
from rollsure.core.objects import Object, Ref, dig


class Reference(NamedTuple):
    kind: str  # ConfigMap, Secret, PersistentVolumeClaim or ServiceAccount
    name: str
    via: str  # env, envFrom, volume, subPath, imagePullSecrets or serviceAccountName
    key: str = ""
    optional: bool = False

    @property
    def is_read_once(self) -> bool:
        """A running container never sees a change to it."""
        return self.via in ("env", "envFrom", "subPath")

    def ref(self, namespace: str) -> Ref:
        return Ref("", self.kind, namespace, self.name)

    def is_met_by(self, obj: Object | None) -> bool:
        if obj is None or not self.key:
            return obj is not None
        return any(
            self.key in (obj.get(part) or ()) for part in ("data", "binaryData", "stringData")
        )


def of(spec: Object) -> list[Reference]:
    found = [*_from_environment(spec), *_from_volumes(spec)]
    for secret in spec.get("imagePullSecrets") or ():
        # The kubelet goes on without a pull secret that it cannot find.
        found.append(Reference("Secret", secret.get("name"), "imagePullSecrets", optional=True))
    if account := spec.get("serviceAccountName") or spec.get("serviceAccount"):
        found.append(Reference("ServiceAccount", account, "serviceAccountName"))
    return [reference for reference in dict.fromkeys(found) if reference.name]


def _from_environment(spec: Object) -> Iterator[Reference]:
    for container in workloads.containers(spec):
        for kind, prefix in (("ConfigMap", "configMap"), ("Secret", "secret")):
            for variable in container.get("env") or ():
                if source := dig(variable, "valueFrom", f"{prefix}KeyRef"):
                    yield _to(kind, source, "env", source.get("key") or "")
            for item in container.get("envFrom") or ():
                if source := item.get(f"{prefix}Ref"):
                    yield _to(kind, source, "envFrom")


def _from_volumes(spec: Object) -> Iterator[Reference]:
    copied = {
        mount.get("name")
        for container in workloads.containers(spec)
        for mount in container.get("volumeMounts") or ()
        if mount.get("subPath") or mount.get("subPathExpr")
    }
    for volume in spec.get("volumes") or ():
        via = "subPath" if volume.get("name") in copied else "volume"
        if claim := dig(volume, "persistentVolumeClaim", "claimName"):
            yield Reference("PersistentVolumeClaim", claim, "volume")
        for part in (volume, *dig(volume, "projected", "sources", default=())):
            for kind, field in (("ConfigMap", "configMap"), ("Secret", "secret")):
                if source := part.get(field):
                    keys = [item.get("key") or "" for item in source.get("items") or ()]
                    yield from (_to(kind, source, via, key) for key in keys or [""])


def _to(kind: str, source: Object, via: str, key: str = "") -> Reference:
    name = source.get("secretName") or source.get("name") or ""
    return Reference(kind, name, via, key, bool(source.get("optional")))
