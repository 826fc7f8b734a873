"""The verdict and the exit code follow from a run's values alone."""

import asyncio

import pytest

from rollsure import Cause, FailedError, InputError, Report, UnreachableError
from rollsure.core.errors import SupersededError
from rollsure.core.objects import Ref
from rollsure.diagnosis.target import Role
from rollsure.operations.results import (
    Applied,
    GatedObject,
    GateResult,
    InterruptError,
    ObjectReport,
    RollbackResult,
    RunResult,
)
from rollsure.readiness.status import State

APP, CANARY = (Ref("apps", "Deployment", "shop", name) for name in ("app", "app-canary"))
INTERRUPT = InterruptError(asyncio.CancelledError())
CRASH = FailedError(Cause("CrashLoop", str(APP), "it crashes"), APP)
RULED_OUT = Cause("RollbackRuledOut", "", "rollback is turned off")


def report(result):
    return Report.of(result, seconds=1.0, warnings=(), is_dry_run=False)


@pytest.mark.parametrize(
    ("error", "rollback", "ending"),
    [
        (None, {}, ("ready", 0, None, None)),
        (InputError("bad"), {}, ("failed", 2, "InvalidInput", None)),
        (UnreachableError("lost"), {}, ("unknown", 4, "Unreachable", None)),
        (INTERRUPT, {}, ("unknown", 130, "Interrupted", None)),
        (CRASH, {"status": "done"}, ("failed", 1, "CrashLoop", None)),
        (CRASH, {"cause": RULED_OUT}, ("failed", 3, "CrashLoop", "RollbackRuledOut")),
        (CRASH, {"error": SupersededError("theirs")}, ("unknown", 5, "Superseded", None)),
        (CRASH, {"error": INTERRUPT}, ("failed", 130, "CrashLoop", "Interrupted")),
    ],
)
def test_each_ending(error, rollback, ending):
    found = report(RunResult().ended_by(error).with_rollback(RollbackResult(**rollback)))
    codes = (cause and cause.code for cause in (found.cause, found.rollback_cause))
    assert (found.verdict, found.exit_code, *codes) == ending


def test_an_object_has_its_last_state_and_its_first_action_and_a_canary_is_left_out():
    gated = (
        GatedObject(Role.CANARY, ObjectReport(CANARY, State.READY)),
        GatedObject(Role.CHANGED, ObjectReport(APP, State.READY, "2 of 2 available")),
    )
    written = [ObjectReport(APP, State.PROGRESSING, action=a) for a in ("created", "configured")]
    applied = Applied(written=tuple(written), gate=GateResult(objects=gated))
    result = RunResult(objects=(ObjectReport(APP, State.UNKNOWN, "not applied"),), applied=applied)
    assert report(result).objects == (
        ObjectReport(APP, State.READY, "2 of 2 available", "created"),
    )
