"""What one deploy is asked to do, as opposed to how a team gates them all."""

from dataclasses import dataclass

from rollsure.changes.canary import Canary
from rollsure.changes.hand_edits import HandEdits
from rollsure.operations.probe.settings import Probe


@dataclass(frozen=True, slots=True)
class Origin:
    """Who deploys what, for the record and the lock."""

    actor: str = ""
    commit: str = ""
    change_cause: str = ""
    is_change_cause_given: bool = False
    """It was asked for outright, so it wins over a manifest's own."""


@dataclass(frozen=True, slots=True, kw_only=True)
class DeployOptions:
    release: str | None = None
    required_namespace: str | None = None
    """A manifest that names another namespace is an error."""
    prune: bool = False
    adopt: bool = False
    force_conflicts: bool = False
    fail_on_drift: bool = False
    hand_edits: HandEdits | None = None
    """Set for the `rollback` command, which also takes out what people added."""
    probe: Probe | None = None
    canary: Canary | None = None
    origin: Origin = Origin()
