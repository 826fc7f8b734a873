"""`set image`, `set resources` and `scale`: each turns an object into the one that is wanted."""

import copy
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Protocol, Self

from rollsure.changes import content
from rollsure.core import kinds, objects, quantities, words, workloads
from rollsure.core.errors import InputError
from rollsure.core.objects import Object, Ref, dig


class Edit(Protocol):
    @property
    def action(self) -> str:
        """kubectl's word for it: "image updated"."""

    def check(self, found: Sequence[Object]) -> None:
        """Refuses what cannot have been meant, such as a container that none of them has."""

    def apply(self, obj: Object) -> Object: ...

    def describe(self, obj: Object) -> str:
        """The command, as far as it concerns this object, for a change cause."""


def merge_patch(old: Any, new: Any) -> Any:
    if not isinstance(old, dict) or not isinstance(new, dict):
        return new
    changed = [key for key in {**old, **new} if old.get(key) != new.get(key)]
    return {key: merge_patch(old.get(key), new.get(key)) for key in changed}


def matching(obj: Object, pattern: str) -> list[Object]:
    every = workloads.containers(workloads.pod_spec(obj))
    return [item for item in every if fnmatchcase(item.get("name") or "", pattern)]


def require_container(found: Sequence[Object], pattern: str) -> None:
    for obj in found:
        if workloads.template_path(obj) is None:
            raise InputError(
                f"{Ref.of(obj)} has no pod template",
                fix="Name a Deployment, StatefulSet, DaemonSet or CronJob.",
            )
    if not any(matching(obj, pattern) for obj in found):
        names = {item.get("name") or "" for obj in found for item in matching(obj, "*")}
        raise InputError(
            f'unable to find container named "{pattern}"', fix=words.did_you_mean(pattern, names)
        )


def container_flag(pattern: str) -> list[str]:
    return [] if pattern == "*" else ["-c", pattern]


@dataclass(frozen=True, slots=True)
class SetImage:
    images: Mapping[str, str]
    """By container name; `*` stands for every container that is not named."""
    action = "image updated"

    def check(self, found: Sequence[Object]) -> None:
        for name in self.images:
            require_container(found, name)

    def apply(self, obj: Object) -> Object:
        edited = copy.deepcopy(obj)
        for name in sorted(self.images, key=lambda name: name != "*"):
            for container in matching(edited, name):
                container["image"] = self.images[name]
        return edited

    def describe(self, obj: Object) -> str:
        pairs = (f"{name}={image}" for name, image in self.images.items() if matching(obj, name))
        return " ".join(("set image", *pairs))


@dataclass(frozen=True, slots=True)
class SetResources:
    limits: Mapping[str, str] = field(default_factory=dict)
    requests: Mapping[str, str] = field(default_factory=dict)
    containers: str = "*"
    action = "resource requirements updated"

    @classmethod
    def parse(cls, limits: str, requests: str, containers: str = "*") -> Self:
        if not limits and not requests:
            raise InputError(
                "you must specify an update to requests or limits",
                fix="Give --requests or --limits, as in --limits=cpu=200m,memory=512Mi.",
            )
        return cls(_amounts(limits), _amounts(requests), containers)

    def check(self, found: Sequence[Object]) -> None:
        require_container(found, self.containers)

    def apply(self, obj: Object) -> Object:
        edited = copy.deepcopy(obj)
        for container in matching(edited, self.containers):
            for part, amounts in self._parts():
                old = dig(container, "resources", part, default={})
                new = {
                    name: amount
                    for name, amount in amounts.items()
                    if name not in old or quantities.parse(old[name]) != quantities.parse(amount)
                }
                container["resources"] = {**(container.get("resources") or {}), part: old | new}
        return edited

    def describe(self, obj: Object) -> str:
        flags = (
            f"--{part}={','.join(map('='.join, amounts.items()))}"
            for part, amounts in self._parts()
        )
        return " ".join(("set resources", *container_flag(self.containers), *flags))

    def _parts(self) -> list[tuple[str, Mapping[str, str]]]:
        return [part for part in (("limits", self.limits), ("requests", self.requests)) if part[1]]


def _amounts(text: str) -> dict[str, str]:
    amounts = {}
    for item in text.split(",") if text else ():
        if not (found := re.fullmatch(r"\s*([^=\s]+)=([^=]+?)\s*", item)):
            raise InputError(
                f"cannot read {item!r} as RESOURCE=AMOUNT", fix="Write it as cpu=200m,memory=512Mi."
            )
        quantities.parse(found[2])
        amounts[found[1]] = found[2]
    return amounts


@dataclass(frozen=True, slots=True)
class Scale:
    replicas: int
    current_replicas: int | None = None
    resource_version: str = ""
    action = "scaled"

    def check(self, found: Sequence[Object]) -> None:
        if self.replicas < 0:
            raise InputError("the number of replicas cannot be negative", fix="Give 0 or more.")
        if self.resource_version and len(found) > 1:
            raise InputError("cannot use --resource-version with multiple resources")
        for obj in found:
            if objects.group_kind(obj) not in kinds.SERVING - {kinds.DAEMON_SET}:
                raise InputError(
                    f"{Ref.of(obj)} cannot be scaled",
                    fix="Name a Deployment, StatefulSet, ReplicaSet or ReplicationController.",
                )

    def apply(self, obj: Object) -> Object:
        for what, expected, actual in (
            ("replicas", self.current_replicas, workloads.replicas(obj)),
            ("resource version", self.resource_version, dig(obj, "metadata", "resourceVersion")),
        ):
            if expected not in (None, "", actual):
                summary = f"Expected {what} to be {expected}, was {actual}"
                raise InputError(summary, subject=str(Ref.of(obj)))
        return content.with_value(obj, ("spec", "replicas"), self.replicas)

    def describe(self, obj: Object) -> str:
        return f"scale --replicas={self.replicas}"
