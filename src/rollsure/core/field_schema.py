"""Kubernetes' field schema: the JSON types of the built-in fields that rollsure reads.

Manifest validation, the spelling check and the embedded cluster all use this table.

A shape lists all of its fields as `name:type`, so that a misspelling can be told from a field that
is merely unchecked. A bare name is a string, and `!` marks one that even a partial server-side
apply must have. `[T]` is a list, `{T}` a mapping, `port` a number or a name, `count` a number or a
percentage, and `any` is left to the server.
"""

from functools import cache
from typing import NamedTuple

from rollsure.core import kinds
from rollsure.core.objects import GroupKind

OBJECT = "apiVersion kind metadata:Metadata"
_HANDLER = "exec:Exec httpGet:HTTPGet tcpSocket:TCPSocket"
_REPLICAS = "replicas:int minReadySeconds:int selector:Selector template:PodTemplate"
_RESOURCES = "limits:{quantity} requests:{quantity}"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_OTHER_VOLUMES = """awsElasticBlockStore azureDisk azureFile cephfs cinder csi downwardAPI
    ephemeral fc flexVolume flocker gcePersistentDisk gitRepo glusterfs image iscsi nfs
    photonPersistentDisk portworxVolume quobyte rbd scaleIO storageos vsphereVolume"""

_SPECS = {
    kinds.AUTOSCALER: """scaleTargetRef:ScaleTarget minReplicas:int maxReplicas:int metrics:[{any}]
        behavior:{any} targetCPUUtilizationPercentage:int""",
    kinds.CLAIM: """accessModes:[str] dataSource:any dataSourceRef:any resources:ClaimResources
        selector:Selector storageClassName volumeAttributesClassName volumeMode volumeName""",
    kinds.CRON_JOB: """concurrencyPolicy failedJobsHistoryLimit:int jobTemplate:JobTemplate schedule
        startingDeadlineSeconds:int successfulJobsHistoryLimit:int suspend:bool timeZone""",
    kinds.DAEMON_SET: """minReadySeconds:int revisionHistoryLimit:int selector:Selector
        template:PodTemplate updateStrategy:Strategy""",
    kinds.DEPLOYMENT: f"""{_REPLICAS} paused:bool progressDeadlineSeconds:int
        revisionHistoryLimit:int strategy:Strategy""",
    kinds.INGRESS: "defaultBackend:Backend ingressClassName rules:[IngressRule] tls:[IngressTLS]",
    kinds.JOB: """activeDeadlineSeconds:int backoffLimit:int backoffLimitPerIndex:int completionMode
        completions:int managedBy manualSelector:bool maxFailedIndexes:int parallelism:int
        podFailurePolicy:any podReplacementPolicy selector:Selector successPolicy:any suspend:bool
        template:PodTemplate ttlSecondsAfterFinished:int""",
    kinds.LIMIT_RANGE: "limits:[Limit]",
    kinds.POD: """activeDeadlineSeconds:int affinity:Affinity automountServiceAccountToken:bool
        containers:[Container] dnsConfig:any dnsPolicy enableServiceLinks:bool
        ephemeralContainers:any hostAliases:any hostIPC:bool hostNetwork:bool hostPID:bool
        hostUsers:bool hostname hostnameOverride imagePullSecrets:[Named] initContainers:[Container]
        nodeName nodeSelector:{str} os:any overhead:{quantity} preemptionPolicy priority:int
        priorityClassName readinessGates:[{str}] resourceClaims:any resources:Resources
        restartPolicy runtimeClassName schedulerName schedulingGates:[Named] securityContext:{any}
        serviceAccount serviceAccountName setHostnameAsFQDN:bool shareProcessNamespace:bool
        subdomain terminationGracePeriodSeconds:int tolerations:[Toleration]
        topologySpreadConstraints:[Spread] volumes:[Volume]""",
    kinds.QUOTA: "hard:{quantity} scopeSelector:{any} scopes:[str]",
    kinds.REPLICA_SET: _REPLICAS,
    kinds.REPLICATION_CONTROLLER: _REPLICAS.replace(":Selector", ":{str}"),
    kinds.SERVICE: """allocateLoadBalancerNodePorts:bool clusterIP clusterIPs:[str]
        externalIPs:[str] externalName externalTrafficPolicy healthCheckNodePort:int
        internalTrafficPolicy ipFamilies:[str] ipFamilyPolicy loadBalancerClass loadBalancerIP
        loadBalancerSourceRanges:[str] ports:[ServicePort] publishNotReadyAddresses:bool
        selector:{str} sessionAffinity sessionAffinityConfig:any trafficDistribution type""",
    kinds.STATEFUL_SET: f"""{_REPLICAS} ordinals:{{int}} podManagementPolicy serviceName
        persistentVolumeClaimRetentionPolicy:{{str}} revisionHistoryLimit:int
        updateStrategy:Strategy volumeClaimTemplates:[PersistentVolumeClaim]""",
    ("policy", "PodDisruptionBudget"): """maxUnavailable:count minAvailable:count
        selector:Selector unhealthyPodEvictionPolicy""",
}

