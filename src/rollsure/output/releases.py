"""The output of `releases`: a table of deploys for each release."""

from rollsure.changes.record import Summary
from rollsure.core import durations, objects, words
from rollsure.operations.release.list import ReleaseHistory, ReleaseList
from rollsure.output.text import columns, plain, read_from

_HEADINGS = ("WHEN", "WHO", "COMMIT", "VERDICT", "TOOK", "CHANGE-CAUSE")
_ROLLBACK_NOTES = {"done": ", rolled back", "failed": ", rollback failed"}


def render(found: ReleaseList) -> list[str]:
    lines = [] if found.releases else ["", "No releases found."]
    for history in found.releases:
        release, holder = history.release, history.holder
        lock = (
            f"locked by {holder.identity} since {objects.format_time(holder.since)}"
            if holder
            else "not locked"
        )
        kind, first = ("Helm release", "REVISION") if release.is_helm else ("release", "DEPLOY")
        lines += ["", plain(f"{kind} {release.name} in {release.namespace}, {lock}")]
        lines += columns(
            [(first, *_HEADINGS), *(_row(history, deploy) for deploy in history.deploys)]
        )
    return [*lines[1:], *read_from(found.location)]


def _row(history: ReleaseHistory, deploy: Summary) -> tuple[object, ...]:
    verdict = history.verdict(deploy)
    if verdict != "ready":
        verdict += f" ({deploy.cause})" if deploy.cause else ""
        verdict += _ROLLBACK_NOTES.get(deploy.rollback, "")
    return (
        deploy.number,
        objects.format_time(deploy.started),
        deploy.actor or "-",
        deploy.commit[:8] or "-",
        verdict,
        "-" if deploy.seconds is None else durations.to_text(deploy.seconds),
        words.shorten(deploy.change_cause, 72) or "-",
    )
