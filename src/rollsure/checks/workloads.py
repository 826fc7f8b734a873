"""The objects and workloads that the checks look at, with Kubernetes' defaults filled in."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from rollsure.core import kinds, objects, selectors, workloads
from rollsure.core.manifest import FieldPath, Manifest
from rollsure.core.objects import GroupKind, Object, Ref, dig
from rollsure.core.selectors import Selector
from rollsure.core.workloads import Limits
from rollsure.readiness.directives import Directives

Port = tuple[int | str, str]
"""A port's number or name, and its protocol."""


def entries(holder: Object, *path: str) -> Iterator[tuple[int, Object]]:
    """The mappings in a list, each with its position."""
    items = dig(holder, *path)
    return enumerate(items if isinstance(items, list) else ())


def is_count_or_percentage(value: object) -> bool:
    if isinstance(value, str):
        return re.fullmatch(r"[0-9]{1,10}%", value) is not None
    return isinstance(value, int) and value >= 0


def is_zero(limit: int | str) -> bool:
    return not str(limit).strip("0%")


class ContainerSpec(NamedTuple):
    """One container of a pod template, and its path in the manifest."""

    spec: Object
    path: FieldPath

    @property
    def name(self) -> str:
        return str(self.spec.get("name") or "")

    @property
    def ports(self) -> list[Port]:
        return [
            (port[key], port.get("protocol") or "TCP")
            for _, port in entries(self.spec, "ports")
            for key in ("containerPort", "name")
            if port.get(key)
        ]


@dataclass(eq=False)
class Subject:
    """One object of the release."""

    manifest: Manifest
    ref: Ref
    directives: Directives

    @property
    def object(self) -> Object:
        return self.manifest.object

    @property
    def kind(self) -> GroupKind:
        return self.ref.group_kind

    @cached_property
    def spec(self) -> Object:
        found: Object = dig(self.object, "spec", default={})
        return found

    def annotation_path(self, *keys: str) -> tuple[str, str, str]:
        """The place of the first of those annotations that it has."""
        present = objects.annotations(self.object)
        return "metadata", "annotations", next(key for key in keys if key in present)


@dataclass(eq=False)
class Workload(Subject):
    """An object that runs containers."""

    floor: int | None = None  # an autoscaler's minimum size

    @cached_property
    def pod_path(self) -> FieldPath:
        return (*(workloads.template_path(self.object) or ()), "spec")

    @cached_property
    def pod(self) -> Object:
        return workloads.pod_spec(self.object)

    @cached_property
    def labels(self) -> dict[str, str]:
        """Its pods' labels."""
        return objects.labels(workloads.template(self.object))

    @cached_property
    def selector(self) -> Selector:
        if self.kind == kinds.REPLICATION_CONTROLLER:
            return selectors.from_labels(self.spec.get("selector") or self.labels)
        return workloads.selector(self.object)

    @cached_property
    def all_containers(self) -> list[ContainerSpec]:
        return [
            ContainerSpec(spec, (*self.pod_path, field, at))
            for field in ("containers", "initContainers")
            for at, spec in entries(self.pod, field)
        ]

    @cached_property
    def containers(self) -> list[ContainerSpec]:
        """The containers that run for the pod's whole life. Sidecars come last."""
        return [
            one
            for one in self.all_containers
            if one.path[-2] == "containers" or one.spec.get("restartPolicy") == "Always"
        ]

    @cached_property
    def replicas(self) -> int:
        """The fewest pods that it runs. This is 1 for a kind with no replica count."""
        stated = workloads.replicas(self.object)
        return self.floor if stated and self.floor else stated

    @property
    def pods(self) -> str:
        """Its pods as the subject of a sentence, in the singular."""
        if self.kind == kinds.DAEMON_SET:
            return "the pod on each node"
        return "its one pod" if self.replicas == 1 else f"each of its {self.replicas} pods"

    @property
    def strategy_path(self) -> tuple[str, str]:
        return "spec", "strategy" if self.kind == kinds.DEPLOYMENT else "updateStrategy"

    @property
    def strategy(self) -> str:
        return str(dig(self.object, *self.strategy_path, "type") or "RollingUpdate")

    @cached_property
    def stated_limits(self) -> dict[str, int | str]:
        """maxSurge and maxUnavailable, as written or by default. Empty if they do not apply."""
        defaults = {kinds.DEPLOYMENT: ("25%", "25%"), kinds.DAEMON_SET: (0, 1)}.get(self.kind)
        if defaults is None or self.strategy != "RollingUpdate":
            return {}
        return {
            field: dig(self.object, *self.strategy_path, "rollingUpdate", field, default=default)
            for field, default in zip(("maxSurge", "maxUnavailable"), defaults, strict=True)
        }

    @cached_property
    def limits(self) -> Limits | None:
        """A Deployment's rolling limits in pods. None for other kinds and for invalid limits."""
        stated = self.stated_limits.values()
        if self.kind != kinds.DEPLOYMENT or not all(map(is_count_or_percentage, stated)):
            return None
        if all(map(is_zero, stated)):
            return None
        return workloads.rolling_limits({"spec": {**self.spec, "replicas": self.replicas}})