_TABLE = {
    **{kind: f"{OBJECT} spec:{kind}Spec status:any" for _, kind in _SPECS},
    **{f"{kind}Spec": fields for (_, kind), fields in _SPECS.items()},
    "Object": OBJECT,
    "ConfigMap": f"{OBJECT} data:{{str}} binaryData:{{base64}} immutable:bool",
    "Secret": f"{OBJECT} data:{{base64}} stringData:{{str}} immutable:bool type",
    "Metadata": """name namespace generateName labels:{str} annotations:{str} finalizers:[str]
        ownerReferences:[Owner] uid resourceVersion generation:int selfLink creationTimestamp
        deletionTimestamp deletionGracePeriodSeconds:int managedFields:[{any}]""",
    "Owner": "apiVersion kind name uid! controller:bool blockOwnerDeletion:bool",
    "Named": "name",
    "Selector": "matchLabels:{str} matchExpressions:[Requirement]",
    "Requirement": "key! operator! values:[str]",
    "Strategy": "type rollingUpdate:RollingUpdate",
    "RollingUpdate": "maxSurge:count maxUnavailable:count partition:int",
    "PodTemplate": "metadata:Metadata spec:PodSpec",
    "JobTemplate": "metadata:Metadata spec:JobSpec",
    "Container": """name! image imagePullPolicy command:[str] args:[str] workingDir env:[Variable]
        envFrom:[EnvFrom] ports:[ContainerPort] resources:Resources resizePolicy:any restartPolicy
        restartPolicyRules:any livenessProbe:Probe readinessProbe:Probe startupProbe:Probe
        lifecycle:Lifecycle securityContext:{any} stdin:bool stdinOnce:bool tty:bool
        terminationMessagePath terminationMessagePolicy volumeDevices:any volumeMounts:[Mount]""",
    "ContainerPort": "containerPort!:int hostIP hostPort:int name protocol",
    "Variable": "name! value valueFrom:ValueFrom",
    "ValueFrom": """configMapKeyRef:KeyRef secretKeyRef:KeyRef fieldRef:{str} fileKeyRef:any
        resourceFieldRef:{any}""",
    "KeyRef": "name key optional:bool",
    "EnvFrom": "prefix configMapRef:SourceRef secretRef:SourceRef",
    "SourceRef": "name optional:bool",
    "Resources": f"{_RESOURCES} claims:any",
    "ClaimResources": _RESOURCES,
    "Probe": f"""{_HANDLER} grpc:GRPC failureThreshold:int initialDelaySeconds:int periodSeconds:int
        successThreshold:int terminationGracePeriodSeconds:int timeoutSeconds:int""",
    "Lifecycle": "postStart:Hook preStop:Hook stopSignal",
    "Hook": f"{_HANDLER} sleep:Sleep",
    "Sleep": "seconds:int",
    "Exec": "command:[str]",
    "HTTPGet": "host httpHeaders:[{str}] path port:port scheme",
    "TCPSocket": "host port:port",
    "GRPC": "port:int service",
    "Mount": "name mountPath! mountPropagation readOnly:bool recursiveReadOnly subPath subPathExpr",
    "Volume": """name! configMap:ConfigMapVolume secret:SecretVolume projected:Projected
        persistentVolumeClaim:ClaimVolume emptyDir:EmptyDir hostPath:{str} """
    + " ".join(f"{name}:{{any}}" for name in _OTHER_VOLUMES.split()),
    "ConfigMapVolume": "name defaultMode:int items:[KeyToPath] optional:bool",
    "SecretVolume": "secretName defaultMode:int items:[KeyToPath] optional:bool",
    "ClaimVolume": "claimName readOnly:bool",
    "EmptyDir": "medium sizeLimit:quantity",
    "Projected": "defaultMode:int sources:[Projection]",
    "Projection": """configMap:ProjectedKeys secret:ProjectedKeys clusterTrustBundle:any
        downwardAPI:any podCertificate:any serviceAccountToken:any""",
    "ProjectedKeys": "name items:[KeyToPath] optional:bool",
    "KeyToPath": "key mode:int path",
    "Toleration": "effect key operator tolerationSeconds:int value",
    "Spread": """labelSelector:Selector matchLabelKeys:[str] maxSkew:int minDomains:int
        nodeAffinityPolicy nodeTaintsPolicy topologyKey whenUnsatisfiable""",
    "Affinity": "nodeAffinity:NodeAffinity podAffinity:PodAffinity podAntiAffinity:PodAffinity",
    "NodeAffinity": f"{REQUIRED}:NodeSelector {_PREFERRED}:[WeightedNodeTerm]",
    "NodeSelector": "nodeSelectorTerms:[NodeTerm]",
    "NodeTerm": "matchExpressions:[Requirement] matchFields:[Requirement]",
    "WeightedNodeTerm": "preference:NodeTerm weight:int",
    "PodAffinity": f"{REQUIRED}:[PodTerm] {_PREFERRED}:[WeightedPodTerm]",
    "PodTerm": """labelSelector:Selector matchLabelKeys:[str] mismatchLabelKeys:[str]
        namespaceSelector:Selector namespaces:[str] topologyKey""",
    "WeightedPodTerm": "podAffinityTerm:PodTerm weight:int",
    "ServicePort": "appProtocol name nodePort:int port!:int protocol targetPort:port",
    "ScaleTarget": "apiVersion kind name",
    "Limit": """type default:{quantity} defaultRequest:{quantity} max:{quantity} min:{quantity}
        maxLimitRequestRatio:{quantity}""",
    "IngressRule": "host http:IngressPaths",
    "IngressPaths": "paths:[IngressPath]",
    "IngressPath": "backend:Backend path pathType",
    "IngressTLS": "hosts:[str] secretName",
    "Backend": "resource:any service:BackendService",
    "BackendService": "name port:BackendPort",
    "BackendPort": "name number:int",
}

KINDS = frozenset(_SPECS) | kinds.CONFIG


class Shape(NamedTuple):
    fields: dict[str, str]
    required: tuple[str, ...]


def type_of(kind: GroupKind) -> str:
    return kind[1] if kind in KINDS else "Object"


@cache
def shape(type_: str) -> Shape | None:
    """Returns the fields of a named shape, or None for a scalar, a list or a mapping."""
    return parse(_TABLE[type_]) if type_ in _TABLE else None


def parse(text: str) -> Shape:
    """Reads a list of fields in the notation that the top of this file describes."""
    entries = [entry.partition(":") for entry in text.split()]
    return Shape(
        {name.rstrip("!"): inner or "str" for name, _, inner in entries},
        tuple(name[:-1] for name, _, _ in entries if name.endswith("!")),
    )
