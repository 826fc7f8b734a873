"""The values that the API server fills in. Each function edits a freshly decoded object."""

from collections.abc import Callable
from typing import Any

from rollsure.core import kinds, workloads
from rollsure.core.objects import GroupKind, Object, dig, group_kind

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
    """A copy of a template's spec with what only pods are given."""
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
_TOP_LEVEL: dict[GroupKind, Object] = {
    kinds.CRD: {"spec": {}},
    kinds.QUOTA: {"spec": {}},
    kinds.SECRET: {"type": "Opaque"},
    kinds.STORAGE_CLASS: {"reclaimPolicy": "Delete", "volumeBindingMode": "Immediate"},
}
