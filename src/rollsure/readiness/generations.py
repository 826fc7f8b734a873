"""`observedGeneration` and its variants: which generation of the spec a status describes."""

import re
from typing import Any

from rollsure.core.objects import Object, dig

_MARKERS = (
    "observedGeneration",
    "lastObservedGeneration",
    "reconciledGeneration",
    "lastReconciledGeneration",
    "syncedGeneration",
    "lastSyncedGeneration",
    "appliedGeneration",
    "lastAppliedGeneration",
    "processedGeneration",
    "lastGeneration",
)
_NUMBER = re.compile(r"-?[0-9]{1,18}")


def whole_number(value: Any) -> int | None:
    """An integer however it was written: some controllers keep theirs in strings."""
    if isinstance(value, bool):
        return None
    if isinstance(value, int):
        return value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return int(value) if isinstance(value, str) and _NUMBER.fullmatch(value) else None


def of_status(obj: Object) -> int | None:
    for key in _MARKERS:
        if (found := whole_number(dig(obj, "status", key))) is not None:
            return found
    # External Secrets writes GENERATION-HASH at each sync; a secret that syncs once never moves on.
    version = dig(obj, "status", "syncedResourceVersion")
    never = dig(obj, "spec", "refreshInterval") in ("0", "0s", "0m", "0h")
    once = never or dig(obj, "spec", "refreshPolicy") == "CreatedOnce"
    if isinstance(version, str) and "-" in version and not once:
        return whole_number(version.partition("-")[0])
    return None


def of_condition(condition: Object) -> int | None:
    # Generations start at 1, so 0 is a field that the controller never fills in.
    return whole_number(condition.get("observedGeneration")) or None


def lag(obj: Object, observed: int | None) -> str:
    """Words for how far `observed` is behind the generation, or "" if it is not known to be."""
    generation = whole_number(dig(obj, "metadata", "generation"))
    if observed is None or generation is None or observed >= generation:
        return ""
    if observed < 1:
        return f"does not describe generation {generation} yet"
    return f"describes generation {observed}, not {generation}"


def condition_lag(obj: Object, condition: Object) -> str:
    """`lag` for a condition. It uses the condition's own generation, or else the status's."""
    return lag(obj, of_condition(condition) or of_status(obj))


def latest(entries: list[Object]) -> Object:
    """The newest of some conditions of one type. Some controllers append instead of replacing."""
    return max(reversed(entries), key=lambda entry: (of_condition(entry) or 0, changed(entry)))


def changed(condition: Object) -> str:
    """When it last changed. RFC 3339 times in UTC sort as text."""
    times = (condition.get(key) for key in ("lastTransitionTime", "lastUpdateTime"))
    return max((time for time in times if isinstance(time, str)), default="")
