"""Chooses the timeout that applies to an object."""

from rollsure.core import durations
from rollsure.diagnosis.target import Deadline
from rollsure.operations.policy import RolloutPolicy
from rollsure.readiness.directives import Directives


def after(start: float, seconds: float | None, name: str) -> Deadline | None:
    return Deadline(start + seconds, f"{name} {durations.to_text(seconds)}") if seconds else None


def deadline(
    directives: Directives, policy: RolloutPolicy, *, is_new: bool, written: float, began: float
) -> Deadline | None:
    """An object's own timeouts count from its write, and --timeout from when the wait `began`."""
    own, name = (policy.create_timeout, "create") if is_new else (policy.update_timeout, "update")
    return (
        after(written, directives.timeout, "its timeout annotation of")
        or after(written, own, f"the {name} timeout of")
        or after(began, policy.timeout, "--timeout")
    )
