"""Reads the targets' records together, to tell which deploys were one run in waves.

Each function takes the records of each target by its name, oldest first.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from rollsure.changes import history
from rollsure.changes.record import Summary
from rollsure.core.errors import InputError

Pasts = Mapping[str, Sequence[Summary]]

# The numbers start again when a release is deleted, so they count only beside a plausible time.
_MOST_SKEW = 3600.0


def _began_after(run: Summary, target: str, deploy: Summary) -> bool:
    """Whether the run found that deploy on the target. The clusters' clocks may differ."""
    found = dict(run.wave_targets)
    if target not in found or deploy.wave_run == run.wave_run:
        return False
    if (number := found[target]) is not None:
        return number >= deploy.number and run.started > deploy.started - _MOST_SKEW
    # The run could not reach the target, so what both found on the others must decide.
    for name, theirs in deploy.wave_targets:
        if (ours := found.get(name)) is not None and theirs is not None and ours != theirs:
            return ours > theirs
    return run.started > deploy.started


def resumed_run(pasts: Pasts, to_change: Sequence[str]) -> str | None:
    """Returns the earlier run that this one finishes, if there is one.

    That run gave one target this version, and nothing has passed since on another that it was to
    change.
    """
    changing = set(to_change)
    done = (past[-1] for name, past in pasts.items() if past and name not in changing)
    for run in _runs(done):
        for name in changing.intersection(run.wave_changes):
            if not (good := history.last_good(pasts[name])) or _began_after(run, name, good):
                return run.wave_run
    return None


class Choice(NamedTuple):
    """What a rollback in waves does with one target."""

    reason_to_skip: str = ""
    to: int | None = None
    """The deploy to return to, where the target's own rollback would choose another."""


def choose_rollbacks(pasts: Pasts) -> dict[str, Choice]:
    """Only a target that shows its latest version goes back. Any other would lose a good one."""
    versions = {name: _versions(past) for name, past in pasts.items()}
    runs = _runs(item for found in versions.values() for item in found)
    return {name: _choose(name, past, versions[name], runs) for name, past in pasts.items()}


def first_targets(pasts: Pasts) -> set[str]:
    """Returns where the targets' latest runs began. Only there is one known that stopped early."""
    latest = (found[-1] for past in pasts.values() if (found := _versions(past)))
    return {item.wave_targets[0][0] for item in latest if item.wave_targets}


def deployed_apart(pasts: Pasts) -> list[str]:
    """Returns the targets whose latest version came without waves, if the others' came in waves."""
    latest = {name: found[-1] for name, past in pasts.items() if (found := _versions(past))}
    apart = [name for name, item in latest.items() if not item.wave_run]
    return apart if len(apart) < len(latest) else []


def _runs(deploys: Iterable[Summary]) -> list[Summary]:
    """Returns a record for each run in waves that had something to change, the latest first."""
    found = {(item.wave_run, item.wave_changes): item for item in deploys if item.wave_changes}
    return sorted(found.values(), key=lambda item: -item.started)


def _versions(past: Sequence[Summary]) -> list[Summary]:
    """Returns the deploys that brought another version, and did not only mend a hand edit.

    After a run in waves, a deploy without waves that rolled itself back does not count either.
    """
    found: list[Summary] = []
    for index, item in enumerate(past):
        good = history.last_good(past[:index])
        is_aside = item.was_undone and not item.wave_run and bool(found and found[-1].wave_run)
        if item.action == "deploy" and not is_aside and not (good and good.digest == item.digest):
            found.append(item)
    return found


def _choose(
    name: str, past: Sequence[Summary], versions: Sequence[Summary], runs: Sequence[Summary]
) -> Choice:
    last = versions[-1] if versions else None
    reached = {item.wave_run for item in past}
    for run in (run for run in runs if run.wave_run not in reached):
        if _began_after(run, name, last) if last else name in dict(run.wave_targets):
            what = "never reached it" if name in run.wave_changes else "had nothing to change here"
            return Choice(f"the last deploy in waves {what}")
    if last is None:
        return Choice()
    if all(item.digest != last.digest for item in history.on_show(past)):
        return Choice("its last deploy is rolled back already")
    is_settled = past[-1].verdict == "ready" or past[-1].was_undone
    if past[-1] is last or last.verdict != "ready" or not is_settled:
        return Choice()
    earlier = history.rollback_target(past[: past.index(last) + 1], to=None, has_drifted=False)
    return Choice(to=earlier.number if earlier else None)


def refuse_unlike(pasts: Pasts, number: int) -> None:
    """Each target counts its own deploys, so one number may stand for different versions."""
    chosen = {n: d for n, past in pasts.items() for d in past if d.number == number and d.wave_run}
    by_run = {deploy.wave_run: name for name, deploy in chosen.items()}
    if len(by_run) > 1 and len({deploy.digest for deploy in chosen.values()}) > 1:
        first, second, *_ = by_run.values()
        raise InputError(
            f"number {number} is not the same deploy on {first} and on {second}",
            fix="Each target counts its own deploys. Find each number with `rollsure releases "
            "--wave`, and roll those targets back one at a time.",
        )
