"""The events by which an operation reports its progress. `at` is in seconds since it began."""

from collections.abc import Callable
from dataclasses import dataclass

from rollsure.checks.finding import Finding
from rollsure.core.causes import Cause
from rollsure.core.objects import Ref
from rollsure.operations.report import Report, TargetReport
from rollsure.readiness.rollouts import Counts
from rollsure.readiness.status import State
from rollsure.verification.result import WorkloadVerification


@dataclass(frozen=True, slots=True)
class Notice:
    at: float
    text: str
    is_warning: bool = False


@dataclass(frozen=True, slots=True)
class Checked:
    at: float
    findings: tuple[Finding, ...]


@dataclass(frozen=True, slots=True)
class Phase:
    at: float
    name: str
    """One of apply, canary, verify, smoke-test, rollback, prune and delete.

    A run in waves has the phases check-targets, wave, wave-soak and rollback-waves.
    """
    text: str


@dataclass(frozen=True, slots=True)
class Written:
    at: float
    ref: Ref
    action: str
    """One of created, configured, replaced, unchanged, restored, evicted and deleted."""


@dataclass(frozen=True, slots=True)
class Progress:
    at: float
    ref: Ref
    state: State
    message: str
    counts: Counts | None = None
    clock: str = ""
    """The name of the object's next timeout. It ends at `due`."""
    due: float | None = None


@dataclass(frozen=True, slots=True)
class Diagnosed:
    at: float
    ref: Ref
    cause: Cause | None
    """The cause, or None if the one that was shown earlier has cleared."""
    is_fatal: bool = False
    hope: str = ""
    """Why the problem may still clear by itself."""


@dataclass(frozen=True, slots=True)
class Probed:
    """The probe's totals so far. It is emitted every second."""

    at: float
    sent: int
    failed: int


@dataclass(frozen=True, slots=True)
class Compared:
    """A workload's verification so far. It is emitted every few seconds, and when a step ends."""

    at: float
    verification: WorkloadVerification
    """Its last step is the one that is being watched."""
    due: float | None = None
    """When the step ends at the latest, if that is known yet."""
    warming: int = 0
    """How many new pods do not count yet."""
    is_final: bool = False
    """The step has ended."""


@dataclass(frozen=True, slots=True)
class Finished:
    at: float
    report: Report


@dataclass(frozen=True, slots=True)
class TargetChanged:
    """A target of a run in waves has come to a new stage."""

    at: float
    stage: str
    """One of waiting, checking, running, soaking, rolling-back and done."""
    target: TargetReport
    """Its result so far."""
    due: float | None = None
    """When its soak ends."""


@dataclass(frozen=True, slots=True)
class TargetEvent:
    """An event of one target's own run. Its times count from the start of that run."""

    at: float
    target: str
    event: "Event"


Event = (
    Notice
    | Checked
    | Phase
    | Written
    | Progress
    | Diagnosed
    | Probed
    | Compared
    | Finished
    | TargetChanged
    | TargetEvent
)
Emit = Callable[[Event], None]


def deliver(listener: Emit | None, event: Event) -> str:
    """Returns a warning if the listener raises, since that must not stop a rollout halfway."""
    try:
        if listener is not None:
            listener(event)
    except Exception as error:
        return f"showing progress failed with {type(error).__name__}"
    return ""
