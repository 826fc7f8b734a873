"""Validation of a defaulted object and of a change to one, for the mistakes that are common."""

import re
from collections.abc import Callable

from rollsure.core import kinds, selectors, workloads
from rollsure.core.errors import InputError
from rollsure.core.objects import GroupKind, Object, Ref, dig, group_kind, labels
from rollsure.embedded.api import pod_validation, refusals, resources
from rollsure.embedded.api.admission import DISRUPTION_BUDGET
from rollsure.embedded.api.pod_validation import Causes

RBAC = "rbac.authorization.k8s.io"

_COUNTS = (
    *("replicas", "minReadySeconds", "revisionHistoryLimit", "parallelism", "completions"),
    *("backoffLimit", "activeDeadlineSeconds", "ttlSecondsAfterFinished"),
)
_MOST_CONFIG_BYTES = 1024 * 1024
_MOST_PODS = 50_000
_IMMUTABLE: dict[GroupKind, tuple[str, ...]] = {
    **dict.fromkeys((kinds.DEPLOYMENT, kinds.REPLICA_SET, kinds.DAEMON_SET), ("spec.selector",)),
    **dict.fromkeys(((RBAC, "RoleBinding"), (RBAC, "ClusterRoleBinding")), ("roleRef.name",)),
    kinds.JOB: ("spec.completions", "spec.selector", "spec.template", "spec.completionMode"),
    kinds.SECRET: ("type",),
    kinds.STORAGE_CLASS: ("parameters", "provisioner", "reclaimPolicy", "volumeBindingMode"),
}
_STATEFUL_SET_MUTABLE = (
    *("replicas", "ordinals", "template", "updateStrategy", "revisionHistoryLimit"),
    *("persistentVolumeClaimRetentionPolicy", "minReadySeconds"),
)


def check(obj: Object, old: Object | None) -> None:
    kind = group_kind(obj)
    causes = list(_metadata(obj))
    if (path := workloads.template_path(obj)) is not None:
        causes += _workload(obj, path)
    if kind in _RULES:
        causes += _RULES[kind](obj)
    if old:
        causes += _unchanged(obj, old)
    if old and kind in _UPDATE_RULES:
        causes += _UPDATE_RULES[kind](obj, old)
    if causes:
        raise refusals.invalid(obj, causes)
    size = dig(obj, "spec", "parallelism" if kind == kinds.JOB else "replicas", default=0)
    if kind in (*kinds.SERVING, kinds.JOB) and size > _MOST_PODS:
        raise InputError(
            f"{Ref.of(obj)} asks for {size} pods; the embedded cluster runs at most {_MOST_PODS}",
            fix="Try it with fewer.",
        )


def _metadata(obj: Object) -> Causes:
    kind, metadata = group_kind(obj), obj["metadata"]
    if kind[0] != RBAC and kind != kinds.API_SERVICE:
        form = "label" if kind in (kinds.NAMESPACE, kinds.SERVICE) else "subdomain"
        yield from pod_validation.name("metadata.name", metadata["name"], form)
    yield from pod_validation.labels("metadata.labels", labels(obj))
    for owner in metadata.get("ownerReferences", ()):
        for field in sorted({"apiVersion", "kind", "name", "uid"} - owner.keys()):
            yield refusals.bad_value(f"metadata.ownerReferences.{field}", "", "must not be empty")


def _workload(obj: Object, path: tuple[str, ...]) -> Causes:
    kind, spec, template = group_kind(obj), obj["spec"], workloads.template(obj)
    prefix = ".".join((*path, "spec"))
    yield from pod_validation.not_negative("spec", spec, _COUNTS)
    if kind in (*kinds.SERVING, kinds.JOB):
        yield from _selects_its_template(obj)
        yield from pod_validation.labels("spec.template.labels", labels(template))
    claims = [dig(one, "metadata", "name") for one in spec.get("volumeClaimTemplates", ())]
    yield from pod_validation.pod_spec(prefix, template["spec"], claims)
    policy = template["spec"]["restartPolicy"]
    if kind in kinds.SERVING and policy != "Always":
        yield refusals.unsupported(f"{prefix}.restartPolicy", policy, "Always")
    if kind in (kinds.JOB, kinds.CRON_JOB) and policy not in ("OnFailure", "Never"):
        yield refusals.required(f"{prefix}.restartPolicy", 'valid values: "OnFailure", "Never"')


