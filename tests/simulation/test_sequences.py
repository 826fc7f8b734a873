"""Through any sequence of commands, kills and edits, every promise in promises.py holds.

ROLLSURE_SEEDS=20000 runs the long mode; ROLLSURE_SEEDS=417:418 replays one seed.
"""

from collections import Counter
from unittest import mock

import pytest

from rollsure.changes import (
    destruction,
    history,
    interrupted,
    irreversible,
    ownership,
    release_name,
    restarts,
)
from rollsure.embedded import clock
from rollsure.operations.release import barriers
from rollsure.operations.rollback import command
from tests.simulation import promises, seeds
from tests.simulation.sequence import BrokenPromiseError, Sequence


def play(seed):
    sequence = Sequence(seed)
    try:
        # The digests' key would otherwise change the names, and so the order, of the pods.
        with mock.patch("secrets.token_hex", lambda size: "00" * size):
            clock.run(sequence.play(), horizon=7200)
    except Exception as error:
        error.add_note("\n".join(sequence.story))
        raise
    return sequence


@pytest.mark.parametrize("seed", seeds.chosen(default=60))
def test_every_promise_holds(seed):
    play(seed)


def test_the_seeds_do_meet_each_step_and_each_ending():
    met = sum((play(seed).met for seed in range(25)), Counter())
    steps = "deploy rerun roll_back delete edit_by_hand write_secret use_from_outside"
    endings = [f"deploy: {how}" for how in ("exit 0", "exit 1", "exit 3", "killed", "interrupted")]
    assert met.keys() >= {*steps.split(), *endings, "rollback: exit 0", "rollback: exit 2"}


def returning(value):
    return lambda *arguments: value


def all_of_a_troubled_run(run, troubled, _workloads):
    return run.changes if troubled or run.is_partial else []


def any_release_on_an_object(_wanted, live, _namespace):
    return next(filter(None, map(ownership.release_of, live)), None)


# For each rule: what takes it out, the promise that must then break, and the first seed to try.
WITHOUT = {
    "the search for users": (
        [(destruction, "_needed_by_what_stays", returning({}))],
        promises.nothing_that_stays_names_what_was_deleted,
        1,
    ),
    "the check that a record holds the data": (
        [(destruction, "_of_data", returning(None))],
        promises.no_secret_data_is_gone,
        88,
    ),
    "keeping a rotated value": (
        [(destruction, "_of_secret_values", returning(None))],
        promises.no_secret_data_is_gone,
        2,
    ),
    "refusing a scale-down": (
        [(destruction, "_of_scale_down", returning(None))],
        promises.no_claim_is_gone,
        50,
    ),
    "scaling down last": (
        [(irreversible, "postpone", list)],
        promises.no_claim_is_gone,
        2,
    ),
    "stopping at the first deploy": (
        [(history, "found_a_workload", lambda plan: bool(plan.configuration or plan.rest))],
        promises.what_served_still_serves,
        12,
    ),
    "judging an interrupted run object by object": (
        [(interrupted, "unproven", all_of_a_troubled_run)],
        promises.what_served_still_serves,
        23,
    ),
    "looking for hand edits": (
        [(command, "_edited_by_hand", mock.AsyncMock(return_value=[]))],
        promises.a_rollback_of_an_edit_keeps_the_version,
        45,
    ),
    "joining through workloads": (
        [(release_name, "joined", any_release_on_an_object)],
        promises.the_other_release_is_untouched,
        4,
    ),
    "owed restarts and hooks": (
        [
            (restarts, "digests_differ", returning(False)),
            (history, "states_before_each", returning([])),
            (history, "resumed_since", returning(None)),
        ],
        promises.a_broken_release_fails,
        47,
    ),
    "barriers in the record": (
        [(barriers, "carried_over", mock.AsyncMock(return_value=()))],
        promises.no_automatic_rollback_crosses_a_barrier,
        151,
    ),
}


@pytest.mark.parametrize("rule", WITHOUT)
def test_a_promise_breaks_when_its_rule_is_taken_out(rule, monkeypatch):
    patches, promise, first = WITHOUT[rule]
    for patch in patches:
        monkeypatch.setattr(*patch)

    def breaks(seed):
        try:
            play(seed)
        except BrokenPromiseError as error:
            return error.promise is promise
        return False

    assert any(map(breaks, range(first, first + 1000)))
