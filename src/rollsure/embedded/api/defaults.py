"""The fields that the API server fills in.

The first part sets default values, by editing a freshly decoded object. The second part sets what
belongs to the server: the UID, the generation, the first status and addresses.
"""

import hashlib
import json
from collections.abc import Callable
from typing import Any

from rollsure.core import kinds, workloads
from rollsure.core.objects import GroupKind, Object, annotations, dig, group_kind, labels
from rollsure.embedded.api.store import Store, with_metadata

_POD_SPEC = {
    "dnsPolicy": "ClusterFirst",
    "restartPolicy": "Always",
    "schedulerName": "default-scheduler",
    "securityContext": {},
    "terminationGracePeriodSeconds": 30,
}
_CONTAINER = {
    "resources": {},
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
}
_PROBE = {"failureThreshold": 3, "periodSeconds": 10, "successThreshold": 1, "timeoutSeconds": 1}
_RETAIN = {"whenDeleted": "Retain", "whenScaled": "Retain"}
_TOLERATIONS = [
    {"effect": "NoExecute", "key": key, "operator": "Exists", "tolerationSeconds": 300}
    for key in ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
]

_TOP_LEVEL: dict[GroupKind, Object] = {
    kinds.CRD: {"spec": {}},
    kinds.QUOTA: {"spec": {}},
    kinds.SECRET: {"type": "Opaque"},
    kinds.STORAGE_CLASS: {"reclaimPolicy": "Delete", "volumeBindingMode": "Immediate"},
}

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


def fill(obj: Object) -> Object:
    kind = group_kind(obj)
    path = workloads.template_path(obj)
    if path is not None:
        template = obj
        for step in path:
            template = template.setdefault(step, {})
        template.setdefault("metadata", {})
        _pod_spec(template.setdefault("spec", {}))
    if kind in _SPECS:
        _SPECS[kind](obj.setdefault("spec", {}))
    _fill(obj, _TOP_LEVEL.get(kind, {}))
    if kind == kinds.NAMESPACE:
        metadata = obj["metadata"]
        metadata.setdefault("labels", {})["kubernetes.io/metadata.name"] = metadata.get("name", "")
    if kind == kinds.POD:
        obj["spec"] = for_pod(obj["spec"])
    return obj


def for_pod(spec: Object) -> Object:
    """Returns a copy of a template's spec, with the defaults that only pods get."""
    account = spec.get("serviceAccountName", "default")
    spec = {
        "enableServiceLinks": True,
        "preemptionPolicy": "PreemptLowerPriority",
        "priority": 0,
        **spec,
        "serviceAccount": account,
        "serviceAccountName": account,
    }
    own = spec.get("tolerations", [])
    keys = {one.get("key") for one in own}
    spec["tolerations"] = own + [one for one in _TOLERATIONS if keys.isdisjoint((one["key"], None))]
    for field in ("containers", "initContainers"):
        if field in spec:
            spec[field] = [_requesting_its_limits(container) for container in spec[field]]
    return spec


def _requesting_its_limits(container: Object) -> Object:
    resources = container.get("resources", {})
    if "limits" not in resources:
        return container
    requests = {**resources["limits"], **resources.get("requests", {})}
    return {**container, "resources": {**resources, "requests": requests}}


def _fill(target: Any, values: Object) -> None:
    if isinstance(target, dict):
        for key, value in values.items():
            target.setdefault(key, value)


def _pod_spec(spec: Object) -> None:
    _fill(spec, _POD_SPEC)
    if account := spec.get("serviceAccountName") or spec.get("serviceAccount"):
        spec["serviceAccount"] = spec["serviceAccountName"] = account
    for container in workloads.containers(spec):
        _container(container)
    for volume in spec.get("volumes", ()):
        if volume.keys() <= {"name"}:
            volume["emptyDir"] = {}
        for source in ("configMap", "secret", "downwardAPI", "projected"):
            _fill(volume.get(source), {"defaultMode": 0o644})
        _fill(volume.get("hostPath"), {"type": ""})
        _fill(dig(volume, "ephemeral", "volumeClaimTemplate"), {"metadata": {}})
        _claim(dig(volume, "ephemeral", "volumeClaimTemplate", "spec"))
        for part in (volume, *dig(volume, "projected", "sources", default=())):
            _fill(part.get("serviceAccountToken"), {"expirationSeconds": 3600})
            for item in dig(part, "downwardAPI", "items", default=()):
                _downward(item)


def _container(container: Object) -> None:
    tagged, _, digest = container.get("image", "").partition("@")
    tag = tagged.rpartition("/")[2].partition(":")[2]
    floats = tag == "latest" or not (tag or digest)
    _fill(container, {**_CONTAINER, "imagePullPolicy": "Always" if floats else "IfNotPresent"})
    for port in container.get("ports", ()):
        _fill(port, {"protocol": "TCP"})
    for variable in container.get("env", ()):
        _downward(variable.get("valueFrom", {}))
    probes = [container.get(f"{name}Probe") for name in ("liveness", "readiness", "startup")]
    for probe in probes:
        _fill(probe, _PROBE)
        _fill(dig(probe, "grpc"), {"service": ""})
    for handler in (*probes, *container.get("lifecycle", {}).values()):
        _fill(dig(handler, "httpGet"), {"path": "/", "scheme": "HTTP"})


