"""Helm's rules for hooks: their events, their order and their delete policies."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from rollsure.changes import content
from rollsure.changes.hooks import runs_once
from rollsure.core import hook_annotations, objects
from rollsure.core.manifest import Manifest
from rollsure.core.objects import Object

Operation = Literal["install", "upgrade", "rollback", "delete"]
Policy = Literal["before-hook-creation", "hook-succeeded", "hook-failed"]
_WEIGHT = ("metadata", "annotations", "helm.sh/hook-weight")


@dataclass(frozen=True, slots=True)
class Hook:
    manifest: Manifest
    place: int = 0
    """Its index among the hooks of Helm's record."""

    @property
    def events(self) -> list[str]:
        return self._listed(hook_annotations.HELM)

    @property
    def weight(self) -> int:
        return int(objects.dig(self.manifest.object, *_WEIGHT) or 0)

    @property
    def policies(self) -> list[str]:
        return self._listed("helm.sh/hook-delete-policy") or ["before-hook-creation"]

    def has(self, policy: Policy) -> bool:
        return policy in self.policies

    @property
    def is_run(self) -> bool:
        """True for a Job, or what works like one. It is awaited, and is always made anew."""
        return runs_once(self.manifest.object)

    def _listed(self, key: str) -> list[str]:
        text = objects.annotations(self.manifest.object).get(key) or ""
        return hook_annotations.split(str(text).lower())


def with_valid_weight(manifest: Manifest) -> Manifest:
    """Helm reads a weight that is no whole number as zero, where a deploy would refuse it."""
    try:
        int(objects.dig(manifest.object, *_WEIGHT) or 0)
    except (TypeError, ValueError):
        return replace(manifest, object=content.with_value(manifest.object, _WEIGHT, "0"))
    return manifest


class HookRun(NamedTuple):
    """What Helm's record says of a hook's last run."""

    hook: Hook
    started: float
    ended: float
    has_passed: bool


@dataclass(frozen=True, slots=True)
class Hooks:
    """The hooks of one operation on a release."""

    operation: Operation
    of_chart: Sequence[Hook] = ()
    staying: Sequence[Object] = field(default=(), repr=False)
    """The release's other objects, with their namespaces. They may need a hook's object."""

    @property
    def before(self) -> list[Hook]:
        return _in_order(self.of_chart, f"pre-{self.operation}")

    @property
    def after(self) -> list[Hook]:
        return _in_order(self.of_chart, f"post-{self.operation}")

    @property
    def due(self) -> list[Hook]:
        """Each hook that runs, once."""
        return list({id(hook): hook for hook in (*self.before, *self.after)}.values())


def _in_order(hooks: Iterable[Hook], event: str) -> list[Hook]:
    """Hooks of one weight and name keep the record's order, which is by kind."""
    due = (hook for hook in hooks if event in hook.events)
    return sorted(due, key=lambda hook: (hook.weight, objects.name(hook.manifest.object)))
