"""Causes: what can be wrong with a rollout, and the code for each."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from rollsure.core import durations, words
from rollsure.core.errors import InputError, RollsureError
from rollsure.core.objects import Object


class Code(StrEnum):
    """The cause codes, in order of blame. If several show at once, the earlier is the cause."""

    REJECTED = "Rejected"
    PAUSED = "Paused"
    INVALID_IMAGE_NAME = "InvalidImageName"
    IMAGE_NOT_FOUND = "ImageNotFound"
    IMAGE_PULL_DENIED = "ImagePullDenied"
    JOB_FAILED = "JobFailed"
    SIDECAR_STILL_RUNNING = "SidecarStillRunning"
    CANNOT_START = "CannotStart"
    OUT_OF_MEMORY = "OutOfMemory"
    PODS_REJECTED = "PodsRejected"
    VOLUME_UNAVAILABLE = "VolumeUnavailable"
    UNSCHEDULABLE = "Unschedulable"
    IMAGE_PULL_FAILING = "ImagePullFailing"
    MISSING_CONFIG = "MissingConfig"
    KILLED_BY_PROBE = "KilledByProbe"
    CRASH_LOOP = "CrashLoop"
    READINESS_FAILING = "ReadinessFailing"
    NODE_NOT_READY = "NodeNotReady"
    STUCK_TERMINATING = "StuckTerminating"
    QUOTA_EXCEEDED = "QuotaExceeded"
    NO_PODS = "NoPods"
    NO_ENDPOINTS = "NoEndpoints"
    CONDITION_NOT_MET = "ConditionNotMet"
    NO_LOAD_BALANCER = "NoLoadBalancer"
    PROBE_FAILED = "ProbeFailed"
    ERROR_RATE_UP = "ErrorRateUp"
    LATENCY_UP = "LatencyUp"
    ERROR_LOGS_UP = "ErrorLogsUp"
    METRIC_FAILED = "MetricFailed"
    SMOKE_TEST_FAILED = "SmokeTestFailed"
    TIMEOUT = "Timeout"


REGRESSIONS = (Code.ERROR_RATE_UP, Code.LATENCY_UP, Code.ERROR_LOGS_UP, Code.METRIC_FAILED)
"""The causes that say that ready pods serve worse than the old ones."""


@dataclass(frozen=True, slots=True)
class Cause:
    """What went wrong with one object, with the evidence and a fix."""

    code: str
    """A Code, or the code of the error that ended the run."""
    object: str
    summary: str
    evidence: tuple[str, ...] = ()
    fix: str = ""
    changed: tuple[str, ...] = ()
    """What this revision changed in the pod template."""
    clock: str = ""
    """The timeout that ended the wait, if one did."""
    file: str = ""
    line: int = 0

    @classmethod
    def of_error(cls, error: RollsureError) -> "Cause":
        return cls(error.code, error.subject, error.summary, error.evidence, error.fix)

    def to_json(self) -> Object:
        return {
            "code": str(self.code),
            "object": self.object,
            "summary": self.summary,
            "evidence": list(self.evidence),
            "fix": self.fix,
            "changed": list(self.changed),
            "clock": self.clock or None,
            "file": self.file or None,
            "line": self.line or None,
        }


def parse_code(text: str) -> Code:
    try:
        return Code(text)
    except ValueError:
        raise InputError(
            f"{text!r} is not a cause", fix=words.did_you_mean(text, list(Code))
        ) from None


def parse_patience(items: Iterable[str]) -> dict[Code, float]:
    """Reads `CODE=DURATION` items, each of which may be a list with commas."""
    patience = {}
    for item in filter(None, (part.strip() for text in items for part in text.split(","))):
        code, equals, duration = item.partition("=")
        if not equals:
            raise InputError(
                f"cannot read the patience {item!r}",
                fix="Write it as CODE=DURATION, such as ImageNotFound=2m.",
            )
        patience[parse_code(code.strip())] = durations.parse(duration.strip())
    return patience
