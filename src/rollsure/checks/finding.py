"""Findings, which the checks report, and the settings that the checks take."""

from dataclasses import dataclass
from enum import StrEnum

from rollsure.core.objects import Object, Ref


class Severity(StrEnum):
    """How serious a finding is. The most serious comes first."""

    ERROR = "error"  # the rollout will surely fail or stall
    WARNING = "warning"
    NOTE = "note"


@dataclass(frozen=True, slots=True)
class Finding:
    rule: str
    severity: Severity
    object: Ref
    file: str
    line: int
    message: str
    fix: str

    def to_json(self) -> Object:
        return {
            "rule": self.rule,
            "severity": self.severity.value,
            "object": str(self.object),
            "file": self.file,
            "line": self.line,
            "message": self.message,
            "fix": self.fix,
        }


@dataclass(frozen=True, slots=True)
class CheckSettings:
    """The settings of the checks. Times are in seconds."""

    ignore: frozenset[str] = frozenset()
    timeout: float | None = None
    ci_limit: float | None = None
    soak: float = 10.0
    rollback_timeout: float | None = None
    verification: float = 0.0
    """The longest that the steps of --verify take together."""
