"""Decides whether a new render of a chart is the version that a revision has already."""

from rollsure.changes.helm.revision import Revision
from rollsure.core.objects import dig


def has_same_input(deployed: Revision, new: Revision) -> bool:
    """Helm's record lacks the subcharts and the post-renderer, so this alone proves nothing."""
    parts = ("templates", "files")
    return (deployed.chart, deployed.values, deployed.labels) == (
        new.chart,
        new.values,
        new.labels,
    ) and all(
        (dig(deployed.record, "chart", part) or None) == (dig(new.record, "chart", part) or None)
        for part in parts
    )


def has_same_output(deployed: Revision, new: Revision, again: Revision | None = None) -> bool:
    """`again` is a second render. A line that differs in it is random, or a time or a number."""
    old, first, second = (_lines(item) for item in (deployed, new, again or new))
    return len(old) == len(first) == len(second) and all(
        was == one or one != other for was, one, other in zip(old, first, second, strict=True)
    )


def _lines(item: Revision) -> list[str]:
    hooks = (hook["manifest"] for hook in item.record.get("hooks") or ())
    return "\n".join([item.record.get("manifest", ""), *hooks]).split("\n")
