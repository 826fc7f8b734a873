"""Through any sequence of commands in waves, every promise in wave_promises.py holds.

ROLLSURE_SEEDS=2000 runs the long mode; ROLLSURE_SEEDS=417:418 replays one seed.
"""

import itertools
from dataclasses import replace
from functools import cache
from unittest import mock

import pytest

from rollsure.changes import destruction
from rollsure.changes.waves import failures, history
from rollsure.embedded import clock
from rollsure.operations.deploy import run as single
from rollsure.operations.deploy.plan import DeployPlan
from rollsure.operations.release.lock import Lock
from rollsure.operations.results import RollbackResult
from rollsure.operations.waves import deploy, health, report, undo
from rollsure.operations.waves.run import WaveRunner
from tests.simulation import seeds
from tests.simulation import wave_promises as promises
from tests.simulation.sequence import BrokenPromiseError
from tests.simulation.test_sequences import returning
from tests.simulation.wave_sequence import WaveSequence
from tests.simulation.wave_troubles import Trouble

_SEEDS = 12
_RARE_SEEDS = (19, 29, 40)
"""In these, a person acts on a target that has passed."""


def play(seed):
    sequence, serials = WaveSequence(seed), itertools.count()

    def token(size):
        # Runs and locks need names of their own. The digests' key, which is longer, names pods.
        return f"{next(serials) if size < 16 else 0:0{2 * size}x}"

    try:
        with mock.patch("secrets.token_hex", token):
            clock.run(sequence.play(), horizon=20000)
    except Exception as error:
        error.add_note("\n".join(sequence.story))
        raise
    return sequence


@cache
def met_by(seed):
    return play(seed).met


@pytest.mark.parametrize("seed", seeds.chosen(default=_SEEDS))
def test_every_promise_holds(seed):
    met_by(seed)


def test_the_seeds_do_meet_each_step_each_ending_and_each_trouble():
    steps = "deploy rerun roll_back deploy_to_one edit_by_hand write_secret"
    endings = [f"deploy: {how}" for how in ("exit 0", "exit 1", "exit 4", "exit 5")]
    deaths = ("killed while soaking", "interrupted while running", "killed while rolling-back")
    unmet = {*steps.split(), *endings, *deaths, "rollback: exit 0", "undone", *Trouble}
    for seed in (*_RARE_SEEDS, *range(_SEEDS)):
        unmet -= met_by(seed).keys() if unmet else set()
    assert not unmet


def ignoring(**policy):
    """The runner gets these settings in place of the command's."""
    start = WaveRunner.__init__

    def init(self, targets, given, *rest):
        start(self, targets, replace(given, **policy), *rest)

    return WaveRunner, "__init__", init


async def going_on_after_a_refusal(self, *arguments, check=WaveRunner.check, **keywords):
    await check(self, *arguments, **keywords)
    return True


async def all_in_one_wave(self, action, _before_later_wave=None):
    await self._run_wave(self.included, action)


async def only_in_the_soak(self, target, seconds, watch=deploy._WaveDeploy._watch):
    if seconds:
        await watch(self, target, seconds)


def blaming_any_error(self, target, context, result, note="", end=deploy._WaveDeploy._end):
    if result.error:
        self._blamed[target.name] = context.report(result).cause
    end(self, target, context, result, note)


# For each rule: what takes it out, the promise that must then break, and the first seed to try.
WITHOUT = {
    "stopping at a failed dry run": (
        (WaveRunner, "check", going_on_after_a_refusal),
        promises.nothing_is_written_before_every_dry_run,
        5,
    ),
    "the order of the waves": (
        (WaveRunner, "run_waves", all_in_one_wave),
        promises.a_wave_waits_for_the_one_before,
        0,
    ),
    "the soak": (ignoring(wave_soak=0), promises.a_wave_waits_for_the_soak, 1),
    "starting the soak again": (
        (health._Watcher, "_note", mock.AsyncMock(return_value=health.Next.ACCEPT_RESULT)),
        promises.a_wave_waits_for_the_soak,
        82,
    ),
    "the look at earlier waves": (
        (deploy._WaveDeploy, "_watch", only_in_the_soak),
        promises.a_wave_waits_for_the_soak,
        19,
    ),
    "max_parallel": (ignoring(max_parallel=10), promises.no_more_than_max_parallel_run_at_once, 9),
    "max_failures": (ignoring(max_failures=0), promises.a_tolerated_failure_stops_nothing, 2),
    "tolerating nothing in the first wave": (
        (failures, "must_stop", lambda failed, most: len(failed) > most),
        promises.no_target_starts_after_the_stop,
        8,
    ),
    "a target's own rollback": (
        (single, "roll_back", mock.AsyncMock(return_value=RollbackResult())),
        promises.a_failed_target_is_restored,
        0,
    ),
    "making again what was pruned": (
        (undo, "_with_pruned", lambda _context, _plan, applied: (applied, set())),
        promises.the_waves_are_rolled_back,
        20,
    ),
    "undoing the last wave first": (
        (deploy, "reversed", list),
        promises.the_last_wave_is_rolled_back_first,
        29,
    ),
    "undoing only with blame": (
        (deploy._WaveDeploy, "_end", blaming_any_error),
        promises.only_a_fault_of_the_version_undoes_a_target,
        21,
    ),
    "passing over a finished target's Jobs": (
        (DeployPlan, "repeated_runs", returning(set())),
        promises.a_target_that_has_the_version_is_left_alone,
        3,
    ),
    "choosing the targets of a rollback": (
        (history, "choose_rollbacks", lambda pasts: dict.fromkeys(pasts, history.Choice())),
        promises.a_rollback_never_goes_a_deploy_too_far,
        19,
    ),
    "rolling back the targets that have the release": (
        (history, "choose_rollbacks", lambda pasts: dict.fromkeys(pasts, history.Choice("no"))),
        promises.a_rollback_takes_the_release_away,
        5,
    ),
    "releasing the lock": ((Lock, "_give_up", mock.AsyncMock()), promises.no_lock_is_left, 0),
    "the check that a record holds the data": (
        (destruction, "_of_data", returning(None)),
        promises.no_data_is_lost,
        8,
    ),
    "the order of the exit codes": (
        (report, "gravity", bool),
        promises.the_exit_code_is_the_gravest,
        68,
    ),
}


@pytest.mark.parametrize("rule", WITHOUT)
def test_a_promise_breaks_when_its_rule_is_taken_out(rule, monkeypatch):
    patch, promise, first = WITHOUT[rule]
    # A module has no attribute for a built-in name that it uses.
    monkeypatch.setattr(*patch, raising=patch[1] != "reversed")
    monkeypatch.setattr(promises, "ALL", [promise])

    def breaks(seed):
        try:
            play(seed)
        except BrokenPromiseError:
            return True
        return False

    assert any(map(breaks, range(first, first + 200)))
