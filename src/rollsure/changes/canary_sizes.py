"""How many pods each step of a canary has."""

import math
import re
from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import pairwise

from rollsure.core.errors import InputError

DEFAULT_PODS = 2
"""With two pods, a fault of one pod or its node can be told from a fault of the version."""

_STEP = re.compile(r"[1-9][0-9]{0,4}|(100|[1-9][0-9]?|[0-9]{1,2}\.[0-9]{1,3})%")
_HOW = "Give counts of pods or shares of all pods, the smallest first, such as 1,25%,50%."


def parse(texts: Iterable[str]) -> tuple[str, ...]:
    """Reads steps such as 1 and 25%. Each text may be a list with commas."""
    steps = tuple(part.strip() for text in texts for part in text.split(","))
    for step in steps:
        if not _STEP.fullmatch(step) or not _number(step):
            raise InputError(f"cannot read {step!r} as the size of a step", fix=_HOW)
    for is_share in (False, True):
        for earlier, later in pairwise(s for s in steps if s.endswith("%") == is_share):
            if _number(later) <= _number(earlier):
                raise InputError(f"the step {later} is no larger than {earlier}", fix=_HOW)
    return steps


def beside(steps: Sequence[str], old_pods: int) -> list[int]:
    """Returns the sizes of a canary that runs beside all the old pods, as a Deployment's does."""

    def pods(step: str) -> int:
        if not step.endswith("%"):
            return int(step)
        share = _number(step) / 100
        return min(old_pods, math.ceil(old_pods * share / (1 - share)))

    # The rollout itself is the step to 100%.
    return _growing([pods(step) for step in steps if step != "100%"] or [DEFAULT_PODS])


def among(steps: Sequence[str], replicas: int) -> list[int]:
    """Returns the sizes of a canary that replaces old pods, as a StatefulSet's does.

    One old pod always stays, to compare with.
    """
    wanted = [
        math.ceil(replicas * _number(step) / 100) if step.endswith("%") else int(step)
        for step in steps
        if step != "100%"
    ]
    return _growing(min(pods, replicas - 1) for pods in wanted or [1])


def _number(step: str) -> Fraction:
    return Fraction(step.removesuffix("%"))


def _growing(sizes: Iterable[int]) -> list[int]:
    """Leaves out each step that would add no pod."""
    kept = [0]
    for size in sizes:
        if size > kept[-1]:
            kept.append(size)
    return kept[1:]
