"""Reads a workload's revisions, and what else tells whether each of them worked."""

from contextlib import suppress

from rollsure.changes import ownership, record, reputation
from rollsure.changes.record import RecordError, Summary
from rollsure.changes.reputation import Reputation
from rollsure.cluster import queries
from rollsure.cluster.errors import ApiError
from rollsure.cluster.protocol import Query
from rollsure.cluster.snapshot import Snapshot
from rollsure.core import kinds, objects, pods, workloads
from rollsure.core.causes import Code
from rollsure.core.errors import ForbiddenError, InputError
from rollsure.core.objects import Object, Ref
from rollsure.diagnosis import diagnose
from rollsure.operations import reading
from rollsure.operations.concurrency import both
from rollsure.operations.records import Records
from rollsure.operations.run import Run
from rollsure.readiness import revisions


def require_rolling(obj: Object, wanted: str) -> None:
    group, kind = objects.group_kind(obj)
    if (group, kind) not in kinds.ROLLING:
        name = ".".join(filter(None, (kind, group)))
        raise InputError(
            f'error retrieving {wanted} for "{name}", '
            f"no visitor method exists for {{{group} {kind}}}",
            fix="Only Deployments, StatefulSets and DaemonSets have revisions.",
        )


async def read_revisions(run: Run, workload: Object) -> list[Object]:
    """Lowest number first."""
    query = next(q for q in queries.for_children([workload]) if q.group_kind != kinds.POD)
    listed = await run.cluster.list(query)
    return [
        one for one in revisions.of(workload, Snapshot(listed.objects)) if revisions.number(one)
    ]


async def running_revision(run: Run, deployment: Object) -> Object | None:
    """The latest with pods, since a pause does not stop renumbering. None if none can be read."""
    try:
        known = await read_revisions(run, deployment)
    except ForbiddenError:
        return None
    return next(reversed([one for one in known if workloads.replicas(one)] or known), None)


async def rate(run: Run, workload: Object, known: list[Object]) -> list[tuple[Object, Reputation]]:
    """What may not be read is left out of the reckoning."""
    query: Query = next(q for q in queries.for_children([workload]) if q.group_kind == kinds.POD)
    found, deploys = await both(reading.list_all(run, [query]), _deploys(run, workload))
    snapshot, now = Snapshot([workload, *known, *found]), run.cluster.now()
    faults = {
        objects.uid(pod): str(symptom.code)
        for pod in found
        if not pods.is_ready(pod)
        for symptom in sorted(diagnose.of_pod(pod, snapshot, now), key=lambda s: s.rank)[::-1]
        if symptom.usual_until <= now and symptom.code is not Code.TIMEOUT
    }
    return [(one, reputation.of(workload, one, snapshot, faults, deploys)) for one in known]


async def _deploys(run: Run, workload: Object) -> list[tuple[Summary, str]]:
    found: list[tuple[Summary, str]] = []
    if (release := ownership.release_of(workload)) is None:
        return found
    key = record.object_key(Ref.of(workload))
    with suppress(ForbiddenError, ApiError, RecordError):
        records = await Records.load(run, release, is_required=True)
        for summary in records.past:
            with suppress(RecordError):
                found.append((summary, records.body(summary).templates.get(key, "")))
    return found