def _selects_its_template(obj: Object) -> Causes:
    found = labels(workloads.template(obj))
    if group_kind(obj) != kinds.REPLICATION_CONTROLLER and (
        malformed := list(pod_validation.selector("spec.selector", obj["spec"].get("selector")))
    ):
        yield from malformed
    elif not workloads.selector(obj):
        yield refusals.required("spec.selector")
    elif not selectors.matches(workloads.selector(obj), found):
        why = "`selector` does not match template `labels`"
        yield refusals.bad_value("spec.template.metadata.labels", found, why)


def _strategy(spec: Object, field: str, other: str) -> Causes:
    strategy, path = spec[field], f"spec.{field}.rollingUpdate"
    if strategy["type"] not in (other, "RollingUpdate"):
        yield refusals.unsupported(f"spec.{field}", strategy["type"], other, "RollingUpdate")
    elif strategy["type"] == "Recreate" and "rollingUpdate" in strategy:
        yield refusals.not_allowed(path, "may not be specified when strategy `type` is 'Recreate'")
    limits = strategy.get("rollingUpdate", {})
    for name in ("maxUnavailable", "maxSurge"):
        yield from _count_or_share(f"{path}.{name}", limits.get(name, 0))
    yield from pod_validation.not_negative(path, limits, ["partition"])
    unavailable = limits.get("maxUnavailable")
    if unavailable in (0, "0%") and limits.get("maxSurge") in (0, "0%"):
        why = "may not be 0 when `maxSurge` is 0"
        yield refusals.bad_value(f"{path}.maxUnavailable", unavailable, why)


def _count_or_share(field: str, value: int | str) -> Causes:
    if isinstance(value, int):
        if value < 0:
            yield refusals.bad_value(field, value, "must be greater than or equal to 0")
    elif not re.fullmatch("[0-9]{1,9}%", value):
        why = "a valid percent string must be a numeric string followed by an ending '%'"
        yield refusals.bad_value(field, value, why)
    elif int(value[:-1]) > 100 and not field.endswith("maxSurge"):
        yield refusals.bad_value(field, value, "must not be greater than 100%")


def _deployment(obj: Object) -> Causes:
    spec = obj["spec"]
    yield from _strategy(spec, "strategy", "Recreate")
    if (deadline := spec["progressDeadlineSeconds"]) <= spec.get("minReadySeconds", 0):
        why = "must be greater than minReadySeconds"
        yield refusals.bad_value("spec.progressDeadlineSeconds", deadline, why)


def _stateful_set(obj: Object) -> Causes:
    yield from _strategy(obj["spec"], "updateStrategy", "OnDelete")
    for at, claim in enumerate(obj["spec"].get("volumeClaimTemplates", ())):
        field = f"spec.volumeClaimTemplates[{at}].metadata.name"
        yield from pod_validation.name(field, dig(claim, "metadata", "name"), "label")


def _service(obj: Object) -> Causes:
    spec = obj["spec"]
    types = "ClusterIP", "ExternalName", "LoadBalancer", "NodePort"
    if spec["type"] not in types:
        yield refusals.unsupported("spec.type", spec["type"], *types)
    ports = spec.get("ports", ())
    if not ports and spec["type"] != "ExternalName" and spec.get("clusterIP") != "None":
        yield refusals.required("spec.ports")
    for at, port in enumerate(ports):
        if len(ports) > 1 and "name" not in port:
            yield refusals.required(f"spec.ports[{at}].name")
        yield from pod_validation.port(f"spec.ports[{at}].port", port.get("port", 0))


def _claim(obj: Object) -> Causes:
    if "accessModes" not in obj["spec"]:
        yield refusals.required("spec.accessModes", "at least 1 access mode is required")
    if not dig(obj, "spec", "resources", "requests", "storage"):
        yield refusals.required("spec.resources[storage]")
    yield from pod_validation.selector("spec.selector", obj["spec"].get("selector"))


