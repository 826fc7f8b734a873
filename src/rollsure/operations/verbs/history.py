"""`history`: a workload's revisions, and what each changed."""

from dataclasses import dataclass

from rollsure.changes import rollout_verbs
from rollsure.changes.reputation import Reputation
from rollsure.cluster.errors import ApiError
from rollsure.cluster.protocol import Cluster
from rollsure.core import diff, objects
from rollsure.core.errors import ForbiddenError, InputError
from rollsure.core.objects import Object
from rollsure.operations import events
from rollsure.operations.run import Run
from rollsure.operations.verbs import past
from rollsure.operations.verbs.results import Outcome
from rollsure.operations.verbs.targets import Targets, find
from rollsure.readiness import revisions


@dataclass(frozen=True, slots=True)
class Revision:
    number: int
    object: Object
    """The ReplicaSet or ControllerRevision."""
    change_cause: str
    is_current: bool
    follows: int | None
    """The revision before it that is still kept."""
    changes: tuple[str, ...]
    """To the pod template, since that revision."""
    inherited_from: int | None
    """An older revision with the same change cause: nobody wrote one for this."""
    reputation: Reputation | None


@dataclass(frozen=True, slots=True)
class History:
    workload: Object
    revisions: tuple[Revision, ...]
    """Lowest number first."""


async def history(
    cluster: Cluster,
    targets: Targets,
    *,
    revision: int = 0,
    rated: bool = False,
    emit: events.Emit | None = None,
) -> Outcome[History]:
    """`rated`: also reads the pods and the release's records, for each revision's reputation."""
    if revision < 0:
        raise InputError(f"revision must be a positive integer: {revision}")
    run = Run(cluster, None, emit)
    found = await find(cluster, targets)
    outcome = Outcome[History](errors=found.errors)
    for workload in found.objects:
        try:
            past.require_rolling(workload, "history")
            entries = await _entries(run, workload, rated)
            chosen = tuple(entry for entry in entries if revision in (0, entry.number))
            if entries and not chosen:
                raise InputError("unable to find the specified revision")
            outcome.results.append(History(workload, chosen))
        except (InputError, ApiError, ForbiddenError) as error:
            outcome.errors.append(error)
    return outcome


async def _entries(run: Run, workload: Object, rated: bool) -> list[Revision]:
    known = await past.read_revisions(run, workload)
    ratings = await past.rate(run, workload, known) if rated else [(one, None) for one in known]
    # A revision that is used again gets a new number, so age tells whose cause it was.
    authors: dict[str, int] = {}
    for one in sorted(known, key=lambda one: (objects.created(one), _first_number(one))):
        authors.setdefault(rollout_verbs.change_cause(one), revisions.number(one))
    entries = []
    for before, (one, reputation) in zip([None, *known], ratings, strict=False):
        number, cause = revisions.number(one), rollout_verbs.change_cause(one)
        changes = diff.template_changes(revisions.template(before or one), revisions.template(one))
        entries.append(
            Revision(
                number=number,
                object=one,
                change_cause=cause,
                is_current=rollout_verbs.is_current(workload, one),
                follows=revisions.number(before) if before else None,
                changes=tuple(map(run.redactor.scrub, changes)),
                inherited_from=authors[cause] if cause and authors[cause] != number else None,
                reputation=reputation,
            )
        )
    return entries


def _first_number(revision: Object) -> int:
    earlier = objects.annotations(revision).get("deployment.kubernetes.io/revision-history", "")
    first = earlier.partition(",")[0]
    return int(first) if first.isdecimal() else revisions.number(revision)
