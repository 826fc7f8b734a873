"""How a run ended."""

from dataclasses import dataclass
from typing import Literal

from rollsure.changes.kept import Kept
from rollsure.checks.finding import Finding
from rollsure.core.causes import Cause
from rollsure.core.errors import Exit, RollsureError
from rollsure.core.objects import Object, Ref
from rollsure.diagnosis.traffic import ProbeReport
from rollsure.readiness.status import State

SCHEMA = 1

Verdict = Literal["ready", "failed", "unknown"]
Rollback = Literal["none", "done", "failed"]


class FailedError(RollsureError):
    """The gate's verdict, on its way up."""

    exit_code = Exit.FAILED

    def __init__(self, cause: Cause, ref: Ref | None = None) -> None:
        super().__init__(
            cause.summary, fix=cause.fix, evidence=cause.evidence, subject=cause.object
        )
        self.code = cause.code
        self.cause = cause
        self.ref = ref


def cause_of(error: RollsureError) -> Cause:
    return error.cause if isinstance(error, FailedError) else Cause.of_error(error)


def verdict_of(error: RollsureError) -> Verdict:
    return "unknown" if error.exit_code in (Exit.TRY_AGAIN, Exit.NEEDS_A_PERSON) else "failed"


@dataclass(frozen=True, slots=True)
class ObjectReport:
    ref: Ref
    state: State = State.UNKNOWN
    message: str = ""
    action: str = ""
    """created, configured, replaced, unchanged or deleted; empty where nothing was sent."""
    cause: Cause | None = None

    def to_json(self) -> Object:
        return {
            **ref_to_json(self.ref),
            "state": self.state.value,
            "message": self.message,
            "action": self.action or None,
            "cause": self.cause.to_json() if self.cause else None,
        }


@dataclass(frozen=True, slots=True, kw_only=True)
class Report:
    verdict: Verdict
    exit_code: int
    seconds: float = 0.0
    rollback: Rollback = "none"
    cause: Cause | None = None
    """The root cause, never a symptom of it."""
    rollback_cause: Cause | None = None
    """Why the rollback failed, or was ruled out."""
    objects: tuple[ObjectReport, ...] = ()
    """Each as it was at the verdict, before any rollback."""
    kept: tuple[Kept, ...] = ()
    restored: tuple[Ref, ...] = ()
    recreated: tuple[Ref, ...] = ()
    """Made anew from their manifests by a rollback, since they had been deleted."""
    removed: tuple[Ref, ...] = ()
    """Deleted by the rollback, or pruned."""
    warnings: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    probe: ProbeReport | None = None
    release: str = ""
    number: int | None = None
    """Of this run's record."""
    is_dry_run: bool = False
    """`restored`, `recreated` and `removed` are then what would be."""

    @classmethod
    def of_error(cls, error: RollsureError) -> "Report":
        """For a run that ended before it reached a cluster."""
        return cls(verdict=verdict_of(error), exit_code=error.exit_code, cause=cause_of(error))

    @property
    def ok(self) -> bool:
        return self.exit_code == Exit.READY

    def raise_for_verdict(self) -> None:
        """Raises FailedError, which holds this report, unless all went well."""
        if self.ok:
            return
        cause = self.cause or Cause(RollsureError.code, "", f"the verdict is {self.verdict}")
        error = FailedError(cause)
        error.report = self
        if self.exit_code in tuple(Exit):
            error.exit_code = Exit(self.exit_code)
        heading = f"{cause.code} {cause.object}".strip()
        for line in filter(
            None, (f"{heading}; rollback: {self.rollback}", *cause.evidence, cause.fix)
        ):
            error.add_note(line)
        raise error

    def to_json(self) -> Object:
        return {
            "schema": SCHEMA,
            "verdict": self.verdict,
            "rollback": self.rollback,
            "seconds": round(self.seconds, 1),
            "release": self.release or None,
            "number": self.number,
            "dry_run": self.is_dry_run,
            "cause": self.cause.to_json() if self.cause else None,
            "rollback_cause": self.rollback_cause.to_json() if self.rollback_cause else None,
            "objects": [item.to_json() for item in self.objects],
            "kept": [{**ref_to_json(item.ref), "reason": item.reason} for item in self.kept],
            "restored": [ref_to_json(ref) for ref in self.restored],
            "recreated": [ref_to_json(ref) for ref in self.recreated],
            "removed": [ref_to_json(ref) for ref in self.removed],
            "warnings": list(self.warnings),
            "probe": self.probe.to_json() if self.probe else None,
            "findings": [finding.to_json() for finding in self.findings],
        }


def ref_to_json(ref: Ref) -> Object:
    return {"kind": ref.kind, "namespace": ref.namespace, "name": ref.name}
