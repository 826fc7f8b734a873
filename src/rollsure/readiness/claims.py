"""A claim that is Pending by design: its class binds it only when a pod uses it."""

from rollsure.cluster.snapshot import Snapshot
from rollsure.core.objects import Object, Ref, annotations, dig


def storage_class(claim: Object) -> Ref | None:
    name = dig(claim, "spec", "storageClassName")
    return Ref("storage.k8s.io", "StorageClass", "", name) if name else None


def awaits_first_consumer(claim: Object, snapshot: Snapshot) -> bool:
    is_pending = dig(claim, "status", "phase", default="Pending") == "Pending"
    is_placed = "volume.kubernetes.io/selected-node" in annotations(claim)
    if not is_pending or is_placed or dig(claim, "spec", "volumeName"):
        return False
    ref = storage_class(claim)
    mode = dig(snapshot.get(ref) if ref else None, "volumeBindingMode")
    # An account in one namespace cannot read classes, but the claim's event says the same.
    return mode == "WaitForFirstConsumer" or bool(snapshot.events(claim, "WaitForFirstConsumer"))
