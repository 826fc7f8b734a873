"""Words for the figures of a comparison."""

from collections.abc import Callable

from rollsure.core import words
from rollsure.verification.sequential import SequentialTest
from rollsure.verification.tolerance import Tally

_LONGEST_LABEL = 120


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def percent(share: float) -> str:
    return f"{number(100 * share)}%"


def duration(seconds: float) -> str:
    return f"{number(1000 * seconds)} ms" if seconds < 1 else f"{seconds:.1f} s"


def label(text: str) -> str:
    """A route or a status, which the pod chose and which may be of any length."""
    return words.shorten(text, _LONGEST_LABEL)


def for_old_pods(test: SequentialTest) -> str:
    return "before the release" if test.has_baseline else "for the old pods"


def both_sides(test: SequentialTest, source: str, describe: Callable[[Tally], str]) -> list[str]:
    new, old = test.figures_when_worse
    old_pods = "old pods, before the release" if test.has_baseline else "old pods"
    lines = [f"new pods: {describe(new)}, from {source}", f"{old_pods}: {describe(old)}"]
    lines += [
        f"old pod {name} is left out, since it is much worse than the other old pods"
        for name in test.outliers
    ]
    return lines


def unproven(summary: str, test: SequentialTest) -> str:
    """The warning for new pods that look worse, but are not shown to be."""
    summary = summary[0].upper() + summary[1:]
    worse = test.worse_pods
    if worse and len(worse) <= len(test.new_pods) / 2:
        return (
            f"{summary}. This shows only on {words.listing(worse)}, so it did not fail the "
            "release. Check the logs and the node of each pod that is named."
        )
    return (
        f"{summary}. That is too small, too brief or too uncertain to fail the release. "
        "A longer --verify-for or more traffic would give more evidence."
    )
