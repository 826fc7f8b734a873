"""Validation of names, selectors and pod specs, for the mistakes that are common."""

import re
from collections.abc import Iterable, Iterator

from rollsure.cluster.protocol import StatusCause
from rollsure.core import pods
from rollsure.core.field_schema import REQUIRED
from rollsure.core.objects import Object, dig
from rollsure.embedded.api import refusals, resources

Causes = Iterator[StatusCause]

_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_ENDS = "must start and end with an alphanumeric character"
_NAMES = {
    "label": (
        _LABEL,
        63,
        "a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-',"
        f" and {_ENDS}",
    ),
    "subdomain": (
        rf"{_LABEL}(\.{_LABEL})*",
        253,
        "a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or"
        f" '.', and {_ENDS}",
    ),
    "value": (
        "(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?",
        63,
        "a valid label must be an empty string or consist of alphanumeric characters, '-', '_' or"
        f" '.', and {_ENDS}",
    ),
    "port": (_LABEL, 15, "must contain only alpha-numeric characters (a-z, 0-9), and hyphens (-)"),
}
_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")


def name(field: str, value: str | None, form: str) -> Causes:
    pattern, longest, rule = _NAMES[form]
    if value is None:
        yield refusals.required(field)
    elif len(value) > longest:
        yield refusals.bad_value(field, value, f"must be no more than {longest} characters")
    elif not re.fullmatch(pattern, value):
        yield refusals.bad_value(field, value, rule)


def labels(field: str, found: Object) -> Causes:
    for value in found.values():
        yield from name(field, value, "value")


def port(field: str, value: int) -> Causes:
    if not 1 <= value <= 65535:
        yield refusals.bad_value(field, value, "must be between 1 and 65535, inclusive")


def not_negative(path: str, holder: Object, fields: Iterable[str]) -> Causes:
    for field in fields:
        if holder.get(field, 0) < 0:
            why = "must be greater than or equal to 0"
            yield refusals.bad_value(f"{path}.{field}", holder[field], why)


def selector(path: str, found: Object | None, *more_operators: str) -> Causes:
    for at, item in enumerate(dig(found, "matchExpressions", default=())):
        field, operator = f"{path}.matchExpressions[{at}]", item.get("operator", "")
        if "key" not in item:
            yield refusals.required(f"{field}.key")
        if operator not in (*_OPERATORS, *more_operators):
            yield refusals.bad_value(f"{field}.operator", operator, "not a valid selector operator")


def pod_spec(path: str, spec: Object, claim_templates: Iterable[str] = ()) -> Causes:
    volumes = [volume.get("name") for volume in spec.get("volumes", ())]
    for at, volume in enumerate(spec.get("volumes", ())):
        yield from name(f"{path}.volumes[{at}].name", volume.get("name"), "label")
        if volume.get("name") in volumes[:at]:
            yield refusals.duplicate(f"{path}.volumes[{at}].name", volume.get("name"))
        for source, field in (("persistentVolumeClaim", "claimName"), ("secret", "secretName")):
            if source in volume and field not in volume[source]:
                yield refusals.required(f"{path}.volumes[{at}].{source}.{field}")
    if "containers" not in spec:
        yield refusals.required(f"{path}.containers")
    seen = set()
    for field in ("containers", "initContainers"):
        for at, container in enumerate(spec.get(field, ())):
            yield from _container(f"{path}.{field}[{at}]", container, [*volumes, *claim_templates])
            if container.get("name") in seen:
                yield refusals.duplicate(f"{path}.{field}[{at}].name", container.get("name"))
            seen.add(container.get("name"))
    yield from _placement(path, spec)


def _placement(path: str, spec: Object) -> Causes:
    terms = {"topologySpreadConstraints": spec.get("topologySpreadConstraints", ())}
    for kind in ("podAffinity", "podAntiAffinity"):
        terms[f"affinity.{kind}.{REQUIRED}"] = dig(spec, "affinity", kind, REQUIRED, default=())
    for field, listed in terms.items():
        for at, term in enumerate(listed):
            if "topologyKey" not in term:
                yield refusals.required(f"{path}.{field}[{at}].topologyKey", "can not be empty")
            for part in ("labelSelector", "namespaceSelector"):
                yield from selector(f"{path}.{field}[{at}].{part}", term.get(part))
    steps = "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms"
    for at, term in enumerate(dig(spec, *steps, default=())):
        yield from selector(f"{path}.{'.'.join(steps)}[{at}]", term, "Gt", "Lt")


def _container(path: str, container: Object, volumes: list[str | None]) -> Causes:
    yield from name(f"{path}.name", container.get("name"), "label")
    if "image" not in container:
        yield refusals.required(f"{path}.image")
    for at, item in enumerate(container.get("ports", ())):
        yield from port(f"{path}.ports[{at}].containerPort", item.get("containerPort", 0))
        yield from name(f"{path}.ports[{at}].name", item.get("name", "unnamed"), "port")
    for at, variable in enumerate(container.get("env", ())):
        if "value" in variable and "valueFrom" in variable:
            why = "may not be specified when `value` is not empty"
            yield refusals.bad_value(f"{path}.env[{at}].valueFrom", "", why)
    for at, mount in enumerate(container.get("volumeMounts", ())):
        if mount.get("name") not in volumes:
            yield refusals.absent(f"{path}.volumeMounts[{at}].name", mount.get("name", ""))
    for field in ("livenessProbe", "readinessProbe", "startupProbe"):
        if field in container:
            yield from _probe(f"{path}.{field}", container[field])
    limits = dig(container, "resources", "limits", default={})
    for resource, request in dig(container, "resources", "requests", default={}).items():
        if resource in limits and resources.milli(request) > resources.milli(limits[resource]):
            why = f"must be less than or equal to {resource} limit of {limits[resource]}"
            yield refusals.bad_value(f"{path}.resources.requests", request, why)


def _probe(path: str, probe: Object) -> Causes:
    handlers = [one for one in pods.PROBE_HANDLERS if one in probe]
    if not handlers:
        yield refusals.required(path, "must specify a handler type")
    for extra in handlers[1:]:
        yield refusals.not_allowed(f"{path}.{extra}", "may not specify more than 1 handler type")
    numbers = "initialDelaySeconds", "periodSeconds", "successThreshold", "failureThreshold"
    yield from not_negative(path, probe, numbers)
    if probe["successThreshold"] != 1 and not path.endswith("readinessProbe"):
        yield refusals.bad_value(f"{path}.successThreshold", probe["successThreshold"], "must be 1")
