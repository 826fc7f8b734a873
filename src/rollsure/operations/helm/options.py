"""The options of an operation on a Helm release, as Helm's flags give them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from rollsure.changes.helm.history import Command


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
