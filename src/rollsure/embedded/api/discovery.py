"""API discovery: the built-in kinds, those of CRDs, and those that a caller declares."""

from rollsure.cluster.protocol import Resource
from rollsure.core import words
from rollsure.core.errors import InputError
from rollsure.core.objects import GroupKind, Object, dig

# An entry is Kind[:short name]. `^` means cluster-scoped, and `+` means a status subresource.
_BUILT_IN = {
    "v1": "ConfigMap:cm Endpoints:ep Event:ev LimitRange:limits ^+Namespace:ns ^+Node:no"
    " +PersistentVolumeClaim:pvc ^+PersistentVolume:pv +Pod:po PodTemplate"
    " +ReplicationController:rc +ResourceQuota:quota Secret ServiceAccount:sa +Service:svc",
    "apps/v1": "ControllerRevision +DaemonSet:ds +Deployment:deploy +ReplicaSet:rs"
    " +StatefulSet:sts",
    "admissionregistration.k8s.io/v1": "^MutatingWebhookConfiguration ^+ValidatingAdmissionPolicy"
    " ^ValidatingAdmissionPolicyBinding ^ValidatingWebhookConfiguration",
    "apiextensions.k8s.io/v1": "^+CustomResourceDefinition:crd:crds",
    "apiregistration.k8s.io/v1": "^+APIService",
    "autoscaling/v2": "+HorizontalPodAutoscaler:hpa",
    "autoscaling/v1": "+HorizontalPodAutoscaler:hpa",
    "batch/v1": "+CronJob:cj +Job",
    "certificates.k8s.io/v1": "^+CertificateSigningRequest:csr",
    "coordination.k8s.io/v1": "Lease",
    "discovery.k8s.io/v1": "EndpointSlice",
    "flowcontrol.apiserver.k8s.io/v1": "^+FlowSchema ^+PriorityLevelConfiguration",
    "networking.k8s.io/v1": "^IngressClass +Ingress:ing ^IPAddress:ip NetworkPolicy:netpol"
    " ^+ServiceCIDR",
    "node.k8s.io/v1": "^RuntimeClass",
    "policy/v1": "+PodDisruptionBudget:pdb",
    "rbac.authorization.k8s.io/v1": "^ClusterRoleBinding ^ClusterRole RoleBinding Role",
    "resource.k8s.io/v1": "^DeviceClass +ResourceClaim ResourceClaimTemplate ^ResourceSlice",
    "scheduling.k8s.io/v1": "^PriorityClass:pc",
    "storage.k8s.io/v1": "^CSIDriver ^CSINode CSIStorageCapacity ^StorageClass:sc"
    " ^+VolumeAttachment ^VolumeAttributesClass:vac",
}
# Kubernetes once served these groups, so no operator can be assumed to provide them.
_REMOVED_GROUPS = frozenset({"extensions"})


def plural(kind: str) -> str:
    return words.plural(kind).lower()


def _built_in(api_version: str, entry: str) -> Resource:
    kind, *short_names = entry.lstrip("^+").split(":")
    return Resource(
        api_version, kind, plural(kind), "^" not in entry, "+" in entry, tuple(short_names)
    )


def defined_by(crd: Object) -> list[Resource]:
    spec = crd["spec"]
    names = spec["names"]
    return [
        Resource(
            f"{spec['group']}/{version['name']}",
            names["kind"],
            names["plural"],
            spec["scope"] == "Namespaced",
            dig(version, "subresources", "status") is not None,
            tuple(names.get("shortNames", ())),
        )
        for version in sorted(spec["versions"], key=lambda one: not one.get("storage"))
        if version.get("served")
    ]


class ServedKinds:
    def __init__(self) -> None:
        self._served: dict[tuple[str, str], Resource] = {}
        self._closed_groups = {version.rpartition("/")[0] for version in _BUILT_IN}
        self._closed_groups |= _REMOVED_GROUPS
        self._defined: set[GroupKind] = set()
        for api_version, entries in _BUILT_IN.items():
            for entry in entries.split():
                self.serve(_built_in(api_version, entry))

    def serve(self, resource: Resource) -> None:
        self._served[resource.api_version, resource.kind] = resource

    def define(self, kind: GroupKind, resources: list[Resource]) -> None:
        """Serves the kind in these versions only, as its CRD says."""
        self._defined.add(kind)
        for api_version, name in list(self._served):
            if (api_version.rpartition("/")[0], name) == kind:
                del self._served[api_version, name]
        for resource in resources:
            self.serve(resource)

    def assume(self, api_version: str, kind: str) -> None:
        """Serves a kind of an unknown group, as if its operator were installed."""
        group = api_version.rpartition("/")[0]
        is_known = group in self._closed_groups or (group, kind) in self._defined
        if not is_known and (api_version, kind) not in self._served:
            self.serve(Resource(api_version, kind, plural(kind), not kind.startswith("Cluster")))

    def resources(self, api_version: str | None) -> list[Resource]:
        return [one for one in self._served.values() if api_version in (None, one.api_version)]

    def find(self, api_version: str, kind: str) -> Resource:
        found = self._served.get((api_version, kind))
        if found:
            return found
        others = [one.api_version for one in self._served.values() if one.kind == kind]
        raise InputError(
            f"the cluster does not serve {kind} in {api_version}",
            fix=f"Use {others[0]}." if others else "Check the spelling, or install its CRD.",
        )
