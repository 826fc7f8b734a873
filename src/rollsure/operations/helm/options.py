"""The options of an operation on a Helm release, as Helm's flags give them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from rollsure.changes.helm.history import Command
from rollsure.operations.options import DeployOptions


@dataclass(frozen=True, slots=True, kw_only=True)
class HelmOptions:
    command: Command = "upgrade --install"
    runs_hooks: bool = True
    creates_crds: bool = True
    history_max: int = 10
    """How many revisions stay. 0 keeps them all."""
    labels: Mapping[str, str] = field(default_factory=dict)
    description: str = ""
    shows_notes: bool = True
    keeps_history: bool = False
    ignores_missing: bool = False


def for_chart(options: DeployOptions, name: str) -> DeployOptions:
    """As with Helm, a chart is always pruned, and its objects may be in any namespace."""
    return replace(options, release=name, prune=True, required_namespace=None)
