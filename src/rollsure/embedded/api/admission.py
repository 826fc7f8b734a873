"""Admission: LimitRanges, Pod Security and ResourceQuotas, and the budgets for evictions."""

from collections.abc import Callable, Iterator, Sequence

from rollsure.core import kinds, objects, selectors, workloads
from rollsure.core.objects import Object, dig, group_kind, is_terminating, is_true, labels
from rollsure.core.pods import is_finished
from rollsure.core.selectors import Requirement
from rollsure.embedded.api import discovery, resources
from rollsure.embedded.api.resources import Amounts
from rollsure.embedded.api.store import Key, Store, key_of
from rollsure.embedded.clock import WorkQueue

DISRUPTION_BUDGET = ("policy", "PodDisruptionBudget")

_ENFORCE = "pod-security.kubernetes.io/enforce"
_BASELINE_CAPABILITIES = frozenset(
    {"AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD"}
    | {"NET_BIND_SERVICE", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"}
)
# A rule has a name, a message, and a test of the container's and the pod's security contexts.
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

_ONE = 1000
_MUST_BE_STATED = frozenset(
    f"{part}{name}" for part in ("", "limits.", "requests.") for name in ("cpu", "memory")
)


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


def _broken_bounds(item: Object, bound: str, noun: str, has: Amounts) -> Iterator[str]:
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
    return f"{noun}s {quoted}" if len(names) > 1 else f"{noun} {quoted}"


def may_evict(pod: Object, store: Store) -> bool:
    if is_terminating(pod) or pod["status"].get("phase") != "Running":
        return True
    for budget in store.all(DISRUPTION_BUDGET, objects.namespace(pod)):
        spec = budget.get("spec", {})
        selector = workloads.selector(budget)
        if "selector" not in spec or not selectors.matches(selector, labels(pod)):
            continue
        pods = store.all(kinds.POD, objects.namespace(pod))
        pods = [one for one in pods if selectors.matches(selector, labels(one))]
        staying = [one for one in pods if not is_terminating(one)]
        healthy = sum(is_true(one, "Ready") for one in staying)
        needed = workloads.scaled(spec.get("minAvailable", 0), len(staying), round_up=True)
        if (most := spec.get("maxUnavailable")) is not None:
            needed = len(staying) - workloads.scaled(most, len(staying), round_up=True)
        is_ready = is_true(pod, "Ready")
        is_exempt = not is_ready and dig(spec, "unhealthyPodEvictionPolicy") == "AlwaysAllow"
        if healthy - is_ready < needed and not is_exempt:
            return False
    return True


class Quotas:
    def __init__(self, store: Store, queue: WorkQueue) -> None:
        self._store = store
        self._queue = queue
        self._used: dict[str, dict[Key, Amounts]] = {}
        store.handlers[kinds.QUOTA].append(self._on_quota)

    def refusal(self, obj: Object, old: Object | None) -> str:
        for key, used in self._used.get(obj["metadata"].get("namespace", ""), {}).items():
            quota = self._store.get(key)
            assert quota
            if not _is_in_scope(obj, quota):
                continue
            hard = quota["spec"].get("hard", {})
            if not old and (unstated := _unstated(obj, hard)):
                return f"failed quota: {key[2]}: must specify {unstated}"
            wanted = _usage(obj, quota)
            resources.add(wanted, _usage(old, quota), -1)
            over = sorted(
                name
                for name, amount in wanted.items()
                if amount > 0
                and name in hard
                and used.get(name, 0) + amount > resources.milli(hard[name])
            )
            if over:
                limited = ",".join(f"{name}={hard[name]}" for name in over)
                return (
                    f"exceeded quota: {key[2]}, requested: {_listed(wanted, over)},"
                    f" used: {_listed(used, over)}, limited: {limited}"
                )
        return ""

    def _on_quota(self, old: Object | None, new: Object | None) -> None:
        if not new:
            assert old
            del self._used[key_of(old)[1]][key_of(old)]
            return
        if old:
            if old["spec"] != new["spec"]:
                self._queue.add(self._report, key_of(new), last=True)
            return
        if not self._used:
            self._store.observers.append(self._on_write)
        key = key_of(new)
        used: Amounts = {}
        for obj in self._store.everything(key[1]):
            resources.add(used, _usage(obj, new))
        # A loaded quota has counted objects that may not have been loaded with it.
        used.update(resources.amounts(dig(new, "status", "used")))
        self._used.setdefault(key[1], {})[key] = used
        self._queue.add(self._report, key, last=True)

    def _on_write(self, _: float, old: Object | None, new: Object | None) -> None:
        obj = new or old
        assert obj
        if obj["kind"] in ("Event", "ResourceQuota") or _uses_the_same(old, new):
            return
        for key, used in self._used.get(obj["metadata"].get("namespace", ""), {}).items():
            quota = self._store.get(key)
            assert quota
            resources.add(used, _usage(old, quota), -1)
            resources.add(used, _usage(new, quota))
            self._queue.add(self._report, key, last=True)

    def _report(self, key: Key) -> None:
        if quota := self._store.get(key):
            hard, used = quota["spec"].get("hard", {}), self._used[key[1]][key]
            reported = dig(quota, "status", "used", default={})
            texts = {name: resources.to_text(name, used.get(name, 0)) for name in hard}
            if resources.amounts(reported) == resources.amounts(texts):
                texts = reported
            self._store.put_status(quota, {"hard": hard, "used": texts})


def _uses_the_same(old: Object | None, new: Object | None) -> bool:
    if not (old and new):
        return False
    if new["kind"] == "Pod":
        return is_finished(old) == is_finished(new)
    return new["kind"] not in ("Service", "PersistentVolumeClaim")


def _listed(amounts: Amounts, names: list[str]) -> str:
    return ",".join(f"{name}={resources.to_text(name, amounts.get(name, 0))}" for name in names)


def _usage(obj: Object | None, quota: Object) -> Amounts:
    if not obj or not _is_in_scope(obj, quota):
        return {}
    kind = group_kind(obj)
    plural = discovery.plural(kind[1])
    usage = {f"count/{plural}.{kind[0]}".rstrip("."): _ONE}
    if kind[0] or (kind == kinds.POD and is_finished(obj)):
        return usage
    usage[plural] = _ONE
    if kind == kinds.POD:
        for name, amount in resources.of_pod(obj["spec"]).items():
            usage[name] = usage[f"requests.{name}"] = amount
        for name, amount in resources.of_pod(obj["spec"], "limits").items():
            usage[f"limits.{name}"] = amount
    elif kind == kinds.CLAIM:
        size = resources.milli(dig(obj, "spec", "resources", "requests", "storage", default="0"))
        prefix = f"{obj['spec'].get('storageClassName')}.storageclass.storage.k8s.io/"
        usage |= {"requests.storage": size, f"{prefix}requests.storage": size}
        usage[prefix + plural] = _ONE
    elif kind == kinds.SERVICE and obj["spec"].get("type") in ("NodePort", "LoadBalancer"):
        usage["services.nodeports"] = _ONE * len(obj["spec"].get("ports", ()))
        usage["services.loadbalancers"] = _ONE if obj["spec"]["type"] == "LoadBalancer" else 0
    return usage


def _is_in_scope(obj: Object, quota: Object) -> bool:
    scopes = [{"scopeName": name} for name in quota["spec"].get("scopes", ())]
    scopes += dig(quota, "spec", "scopeSelector", "matchExpressions", default=())
    if not scopes or obj["kind"] != "Pod":
        return not scopes
    spec = obj["spec"]
    traits = {
        "BestEffort" if resources.qos_class(spec) == "BestEffort" else "NotBestEffort": "",
        "Terminating" if "activeDeadlineSeconds" in spec else "NotTerminating": "",
    }
    if "priorityClassName" in spec:
        traits["PriorityClass"] = spec["priorityClassName"]
    return all(
        Requirement(
            one.get("scopeName", ""), one.get("operator", "Exists"), tuple(one.get("values", ()))
        ).holds(traits)
        for one in scopes
    )


def _unstated(obj: Object, hard: Object) -> str:
    if group_kind(obj) != kinds.POD or "resources" in obj["spec"]:
        return ""
    found = []
    for name in sorted(_MUST_BE_STATED.intersection(hard)):
        part, _, resource = name.rpartition(".")
        lacking = sorted(
            container["name"]
            for container in workloads.containers(obj["spec"])
            if not dig(container, "resources", part or "requests", resource)
        )
        if lacking:
            found.append(f"{name} for: {','.join(lacking)}")
    return "; ".join(found)
