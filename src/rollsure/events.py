"""What `on_event` is given. Skip the kinds that you do not know: more may be added."""

from rollsure.operations.events import (
    Checked,
    Diagnosed,
    Event,
    Finished,
    Notice,
    Phase,
    Probed,
    Progress,
    Written,
)

__all__ = [
    "Checked",
    "Diagnosed",
    "Event",
    "Finished",
    "Notice",
    "Phase",
    "Probed",
    "Progress",
    "Written",
]
