"""The events that `on_event` receives. Skip any kind that you do not know: more may be added."""

from rollsure.operations.events import (
    Checked,
    Compared,
    Diagnosed,
    Event,
    Finished,
    Notice,
    Phase,
    Probed,
    Progress,
    TargetChanged,
    TargetEvent,
    Written,
)

__all__ = [
    "Checked",
    "Compared",
    "Diagnosed",
    "Event",
    "Finished",
    "Notice",
    "Phase",
    "Probed",
    "Progress",
    "TargetChanged",
    "TargetEvent",
    "Written",
]
