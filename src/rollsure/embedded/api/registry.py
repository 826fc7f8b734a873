"""The fields that belong to the API server: identity, generation, status and allocations."""

import hashlib
import json

from rollsure.core import kinds, workloads
from rollsure.core.objects import GroupKind, Object, annotations, dig, group_kind, labels
from rollsure.embedded.api.store import Store, with_metadata

TEMPLATE_GENERATION = "deprecated.daemonset.template.generation"
DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
CLAIM_PROTECTION = "kubernetes.io/pvc-protection"
SYSTEM_FIELDS = (
    *("uid", "resourceVersion", "generation", "creationTimestamp", "selfLink"),
    *("deletionTimestamp", "deletionGracePeriodSeconds"),
)

_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"
_FIRST_STATUS: dict[GroupKind, Object] = {
    **{kind: {"phase": "Pending"} for kind in (kinds.CLAIM, kinds.VOLUME)},
    **{kind: {"loadBalancer": {}} for kind in (kinds.SERVICE, kinds.INGRESS)},
    **{kind: {"replicas": 0} for kind in kinds.SERVING - {kinds.DEPLOYMENT, kinds.DAEMON_SET}},
    **{kind: {} for kind in (kinds.DEPLOYMENT, kinds.DAEMON_SET, kinds.JOB, kinds.CRON_JOB)},
    kinds.NAMESPACE: {"phase": "Active"},
}
_GROUPS_WITHOUT_GENERATION = frozenset(
    {"", "autoscaling", "coordination.k8s.io", "rbac.authorization.k8s.io", "storage.k8s.io"}
)


def name_suffix(number: int, length: int = 5) -> str:
    """Looks random, and differs for each number."""
    number = number * 8_868_107 + 5_555_555
    letters = []
    for _ in range(length):
        number, digit = divmod(number, len(_ALPHABET))
        letters.append(_ALPHABET[digit])
    return "".join(letters)


def template_hash(template: Object, collisions: int = 0) -> str:
    """Stable, but not Go's: a name made from it differs from the one a real cluster would make."""
    digest = hashlib.sha256(json.dumps([template, collisions], sort_keys=True).encode())
    return name_suffix(int.from_bytes(digest.digest()[:8]), 10)


def for_create(obj: Object, store: Store, *, has_status: bool) -> Object:
    kind = group_kind(obj)
    obj = store.with_uid(with_metadata(obj, **dict.fromkeys(SYSTEM_FIELDS)))
    if kind[0] not in _GROUPS_WITHOUT_GENERATION or workloads.template_path(obj) is not None:
        obj["metadata"]["generation"] = 1
    if has_status and kind != kinds.NODE:
        obj.pop("status", None)
    if kind in _FIRST_STATUS:
        obj["status"] = _FIRST_STATUS[kind]
    if kind == kinds.JOB:
        return _with_job_labels(obj)
    if kind == kinds.CLAIM:
        return _with_class(obj, store)
    return _allocated(obj, None, store)


def for_update(obj: Object, old: Object, store: Store, *, has_status: bool) -> Object:
    obj = with_metadata(obj, **{field: old["metadata"].get(field) for field in SYSTEM_FIELDS})
    if has_status:
        obj.pop("status", None)
        obj.update({"status": old["status"]} if "status" in old else {})
    obj = _allocated(obj, old, store)
    fields = {*obj, *old} - {"apiVersion", "metadata"}
    is_changed = any(obj.get(field) != old.get(field) for field in fields) or (
        group_kind(obj) == kinds.DEPLOYMENT and annotations(obj) != annotations(old)
    )
    if is_changed and "generation" in obj["metadata"]:
        obj["metadata"]["generation"] += 1
    return obj


def _allocated(obj: Object, old: Object | None, store: Store) -> Object:
    if group_kind(obj) == kinds.DAEMON_SET:
        number = int(annotations(old).get(TEMPLATE_GENERATION, 0))
        number += workloads.template(obj) != workloads.template(old)
        return with_metadata(
            obj, annotations={**annotations(obj), TEMPLATE_GENERATION: f"{number}"}
        )
    if group_kind(obj) == kinds.SERVICE:
        return {**obj, "spec": _with_addresses(obj["spec"], dig(old, "spec") or {}, store.version)}
    return obj


def _with_addresses(spec: Object, old: Object, serial: int) -> Object:
    dropped = []
    if spec["type"] == "ExternalName":
        dropped += ["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"]
    else:
        fresh = f"10.96.{serial // 250 % 250}.{serial % 250 + 2}"
        address = spec.get("clusterIP") or old.get("clusterIP") or fresh
        spec = {"clusterIPs": [address], **spec, "clusterIP": address}
    is_exposed = spec["type"] in ("NodePort", "LoadBalancer")
    dropped += [] if is_exposed else ["externalTrafficPolicy"]
    dropped += [] if spec["type"] == "LoadBalancer" else ["allocateLoadBalancerNodePorts"]
    spec = {key: value for key, value in spec.items() if key not in dropped}
    held = {port.get("name"): port.get("nodePort") for port in old.get("ports", ())}
    ports = []
    for at, port in enumerate(spec.get("ports", ())):
        number = port.get("nodePort") or held.get(port.get("name")) or 30000 + (serial + at) % 2768
        bare = {key: value for key, value in port.items() if key != "nodePort"}
        ports.append({**bare, "nodePort": number} if is_exposed else bare)
    return {**spec, "ports": ports} if ports else spec


def _with_job_labels(job: Object) -> Object:
    spec, metadata = job["spec"], job["metadata"]
    if not spec["manualSelector"]:
        own = {"controller-uid": metadata["uid"], "job-name": metadata["name"]}
        own |= {f"batch.kubernetes.io/{key}": value for key, value in own.items()}
        template = with_metadata(spec["template"], labels={**labels(spec["template"]), **own})
        selector = {"matchLabels": {"batch.kubernetes.io/controller-uid": metadata["uid"]}}
        spec = {"selector": selector, **spec, "template": template}
    return with_metadata({**job, "spec": spec}, labels=labels(job) or labels(spec["template"]))


def _with_class(claim: Object, store: Store) -> Object:
    spec = claim["spec"]
    if legacy := annotations(claim).get("volume.beta.kubernetes.io/storage-class"):
        spec = {"storageClassName": legacy, **spec}
    for one in reversed(store.all(kinds.STORAGE_CLASS)):
        if annotations(one).get(DEFAULT_CLASS) == "true":
            spec = {"storageClassName": one["metadata"]["name"], **spec}
    finalizers = dict.fromkeys([*claim["metadata"].get("finalizers", ()), CLAIM_PROTECTION])
    return with_metadata({**claim, "spec": spec}, finalizers=list(finalizers))