def _config(obj: Object) -> Causes:
    data = obj.get("data", {})
    for key in data:
        if not re.fullmatch("[-._a-zA-Z0-9]+", key):
            why = "a valid config key must consist of alphanumeric characters, '-', '_' or '.'"
            yield refusals.bad_value(f"data[{key}]", key, why)
    size = sum(map(len, data.values()))
    if (size * 3 // 4 if obj["kind"] == "Secret" else size) > _MOST_CONFIG_BYTES:
        message = f"Too long: may not be more than {_MOST_CONFIG_BYTES} bytes"
        yield refusals.required("data")._replace(reason="FieldValueTooLong", message=message)


def _crd(obj: Object) -> Causes:
    spec = obj["spec"]
    for field in ("group", "scope", "names.plural", "names.kind", "versions"):
        if not dig(spec, *field.split(".")):
            yield refusals.required(f"spec.{field}")
    for at, version in enumerate(spec.get("versions", ())):
        yield from pod_validation.name(f"spec.versions[{at}].name", version.get("name"), "label")
    if (name := obj["metadata"]["name"]) != f"{dig(spec, 'names', 'plural')}.{spec.get('group')}":
        yield refusals.bad_value("metadata.name", name, 'must be spec.names.plural+"."+spec.group')


def _budget(obj: Object) -> Causes:
    yield from pod_validation.selector("spec.selector", dig(obj, "spec", "selector"))
    for field in ("minAvailable", "maxUnavailable"):
        yield from _count_or_share(f"spec.{field}", dig(obj, "spec", field, default=0))


def _unchanged(obj: Object, old: Object) -> Causes:
    for field in _IMMUTABLE.get(group_kind(obj), ()):
        value = dig(obj, *field.split("."))
        if value != dig(old, *field.split(".")):
            yield refusals.bad_value(field, value, "field is immutable")


def _config_update(obj: Object, old: Object) -> Causes:
    for field in ("immutable", "data", "binaryData"):
        if old.get("immutable") and obj.get(field) != old.get(field):
            yield refusals.not_allowed(field, "field is immutable when `immutable` is set")


def _differ(new: Object, old: Object, *ignored: str) -> bool:
    return any(new.get(key) != old.get(key) for key in {*new, *old}.difference(ignored))


def _stateful_set_update(obj: Object, old: Object) -> Causes:
    if _differ(obj["spec"], old["spec"], *_STATEFUL_SET_MUTABLE):
        *most, last = map(repr, _STATEFUL_SET_MUTABLE)
        why = f"updates to statefulset spec for fields other than {', '.join(most)} and {last}"
        yield refusals.not_allowed("spec", f"{why} are forbidden")


def _pod_update(obj: Object, old: Object) -> Causes:
    new, was = (workloads.containers(pod["spec"]) for pod in (obj, old))
    mutable = "containers", "initContainers", "tolerations", "activeDeadlineSeconds"
    if (
        _differ(obj["spec"], old["spec"], *mutable, "schedulingGates")
        or len(new) != len(was)
        or any(_differ(one, other, "image") for one, other in zip(new, was, strict=True))
    ):
        why = "pod updates may not change fields other than `spec.containers[*].image`"
        yield refusals.not_allowed("spec", why)


def _claim_update(obj: Object, old: Object) -> Causes:
    unset = [field for field in ("volumeName", "storageClassName") if field not in old["spec"]]
    if _differ(obj["spec"], old["spec"], "resources", "volumeAttributesClassName", *unset):
        why = "spec is immutable after creation except resources.requests"
        yield refusals.not_allowed("spec", f"{why} and volumeAttributesClassName for bound claims")
    wanted = dig(obj, "spec", "resources", "requests", "storage", default="0")
    if resources.milli(wanted) < resources.milli(dig(old, "status", "capacity", "storage") or "0"):
        why = "field can not be less than status.capacity"
        yield refusals.not_allowed("spec.resources.requests.storage", why)


def _service_update(obj: Object, old: Object) -> Causes:
    new, was = obj["spec"].get("clusterIP"), old["spec"].get("clusterIP")
    if new and was and new != was:
        yield refusals.bad_value("spec.clusterIPs[0]", [new], "may not change once set")


_RULES: dict[GroupKind, Callable[[Object], Causes]] = {
    **dict.fromkeys(kinds.CONFIG, _config),
    kinds.CLAIM: _claim,
    kinds.CRD: _crd,
    kinds.DAEMON_SET: lambda obj: _strategy(obj["spec"], "updateStrategy", "OnDelete"),
    kinds.DEPLOYMENT: _deployment,
    kinds.SERVICE: _service,
    kinds.STATEFUL_SET: _stateful_set,
    DISRUPTION_BUDGET: _budget,
}
_UPDATE_RULES: dict[GroupKind, Callable[[Object, Object], Causes]] = {
    **dict.fromkeys(kinds.CONFIG, _config_update),
    kinds.CLAIM: _claim_update,
    kinds.POD: _pod_update,
    kinds.SERVICE: _service_update,
    kinds.STATEFUL_SET: _stateful_set_update,
}
