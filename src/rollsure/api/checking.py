"""Every check, on each variant of a release."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from rollsure.checks.finding import Finding, Severity
from rollsure.checks.live_reads import LiveState
from rollsure.checks.run import check
from rollsure.core.errors import Exit
from rollsure.core.manifest import Manifest
from rollsure.core.objects import Object
from rollsure.manifests.read import variants
from rollsure.operations.policy import RolloutPolicy
from rollsure.operations.report import SCHEMA


@dataclass(frozen=True, slots=True, kw_only=True)
class CheckResult:
    verdict: Literal["ready", "failed"]
    """An error fails it, and under a strict policy a warning too."""
    findings: tuple[Finding, ...]
    warnings: tuple[str, ...] = ()
    """What could not be read, and so was not checked."""

    @property
    def exit_code(self) -> int:
        return int(Exit.FAILED if self.verdict == "failed" else Exit.READY)

    def to_json(self) -> Object:
        return {
            "schema": SCHEMA,
            "verdict": self.verdict,
            "findings": [finding.to_json() for finding in self.findings],
            "warnings": list(self.warnings),
        }


def examine(
    manifests: Sequence[Manifest], namespace: str, policy: RolloutPolicy, live: LiveState | None
) -> CheckResult:
    settings = policy.check_settings
    each = (
        check(release, namespace=namespace, settings=settings, live=live)
        for release in variants(manifests)
    )
    found = tuple(dict.fromkeys(finding for listed in each for finding in listed))
    failing = (Severity.ERROR, Severity.WARNING) if policy.strict else (Severity.ERROR,)
    return CheckResult(
        verdict="failed" if any(finding.severity in failing for finding in found) else "ready",
        findings=found,
        warnings=tuple(f"not checked: {why}" for why in live.unread.values()) if live else (),
    )
