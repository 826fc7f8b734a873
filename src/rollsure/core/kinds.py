"""The built-in kinds that rules name."""

from rollsure.core.objects import GroupKind

API_SERVICE: GroupKind = ("apiregistration.k8s.io", "APIService")
AUTOSCALER: GroupKind = ("autoscaling", "HorizontalPodAutoscaler")
CLAIM: GroupKind = ("", "PersistentVolumeClaim")
CONFIG_MAP: GroupKind = ("", "ConfigMap")
CONTROLLER_REVISION: GroupKind = ("apps", "ControllerRevision")
CRD: GroupKind = ("apiextensions.k8s.io", "CustomResourceDefinition")
CRON_JOB: GroupKind = ("batch", "CronJob")
DAEMON_SET: GroupKind = ("apps", "DaemonSet")
DEPLOYMENT: GroupKind = ("apps", "Deployment")
EVENT: GroupKind = ("", "Event")
INGRESS: GroupKind = ("networking.k8s.io", "Ingress")
JOB: GroupKind = ("batch", "Job")
LIMIT_RANGE: GroupKind = ("", "LimitRange")
NAMESPACE: GroupKind = ("", "Namespace")
NODE: GroupKind = ("", "Node")
POD: GroupKind = ("", "Pod")
QUOTA: GroupKind = ("", "ResourceQuota")
REPLICA_SET: GroupKind = ("apps", "ReplicaSet")
REPLICATION_CONTROLLER: GroupKind = ("", "ReplicationController")
SECRET: GroupKind = ("", "Secret")
SERVICE: GroupKind = ("", "Service")
SERVICE_ACCOUNT: GroupKind = ("", "ServiceAccount")
STATEFUL_SET: GroupKind = ("apps", "StatefulSet")
STORAGE_CLASS: GroupKind = ("storage.k8s.io", "StorageClass")
VOLUME: GroupKind = ("", "PersistentVolume")

ROLLING = frozenset({DEPLOYMENT, STATEFUL_SET, DAEMON_SET})
"""The kinds that replace their pods when the template changes."""

SERVING = ROLLING | {REPLICA_SET, REPLICATION_CONTROLLER}
"""The kinds that keep pods running."""

CONFIG = frozenset({CONFIG_MAP, SECRET})

_BUILT_IN_GROUPS = frozenset(
    {"", "apps", "autoscaling", "batch", "policy"}
    | {
        f"{name}.k8s.io"
        for name in (
            "admissionregistration",
            "apiextensions",
            "apiregistration",
            "certificates",
            "coordination",
            "discovery",
            "events",
            "flowcontrol.apiserver",
            "networking",
            "node",
            "rbac.authorization",
            "resource",
            "scheduling",
            "storage",
        )
    }
)


def is_custom(kind: GroupKind) -> bool:
    return kind[0] not in _BUILT_IN_GROUPS


_STATELESS_GROUPS = (
    "gateway.networking.k8s.io",
    "gateway.envoyproxy.io",
    "istio.io",
    "linkerd.io",
    "traefik.io",
    "traefik.containo.us",
    "projectcontour.io",
    "configuration.konghq.com",
    "k8s.nginx.org",
    "route.openshift.io",
    "autoscaling.k8s.io",
    "keda.sh",
    "serving.knative.dev",
)
# These groups also hold kinds that own storage or addresses, so their stateless kinds are named.
_STATELESS_KINDS = {
    "monitoring.coreos.com": {
        "AlertmanagerConfig",
        "PodMonitor",
        "Probe",
        "PrometheusRule",
        "ScrapeConfig",
        "ServiceMonitor",
    },
    "monitoring.googleapis.com": {"ClusterPodMonitoring", "PodMonitoring", "Rules"},
    "cilium.io": {"CiliumClusterwideNetworkPolicy", "CiliumNetworkPolicy"},
    "cloud.google.com": {"BackendConfig"},
}


def is_stateless(kind: GroupKind) -> bool:
    """A custom kind that only configures: reverting or deleting one loses no data."""
    group, name = kind
    return name in _STATELESS_KINDS.get(group, ()) or any(
        group == known or group.endswith(f".{known}") for known in _STATELESS_GROUPS
    )
