"""Decides when failures stop the waves, and which exit code is the gravest."""

from collections.abc import Collection

from rollsure.core.errors import Exit

WAVE_FAILED = "WaveFailed"
"""The cause on record for a target that passed, and was rolled back since another failed."""

# A target in a state that nobody knows is graver than one that failed and was restored.
_BY_GRAVITY = (
    *(Exit.READY, Exit.BAD_INPUT, Exit.FAILED),
    *(Exit.TRY_AGAIN, Exit.NEEDS_A_PERSON, Exit.LEFT_BROKEN),
)


def must_stop(failed_waves: Collection[int], max_failures: int) -> bool:
    """`failed_waves` has the wave of each target that has ended without being ready."""
    return 1 in failed_waves or len(failed_waves) > max_failures


def gravity(exit_code: int) -> int:
    """A higher number is graver. The code of a signal is the gravest."""
    return _BY_GRAVITY.index(exit_code) if exit_code in _BY_GRAVITY else len(_BY_GRAVITY)
