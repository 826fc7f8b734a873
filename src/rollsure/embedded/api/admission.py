"""What LimitRanges and Pod Security do to a new pod. Pure."""

from collections.abc import Callable, Iterator, Sequence

from rollsure.core import workloads
from rollsure.core.objects import Object, dig, labels
from rollsure.embedded.api import resources

_ENFORCE = "pod-security.kubernetes.io/enforce"
_BASELINE_CAPABILITIES = frozenset(
    {"AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD"}
    | {"NET_BIND_SERVICE", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"}
)
# A rule's name, what it says of a container, and whether (its own, the pod's) settings break it.
_Rule = tuple[str, str, Callable[[Object, Object], object]]
_BASELINE: list[_Rule] = [
    (
        "non-default capabilities",
        "must not add to securityContext.capabilities",
        lambda own, _: set(dig(own, "capabilities", "add", default=())) - _BASELINE_CAPABILITIES,
    ),
    (
        "privileged",
        "must not set securityContext.privileged=true",
        lambda own, _: own.get("privileged"),
    ),
]
_RESTRICTED: list[_Rule] = [
    *_BASELINE,
    (
        "allowPrivilegeEscalation != false",
        "must set securityContext.allowPrivilegeEscalation=false",
        lambda own, _: own.get("allowPrivilegeEscalation", True),
    ),
    (
        "unrestricted capabilities",
        'must set securityContext.capabilities.drop=["ALL"]',
        lambda own, _: "ALL" not in dig(own, "capabilities", "drop", default=()),
    ),
    (
        "runAsNonRoot != true",
        "must set securityContext.runAsNonRoot=true",
        lambda own, pod: not {**pod, **own}.get("runAsNonRoot"),
    ),
    (
        "seccompProfile",
        'must set securityContext.seccompProfile.type to "RuntimeDefault" or "Localhost"',
        lambda own, pod: dig({**pod, **own}, "seccompProfile", "type") in (None, "Unconfined"),
    ),
]


def with_default_resources(spec: Object, ranges: Sequence[Object]) -> Object:
    limits: Object = {}
    requests: Object = {}
    for item in _items(ranges, "Container"):
        limits = {**item.get("default", {}), **limits}
        requests = {**item.get("defaultRequest", {}), **requests}

    def filled(container: Object) -> Object:
        own = dict(container.get("resources", {}))
        for part, values in (("limits", limits), ("requests", requests)):
            if values:
                own[part] = {**values, **own.get(part, {})}
        return {**container, "resources": own}

    fields = [field for field in ("containers", "initContainers") if field in spec]
    return {**spec, **{field: list(map(filled, spec[field])) for field in fields}}


def out_of_range(spec: Object, ranges: Sequence[Object]) -> Iterator[str]:
    each = [{"containers": [container]} for container in workloads.containers(spec)]
    for type_, parts in (("Container", each), ("Pod", [spec])):
        for item in _items(ranges, type_):
            for part in parts:
                yield from _broken_bounds(item, "min", "request", resources.of_pod(part))
                yield from _broken_bounds(item, "max", "limit", resources.of_pod(part, "limits"))


def _broken_bounds(item: Object, bound: str, noun: str, has: resources.Amounts) -> Iterator[str]:
    for name, text in item.get(bound, {}).items():
        rule = f"{bound}imum {name} usage per {item['type']} is {text}"
        if name not in has:
            yield f"{rule}.  No {noun} is specified"
        elif (has[name] - resources.milli(text)) * (1 if bound == "max" else -1) > 0:
            yield f"{rule}, but {noun} is {resources.to_text(name, has[name])}"


def _items(ranges: Sequence[Object], type_: str) -> list[Object]:
    listed = (item for one in ranges for item in dig(one, "spec", "limits", default=()))
    return [item for item in listed if item.get("type") == type_]


def pod_security_violation(spec: Object, namespace: Object | None) -> str:
    level = labels(namespace).get(_ENFORCE)
    if level not in ("baseline", "restricted"):
        return ""
    broken = []
    if shared := [f"{f}=true" for f in ("hostNetwork", "hostPID", "hostIPC") if spec.get(f)]:
        broken.append(f"host namespaces ({', '.join(shared)})")
    if paths := [one["name"] for one in spec.get("volumes", ()) if "hostPath" in one]:
        broken.append(f"hostPath volumes ({_named('volume', paths)})")
    containers = workloads.containers(spec)
    if names := [c["name"] for c in containers if any("hostPort" in p for p in c.get("ports", ()))]:
        broken.append(f"hostPort ({_named('container', names)} must not use a hostPort)")
    pod = spec.get("securityContext", {})
    for rule, demand, is_broken in _BASELINE if level == "baseline" else _RESTRICTED:
        if names := [c["name"] for c in containers if is_broken(c.get("securityContext", {}), pod)]:
            broken.append(f"{rule} ({_named('container', names)} {demand})")
    version = labels(namespace).get(f"{_ENFORCE}-version", "latest")
    return f'violates PodSecurity "{level}:{version}": {", ".join(broken)}' if broken else ""


def _named(noun: str, names: list[str]) -> str:
    quoted = ", ".join(f'"{name}"' for name in names)
    return f"{noun}{'s' * (len(names) > 1)} {quoted}"
