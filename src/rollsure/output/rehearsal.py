"""The output of `rehearse`: the heading of each deploy, and the notes at the end."""

from collections.abc import Iterable, Iterator

from rollsure.core import words
from rollsure.operations.plan.rehearse import Rehearsal
from rollsure.output.text import plain

CAVEAT = "This was a rehearsal on a cluster in memory: no container ran, and times are virtual."


def opening(name: str, number: int, total: int) -> list[str]:
    position = f" ({number} of {total})" if total > 1 else ""
    heading = plain(f"== Rehearsing {name}{position}, in virtual time")
    return ["", heading] if number > 1 else [heading]


def caveats(rehearsal: Rehearsal) -> list[str]:
    kinds = words.listing(rehearsal.not_modelled, most=30)
    lines = [
        "",
        CAVEAT,
        *rows("Assumed", rehearsal.assumed),
        *rows("Not modelled", [kinds and f"{kinds} (stored, and not awaited)"]),
        *rows("Skipped", [words.listing(rehearsal.skipped) and _skipped(rehearsal)]),
        *rows("Warning", [f"--assume {image} matches no image" for image in rehearsal.unused]),
    ]
    return [plain(line) for line in lines]


def rows(label: str, values: Iterable[str]) -> Iterator[str]:
    for index, value in enumerate(filter(None, values)):
        yield f"  {'' if index else label:<13} {value}"


def _skipped(rehearsal: Rehearsal) -> str:
    return f"{words.listing(rehearsal.skipped)} (--keep-going deploys after a failure)"
