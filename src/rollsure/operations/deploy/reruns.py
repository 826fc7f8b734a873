"""Adds to a deploy's steps what follows from all of them: restarts, hooks and change causes."""

import secrets
from collections.abc import Sequence

from rollsure.changes import history, reruns, restarts, steps
from rollsure.changes.reruns import EarlierRuns
from rollsure.changes.steps import Step
from rollsure.cluster.protocol import Query
from rollsure.core import kinds
from rollsure.core.causes import Cause
from rollsure.core.objects import Ref, dig
from rollsure.diagnosis import conditions
from rollsure.operations import reading
from rollsure.operations.options import DeployOptions
from rollsure.operations.records import Records
from rollsure.operations.report import FailedError
from rollsure.operations.run import Run
from rollsure.readiness.status import State


def earlier_runs(records: Records, found: Sequence[Step], digest: str) -> EarlierRuns:
    """`digest` is that of this deploy's manifests."""
    key = next((item.digest_key for item in reversed(records.past) if item.digest_key), "")
    if not key and any(step.ref.group_kind == kinds.SECRET for step in found):
        key = secrets.token_hex(16)
    bodies = [body for _, body in records.readable(history.failed_since_last_deploy(records.past))]
    return EarlierRuns(
        digest=digest,
        digest_key=key,
        before=history.states_before_each(bodies),
        resumed_since=history.resumed_since(records.past, digest),
    )


async def complete(
    run: Run,
    found: Sequence[Step],
    earlier: EarlierRuns,
    options: DeployOptions,
    *,
    is_install: bool,
) -> list[Step]:
    mode = run.policy.restart_on_config
    result, readers = reruns.with_restarts(found, earlier, mode, run.cluster.now())
    restarted = {step.ref for step in result if step.restarts}
    for reader in readers:
        if reader.workload in restarted:
            run.note(f"{reader.workload} reads {reader.config}, which changed, so it is restarted")
        else:
            run.warn(restarts.warning(reader))
    await _warn_of_other_readers(run, found)
    for step in result:
        if steps.is_held_by_pause(step):
            raise _paused(run, step)
    result = reruns.with_hooks(result, earlier, is_install=is_install)
    return [_with_change_cause(step, options) if step.rolls else step for step in result]


async def _warn_of_other_readers(run: Run, found: Sequence[Step]) -> None:
    edited = reruns.config_edits(found)
    namespaces = sorted({ref.namespace for ref, edit in edited.items() if not edit.is_new})
    around = [
        Query("apps/v1", kind, name) for name in namespaces for _, kind in sorted(kinds.ROLLING)
    ]
    members = {step.ref for step in found}
    for obj in await reading.list_all(run, around):
        is_outside = Ref.of(obj) not in members and reruns.runs_pods(obj)
        if is_outside and (reader := restarts.reader(obj, edited)):
            run.warn(f"outside this release, {restarts.warning(reader)}")


def _with_change_cause(step: Step, options: DeployOptions) -> Step:
    """Set on every new revision, which would otherwise inherit the last one's."""
    origin = options.origin
    if dig(step.manifest.object, *steps.CHANGE_CAUSE) and not origin.is_change_cause_given:
        return step
    text = origin.change_cause or " by ".join(filter(None, ("rollsure deploy", origin.actor)))
    return step.with_value(steps.CHANGE_CAUSE, text)


def _paused(run: Run, step: Step) -> FailedError:
    symptom, place = conditions.paused(step.result), step.manifest
    cause = Cause(
        symptom.code,
        str(step.ref),
        symptom.summary,
        symptom.evidence,
        symptom.fix,
        file=place.file,
        line=place.line,
    )
    run.record(step.ref, State.SUSPENDED, "paused")
    run.blame(step.ref, cause)
    return FailedError(cause, step.ref)
