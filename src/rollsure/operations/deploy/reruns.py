"""Adds to the objects' plans what follows from all of them: restarts, hooks and change causes."""

import secrets
from collections.abc import Sequence

from rollsure.changes import history, object_plan, restarts
from rollsure.changes.object_plan import ObjectPlan
from rollsure.changes.restarts import EarlierRuns
from rollsure.cluster.protocol import Query
from rollsure.core import kinds
from rollsure.core.causes import Cause
from rollsure.core.objects import Ref, dig
from rollsure.diagnosis import conditions
from rollsure.operations import reading
from rollsure.operations.context import Context
from rollsure.operations.options import Origin
from rollsure.operations.release.records import Records
from rollsure.operations.results import FailedError
from rollsure.readiness.status import State


def earlier_runs(records: Records, plans: Sequence[ObjectPlan], digest: str) -> EarlierRuns:
    """Reads the runs since the last good deploy. `digest` is that of this deploy's manifests."""
    key = next((item.digest_key for item in reversed(records.past) if item.digest_key), "")
    if not key and any(planned.ref.group_kind == kinds.SECRET for planned in plans):
        key = secrets.token_hex(16)
    bodies = [body for _, body in records.readable(history.failed_since_last_deploy(records.past))]
    return EarlierRuns(
        digest=digest,
        digest_key=key,
        before=history.states_before_each(bodies),
        resumed_since=history.resumed_since(records.past, digest),
    )


async def complete(
    context: Context,
    plans: Sequence[ObjectPlan],
    earlier: EarlierRuns,
    origin: Origin,
    *,
    is_install: bool,
) -> list[ObjectPlan]:
    mode = context.policy.restart_on_config
    result, readers = restarts.with_restarts(plans, earlier, mode, context.cluster.now())
    restarted = {planned.ref for planned in result if planned.restarts}
    for reader in readers:
        if reader.workload in restarted:
            context.note(
                f"{reader.workload} reads {reader.config}, which changed, so it is restarted"
            )
        else:
            context.warn(restarts.warning(reader))
    await _warn_of_other_readers(context, plans)
    for planned in result:
        if object_plan.is_held_by_pause(planned):
            raise _paused(planned)
    result = restarts.with_hooks(result, earlier, is_install=is_install)
    return [_with_change_cause(planned, origin) if planned.rolls else planned for planned in result]


async def _warn_of_other_readers(context: Context, plans: Sequence[ObjectPlan]) -> None:
    edited = restarts.config_edits(plans)
    namespaces = sorted({ref.namespace for ref, edit in edited.items() if not edit.is_new})
    around = [
        Query("apps/v1", kind, name) for name in namespaces for _, kind in sorted(kinds.ROLLING)
    ]
    members = {planned.ref for planned in plans}
    for obj in await reading.list_all(context, around):
        is_outside = Ref.of(obj) not in members and restarts.runs_pods(obj)
        if is_outside and (reader := restarts.reader_of(obj, edited)):
            context.warn(f"outside this release, {restarts.warning(reader)}")


def _with_change_cause(planned: ObjectPlan, origin: Origin) -> ObjectPlan:
    """Every new revision gets a change cause, or it would inherit the last one's."""
    if dig(planned.manifest.object, *object_plan.CHANGE_CAUSE) and not origin.is_change_cause_given:
        return planned
    text = origin.change_cause or " by ".join(filter(None, ("rollsure deploy", origin.actor)))
    return planned.with_value(object_plan.CHANGE_CAUSE, text)


def _paused(planned: ObjectPlan) -> FailedError:
    symptom, place = conditions.paused(planned.result), planned.manifest
    cause = Cause(
        symptom.code,
        str(planned.ref),
        symptom.summary,
        symptom.evidence,
        symptom.fix,
        file=place.file,
        line=place.line,
    )
    return FailedError.of_object(cause, planned.ref, "paused", State.SUSPENDED)
