"""Input limits: the most bytes, objects and levels of nesting that one run accepts."""

from dataclasses import dataclass

from rollsure.core.errors import InputError

MOST_BYTES = 256 * 2**20
MOST_OBJECTS = 50_000
DEEPEST = 200

_SPLIT = "Split it into several releases."


def too_deep(place: str) -> InputError:
    return InputError(
        f"{place}: nesting is deeper than the limit of {DEEPEST} levels",
        fix="Flatten the value, or store it as a string.",
    )


def too_aliased(place: str) -> InputError:
    return InputError(
        f"{place}: YAML aliases expand too far (the limit is {MOST_BYTES >> 20} MiB, "
        "and less for a document that is nearly all aliases)",
        fix="Don't build anchors out of many aliases to other anchors.",
    )


def check_count(count: int, place: str) -> None:
    if count > MOST_OBJECTS:
        raise InputError(
            f"{place}: the input holds more than the limit of {MOST_OBJECTS:,} objects", fix=_SPLIT
        )


@dataclass(slots=True)
class Budget:
    """The bytes that a run may still read. What YAML aliases expand to counts too."""

    left: int = MOST_BYTES

    def check(self, size: int, name: str) -> None:
        if size > self.left:
            raise InputError(
                f"{name}: the input is larger than the limit of {MOST_BYTES >> 20} MiB", fix=_SPLIT
            )

    def spend(self, size: int, name: str) -> None:
        self.check(size, name)
        self.left -= size
