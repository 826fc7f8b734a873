"""The types of the fields that the embedded cluster reads.

A type is `str`, `int`, `bool`, a Scalar, `[item]`, a mapping of fields, or `{"*": value}` for a
map. A Closed mapping lists every field of Kubernetes 1.34, so a misspelt one can be told.
"""

from enum import Enum
from typing import Any

from rollsure.core import kinds
from rollsure.core.objects import GroupKind


class Scalar(Enum):
    QUANTITY = "quantity"
    INT_OR_STRING = "int or string"


class Closed(dict[str, Any]):
    def __init__(self, others: str = "", /, **fields: Any) -> None:
        super().__init__(dict.fromkeys(others.split()), **fields)


def _all(type_: Any, names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), type_)


_TEXTS = {"*": str}
_AMOUNTS = {"*": Scalar.QUANTITY}
METADATA = Closed(
    "creationTimestamp deletionGracePeriodSeconds deletionTimestamp generation managedFields"
    " selfLink",
    **_all(str, "name generateName namespace uid resourceVersion"),
    labels=_TEXTS,
    annotations=_TEXTS,
    finalizers=[str],
    ownerReferences=[_all(str, "apiVersion kind name uid")],
)
_EXPRESSIONS = [{"key": str, "operator": str, "values": [str]}]
_SELECTOR = Closed(matchLabels=_TEXTS, matchExpressions=_EXPRESSIONS)
_RESOURCES = Closed("claims", requests=_AMOUNTS, limits=_AMOUNTS)
_HANDLERS = {
    "exec": {"command": [str]},
    "httpGet": {"port": Scalar.INT_OR_STRING, **_all(str, "path scheme host")},
    "tcpSocket": {"port": Scalar.INT_OR_STRING},
}
_PROBE = Closed(
    **_HANDLERS,
    grpc={"port": int},
    **_all(int, "initialDelaySeconds periodSeconds timeoutSeconds terminationGracePeriodSeconds"),
    **_all(int, "successThreshold failureThreshold"),
)
_SOURCE = {**_all(str, "name secretName key"), "optional": bool, "items": [{"key": str}]}
_FIELD = {"fieldRef": {"fieldPath": str}, "resourceFieldRef": {"divisor": Scalar.QUANTITY}}
_SECURITY = {
    **_all(bool, "privileged runAsNonRoot allowPrivilegeEscalation"),
    "runAsUser": int,
    "capabilities": _all([str], "add drop"),
    "seccompProfile": {"type": str},
}
_CONTAINER = Closed(
    "resizePolicy restartPolicyRules stdin stdinOnce terminationMessagePath"
    " terminationMessagePolicy tty volumeDevices workingDir",
    **_all(str, "name image imagePullPolicy restartPolicy"),
    **_all([str], "command args"),
    **_all(_PROBE, "livenessProbe readinessProbe startupProbe"),
    env=[
        Closed(
            **_all(str, "name value"),
            valueFrom={**_all(_SOURCE, "configMapKeyRef secretKeyRef"), **_FIELD},
        )
    ],
    envFrom=[_all(_SOURCE, "configMapRef secretRef")],
    ports=[Closed(**_all(int, "containerPort hostPort"), **_all(str, "name protocol hostIP"))],
    resources=_RESOURCES,
    lifecycle=_all({**_HANDLERS, "sleep": {"seconds": int}}, "preStop postStart"),
    securityContext=_SECURITY,
    volumeMounts=[_all(str, "name mountPath subPath")],
)
_CLAIM_SPEC = {
    **_all(str, "storageClassName volumeName"),
    "accessModes": [str],
    "resources": _RESOURCES,
    "selector": _SELECTOR,
}
_CLAIM = {"metadata": METADATA, "spec": _CLAIM_SPEC}
_PROJECTION = {
    **_all(_SOURCE, "configMap secret"),
    "downwardAPI": {"items": [_FIELD]},
    "serviceAccountToken": {"path": str},
}
_VOLUME = {
    **_PROJECTION,
    "name": str,
    "emptyDir": {"sizeLimit": Scalar.QUANTITY},
    "ephemeral": {"volumeClaimTemplate": _CLAIM},
    "hostPath": {"path": str},
    "persistentVolumeClaim": {"claimName": str},
    "projected": {"sources": [_PROJECTION]},
}
_NODE_TERMS = {"nodeSelectorTerms": [_all(_EXPRESSIONS, "matchExpressions matchFields")]}
_POD_TERM = {
    **_all(_SELECTOR, "labelSelector namespaceSelector"),
    **_all([str], "namespaces matchLabelKeys"),
    **_all(str, "topologyKey whenUnsatisfiable"),
    **_all(int, "maxSkew minDomains"),
}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_TAINTS = [_all(str, "key operator value effect")]
_POD_SPEC = Closed(
    "automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks ephemeralContainers"
    " hostAliases hostIPC hostNetwork hostPID hostUsers hostname hostnameOverride os"
    " preemptionPolicy priority resourceClaims runtimeClassName schedulerName schedulingGates"
    " setHostnameAsFQDN shareProcessNamespace subdomain",
    **_all([_CONTAINER], "containers initContainers"),
    **_all(str, "nodeName priorityClassName restartPolicy serviceAccount serviceAccountName"),
    **_all(int, "activeDeadlineSeconds terminationGracePeriodSeconds"),
    affinity={
        "nodeAffinity": {REQUIRED: _NODE_TERMS},
        **_all({REQUIRED: [_POD_TERM]}, "podAffinity podAntiAffinity"),
    },
    imagePullSecrets=[{"name": str}],
    nodeSelector=_TEXTS,
    overhead=_AMOUNTS,
    readinessGates=[{"conditionType": str}],
    resources=_RESOURCES,
    securityContext=_SECURITY,
    tolerations=_TAINTS,
    topologySpreadConstraints=[_POD_TERM],
    volumes=[_VOLUME],
)
_TEMPLATE = Closed(metadata=METADATA, spec=_POD_SPEC)
_WORKLOAD = {"selector": _SELECTOR, "template": _TEMPLATE, "minReadySeconds": int}
_STRATEGY = Closed(
    type=str,
    rollingUpdate=Closed(**_all(Scalar.INT_OR_STRING, "maxSurge maxUnavailable"), partition=int),
)
_JOB_SPEC = Closed(
    "backoffLimitPerIndex completionMode managedBy maxFailedIndexes podReplacementPolicy"
    " successPolicy",
    **_all(int, "activeDeadlineSeconds backoffLimit completions parallelism"),
    **_all(bool, "manualSelector suspend"),
    ttlSecondsAfterFinished=int,
    podFailurePolicy={"rules": [{"action": str, "onExitCodes": {"values": [int]}}]},
    selector=_SELECTOR,
    template=_TEMPLATE,
)
_SPECS: dict[GroupKind, Any] = {
    kinds.POD: _POD_SPEC,
    kinds.DEPLOYMENT: Closed(
        **_WORKLOAD,
        **_all(int, "replicas revisionHistoryLimit progressDeadlineSeconds"),
        paused=bool,
        strategy=_STRATEGY,
    ),
    kinds.REPLICA_SET: Closed(**_WORKLOAD, replicas=int),
    kinds.REPLICATION_CONTROLLER: {**_WORKLOAD, "replicas": int, "selector": _TEXTS},
    kinds.STATEFUL_SET: Closed(
        **_WORKLOAD,
        **_all(int, "replicas revisionHistoryLimit"),
        **_all(str, "serviceName podManagementPolicy"),
        ordinals={"start": int},
        persistentVolumeClaimRetentionPolicy=_all(str, "whenDeleted whenScaled"),
        updateStrategy=_STRATEGY,
        volumeClaimTemplates=[_CLAIM],
    ),
    kinds.DAEMON_SET: Closed(**_WORKLOAD, revisionHistoryLimit=int, updateStrategy=_STRATEGY),
    kinds.JOB: _JOB_SPEC,
    kinds.CRON_JOB: {"schedule": str, "jobTemplate": {"spec": _JOB_SPEC}},
    kinds.SERVICE: {
        **_all(str, "type clusterIP externalName"),
        "selector": _TEXTS,
        "ports": [
            Closed(
                **_all(str, "name protocol appProtocol"),
                **_all(int, "port nodePort"),
                targetPort=Scalar.INT_OR_STRING,
            )
        ],
    },
    kinds.CLAIM: _CLAIM_SPEC,
    kinds.VOLUME: {
        "accessModes": [str],
        "capacity": _AMOUNTS,
        "claimRef": _all(str, "name namespace uid"),
        "nodeAffinity": {"required": _NODE_TERMS},
        "storageClassName": str,
    },
    kinds.QUOTA: {
        "hard": _AMOUNTS,
        "scopes": [str],
        "scopeSelector": {"matchExpressions": [{"scopeName": str, "values": [str]}]},
    },
    kinds.LIMIT_RANGE: {
        "limits": [{"type": str, **_all(_AMOUNTS, "default defaultRequest max min")}]
    },
    kinds.NODE: {"taints": _TAINTS, "unschedulable": bool},
    kinds.CRD: {
        **_all(str, "group scope"),
        "names": {**_all(str, "kind plural"), "shortNames": [str]},
        "versions": [{"name": str, "schema": {"*": None}, "subresources": {"*": None}}],
    },
    ("policy", "PodDisruptionBudget"): {
        **_all(Scalar.INT_OR_STRING, "minAvailable maxUnavailable"),
        "selector": _SELECTOR,
    },
}
_TOP = {"apiVersion": str, "kind": str, "metadata": METADATA}
_CONFIG = {**_TOP, "data": _TEXTS, "immutable": bool}
TYPES: dict[GroupKind, Any] = {
    **{kind: Closed("status", **_TOP, spec=spec) for kind, spec in _SPECS.items()},
    kinds.CONFIG_MAP: Closed(**_CONFIG, binaryData=_TEXTS),
    kinds.SECRET: Closed(**_CONFIG, stringData=_TEXTS, type=str),
    kinds.STORAGE_CLASS: {**_TOP, "provisioner": str},
    kinds.NODE: {
        **_TOP,
        "spec": _SPECS[kinds.NODE],
        "status": _all(_AMOUNTS, "capacity allocatable"),
    },
}
