"""What a workload's pods cannot start without, and where the manifest says so."""

from collections.abc import Iterator
from typing import NamedTuple

from rollsure.checks.subjects import Workload, entries
from rollsure.core import references
from rollsure.core.manifest import FieldPath
from rollsure.core.objects import Object, Ref, dig
from rollsure.core.references import Reference


class Need(NamedTuple):
    ref: Ref
    reference: Reference
    path: FieldPath


def needs_of(workload: Workload) -> list[Need]:
    found: dict[tuple[Ref, str], Need] = {}
    for path, part in _parts(workload):
        for reference in references.of(part):
            ref = reference.ref(workload.ref.namespace)
            if not reference.optional:
                need = Need(ref, reference, path)
                found.setdefault((ref, reference.key), need)
    return list(found.values())


def _parts(workload: Workload) -> Iterator[tuple[FieldPath, Object]]:
    """The pod spec cut into specs of one entry each, so that a reference keeps its place."""
    for field in ("serviceAccountName", "serviceAccount"):
        if account := workload.pod.get(field):
            yield (*workload.pod_path, field), {field: account}
            break
    mounted = set()
    for container in workload.all_containers:
        for field in ("env", "envFrom"):
            for at, entry in entries(container.spec, field):
                if "value" not in entry:
                    yield (*container.path, field, at), {"containers": [{field: [entry]}]}
        mounted |= {mount.get("name") for _, mount in entries(container.spec, "volumeMounts")}
    templates = entries(workload.spec, "volumeClaimTemplates")
    replaced = {dig(template, "metadata", "name") for _, template in templates}
    for at, volume in entries(workload.pod, "volumes"):
        # The kubelet skips a volume that nothing mounts; the scheduler still wants its claim.
        is_used = volume.get("name") in mounted or "persistentVolumeClaim" in volume
        if is_used and volume.get("name") not in replaced:
            yield (*workload.pod_path, "volumes", at), {"volumes": [volume]}
