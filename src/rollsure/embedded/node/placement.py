"""Whether a pod suits a node, whatever else runs there. Reasons are the scheduler's own. Pure."""

from rollsure.core import kinds, workloads
from rollsure.core.objects import Object, dig, labels
from rollsure.core.selectors import Requirement
from rollsure.core.shapes import REQUIRED
from rollsure.embedded.api.store import Key

_CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
HostPort = tuple[int, str, str]


def why_unsuitable(spec: Object, node: Object) -> str:
    if node["spec"].get("unschedulable") and not _tolerates(spec, _CORDON):
        return "node(s) were unschedulable"
    for taint in node["spec"].get("taints", ()):
        if taint.get("effect") != "PreferNoSchedule" and not _tolerates(spec, taint):
            return f"node(s) had untolerated taint {{{taint.get('key')}: {taint.get('value', '')}}}"
    return "" if selects(spec, node) else "node(s) didn't match Pod's node affinity/selector"


def selects(spec: Object, node: Object) -> bool:
    if "nodeSelector" in spec and not spec["nodeSelector"].items() <= labels(node).items():
        return False
    required = "affinity" in spec and dig(spec, "affinity", "nodeAffinity", REQUIRED)
    return not required or matches_terms(required, node)


def matches_terms(required: Object, node: Object) -> bool:
    fields = {"metadata.name": node["metadata"]["name"]}
    return any(
        term
        and all(_holds(one, labels(node)) for one in term.get("matchExpressions", ()))
        and all(_holds(one, fields) for one in term.get("matchFields", ()))
        for term in required.get("nodeSelectorTerms", ())
    )


def _holds(expression: Object, found: dict[str, str]) -> bool:
    key, operator = expression.get("key", ""), expression.get("operator", "")
    values = tuple(expression.get("values", ()))
    if operator not in ("Gt", "Lt"):
        return Requirement(key, operator, values).holds(found)
    try:
        difference = int(found[key]) - int(values[0])
    except (LookupError, ValueError):
        return False
    return difference > 0 if operator == "Gt" else difference < 0


def _tolerates(spec: Object, taint: Object) -> bool:
    return any(
        one.get("effect") in (None, taint.get("effect"))
        and one.get("key") in (None, taint.get("key"))
        and (one.get("operator") == "Exists" or one.get("value", "") == taint.get("value", ""))
        for one in spec.get("tolerations", ())
    )


def pin(node: str) -> Object:
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    return {"nodeSelectorTerms": [term]}


def pinned_node(spec: Object) -> str:
    """The one node that a pod may run on, as a DaemonSet's pods name it."""
    for term in dig(spec, "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms", default=()):
        for field in term.get("matchFields", ()):
            if field.get("operator") == "In" and len(field.get("values", ())) == 1:
                return str(field["values"][0])
    return ""


def host_ports(spec: Object) -> list[HostPort]:
    field = "containerPort" if spec.get("hostNetwork") else "hostPort"
    return [
        (port[field], port.get("protocol", "TCP"), port.get("hostIP", "0.0.0.0"))
        for container in workloads.containers(spec)
        for port in container.get("ports", ())
        if port.get(field)
    ]


def ports_conflict(one: HostPort, other: HostPort) -> bool:
    return one[:2] == other[:2] and (one[2] == other[2] or "0.0.0.0" in (one[2], other[2]))


def claims(pod: Object) -> list[Key]:
    return [
        (kinds.CLAIM, pod["metadata"]["namespace"], volume["persistentVolumeClaim"]["claimName"])
        for volume in pod["spec"].get("volumes", ())
        if "persistentVolumeClaim" in volume
    ]