def _downward(source: Object) -> None:
    _fill(source.get("fieldRef"), {"apiVersion": "v1"})
    _fill(source.get("resourceFieldRef"), {"divisor": "0"})


def _strategy(spec: Object, field: str, limits: Object) -> None:
    strategy = spec.setdefault(field, {})
    if strategy.setdefault("type", "RollingUpdate") == "RollingUpdate":
        _fill(strategy.setdefault("rollingUpdate", {}), limits)


def _deployment(spec: Object) -> None:
    _fill(spec, {"replicas": 1, "revisionHistoryLimit": 10, "progressDeadlineSeconds": 600})
    _strategy(spec, "strategy", {"maxSurge": "25%", "maxUnavailable": "25%"})


def _daemon_set(spec: Object) -> None:
    _fill(spec, {"revisionHistoryLimit": 10})
    _strategy(spec, "updateStrategy", {"maxSurge": 0, "maxUnavailable": 1})


def _stateful_set(spec: Object) -> None:
    _fill(spec, {"replicas": 1, "revisionHistoryLimit": 10, "serviceName": ""})
    _fill(spec, {"podManagementPolicy": "OrderedReady"})
    _fill(spec.setdefault("persistentVolumeClaimRetentionPolicy", {}), _RETAIN)
    if spec.get("updateStrategy") != {"type": "RollingUpdate"}:
        _strategy(spec, "updateStrategy", {"partition": 0})
    for claim in spec.get("volumeClaimTemplates", ()):
        claim.update(apiVersion="v1", kind="PersistentVolumeClaim", status={"phase": "Pending"})
        _claim(claim.setdefault("spec", {}))


def _replication_controller(spec: Object) -> None:
    _fill(spec, {"replicas": 1, "selector": spec["template"]["metadata"].get("labels", {})})


def _job(spec: Object) -> None:
    if "parallelism" not in spec:
        _fill(spec, {"completions": 1, "parallelism": 1})
    replaced = "Failed" if "podFailurePolicy" in spec else "TerminatingOrFailed"
    _fill(spec, {"backoffLimit": 6, "completionMode": "NonIndexed", "suspend": False})
    _fill(spec, {"manualSelector": False, "podReplacementPolicy": replaced})


def _cron_job(spec: Object) -> None:
    _fill(spec, {"concurrencyPolicy": "Allow", "suspend": False})
    _fill(spec, {"failedJobsHistoryLimit": 1, "successfulJobsHistoryLimit": 3})
    _fill(spec["jobTemplate"], {"metadata": {}})


def _service(spec: Object) -> None:
    _fill(spec, {"type": "ClusterIP", "sessionAffinity": "None"})
    for port in spec.get("ports", ()):
        _fill(port, {"protocol": "TCP", "targetPort": port.get("port", 0)})
    if spec["type"] != "ExternalName":
        _fill(spec, {"internalTrafficPolicy": "Cluster"})
        _fill(spec, {"ipFamilies": ["IPv4"], "ipFamilyPolicy": "SingleStack"})
    if spec["type"] in ("NodePort", "LoadBalancer"):
        _fill(spec, {"externalTrafficPolicy": "Cluster"})
    if spec["type"] == "LoadBalancer":
        _fill(spec, {"allocateLoadBalancerNodePorts": True})


def _claim(spec: Object | None) -> None:
    _fill(spec, {"volumeMode": "Filesystem"})


def _limit_range(spec: Object) -> None:
    for item in spec.get("limits", ()):
        if item.get("type") == "Container":
            if limits := {**item.get("max", {}), **item.get("default", {})}:
                item["default"] = limits
            if requests := {**item.get("min", {}), **limits, **item.get("defaultRequest", {})}:
                item["defaultRequest"] = requests


_SPECS: dict[GroupKind, Callable[[Object], None]] = {
    kinds.CLAIM: _claim,
    kinds.CRON_JOB: _cron_job,
    kinds.DAEMON_SET: _daemon_set,
    kinds.DEPLOYMENT: _deployment,
    kinds.JOB: _job,
    kinds.LIMIT_RANGE: _limit_range,
    kinds.NAMESPACE: lambda spec: _fill(spec, {"finalizers": ["kubernetes"]}),
    kinds.REPLICA_SET: lambda spec: _fill(spec, {"replicas": 1}),
    kinds.REPLICATION_CONTROLLER: _replication_controller,
    kinds.SERVICE: _service,
    kinds.STATEFUL_SET: _stateful_set,
    kinds.VOLUME: lambda spec: _fill(
        spec, {"persistentVolumeReclaimPolicy": "Retain", "volumeMode": "Filesystem"}
    ),
}


def name_suffix(number: int, length: int = 5) -> str:
    """Returns letters that look random, and differ for each number."""
    number = number * 8_868_107 + 5_555_555
    letters = []
    for _ in range(length):
        number, digit = divmod(number, len(_ALPHABET))
        letters.append(_ALPHABET[digit])
    return "".join(letters)


def template_hash(template: Object, collisions: int = 0) -> str:
    """Returns a stable hash. It is not Go's, so names differ from those of a real cluster."""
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
        notes = {**annotations(obj), TEMPLATE_GENERATION: str(number)}
        return with_metadata(obj, annotations=notes)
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
