"""Assumptions about how each image behaves, since no container runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal, Self

from rollsure.core import durations
from rollsure.core.errors import InputError
from rollsure.core.workloads import short_image

Behaviour = Literal["starts", "missing", "crashes", "never-ready"]

_FAULTS: tuple[Behaviour, ...] = ("missing", "crashes", "never-ready")
_FIX = "Write IMAGE=missing, IMAGE=crashes, IMAGE=never-ready or IMAGE=starts-in:20s."


@dataclass(frozen=True, slots=True)
class Assumption:
    image: str  # This is a reference, a repository (any tag) or a glob.
    behaviour: Behaviour = "starts"
    # This is the time from the container's start until it serves, or until a task is done.
    seconds: float = 0.0

    @classmethod
    def parse(cls, text: str) -> Self:
        image, _, behaviour = (part.strip() for part in text.rpartition("="))
        if not image:
            raise InputError(f"the assumption {text!r} is not IMAGE=BEHAVIOUR", fix=_FIX)
        if behaviour in _FAULTS:
            return cls(image, behaviour)
        verb, _, duration = behaviour.partition(":")
        if verb != "starts-in" or not duration:
            raise InputError(f"unknown behaviour {behaviour!r} in {text!r}", fix=_FIX)
        return cls(image, "starts", durations.parse(duration))

    def matches(self, image: str) -> bool:
        short = short_image(image)
        tagged = short.partition("@")[0]
        has_tag = ":" in tagged.rpartition("/")[2]
        names = short, tagged, tagged.rpartition(":")[0] if has_tag else f"{tagged}:latest"
        pattern = short_image(self.image)
        return fnmatchcase(image, self.image) or any(fnmatchcase(one, pattern) for one in names)


def about(image: str, assumptions: Sequence[Assumption]) -> Assumption:
    """Returns the last assumption that matches. Without one, the image starts at once."""
    return next((one for one in reversed(assumptions) if one.matches(image)), Assumption(image))
