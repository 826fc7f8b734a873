"""Through any sequence of commands, kills and edits, every promise in promises.py holds.

ROLLSURE_SEEDS=20000 runs the long mode; ROLLSURE_SEEDS=417:418 replays one seed.
"""

from functools import cache
from unittest import mock

import pytest

from rollsure.changes import (
    destruction,
    history,
    interrupted,
    irreversible,
    object_plan,
    ownership,
    release_name,
    restarts,
    shared_fields,
)
from rollsure.core import other_writers
from rollsure.diagnosis import blame, no_pods, scaling, services
from rollsure.diagnosis.target import Role, Target
from rollsure.embedded import clock
from rollsure.operations.gate import stuck_pods
from rollsure.operations.release import barriers
from rollsure.operations.rollback import command
from tests.simulation import promises, seeds
from tests.simulation.others import Disturbance
from tests.simulation.sequence import BrokenPromiseError, Sequence

_SEEDS, _VERIFIED_SEEDS = 60, 20


def play(seed, *, is_verified=False):
    sequence = Sequence(seed, is_verified=is_verified)
    try:
        # The digests' key would otherwise change the names, and so the order, of the pods.
        with mock.patch("secrets.token_hex", lambda size: "00" * size):
            clock.run(sequence.play(), horizon=7200)
    except Exception as error:
        error.add_note("\n".join(sequence.story))
        raise
    return sequence


@cache
def met_by(seed, *, is_verified=False):
    return play(seed, is_verified=is_verified).met


@pytest.mark.parametrize("seed", seeds.chosen(default=_SEEDS))
def test_every_promise_holds(seed):
    met_by(seed)


@pytest.mark.parametrize("seed", seeds.chosen(default=_VERIFIED_SEEDS))
def test_every_promise_holds_under_verify(seed):
    met_by(seed, is_verified=True)


def test_the_verified_seeds_do_meet_each_result():
    unmet = {"verified: worse", "verified: no-worse", "verified: no-data", "deploy: killed"}
    for seed in range(_VERIFIED_SEEDS):
        unmet -= met_by(seed, is_verified=True).keys() if unmet else set()
    assert not unmet


def test_the_seeds_do_meet_each_step_each_ending_and_each_disturbance():
    steps = "deploy rerun roll_back delete edit_by_hand write_secret use_from_outside"
    endings = [f"deploy: {how}" for how in ("exit 0", "exit 1", "exit 3", "killed", "interrupted")]
    unmet = {*steps.split(), *endings, "rollback: exit 0", "rollback: exit 2", *Disturbance}
    for seed in range(_SEEDS):
        unmet -= met_by(seed).keys() if unmet else set()
    assert not unmet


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
        7,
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
    "the warning of a template with no pod": (
        [(no_pods, "has_new_template", returning(False))],
        promises.no_pod_is_no_proof,
        1,
    ),
    "remembering a crash": (
        [(no_pods, "seen_failing", returning(None))],
        promises.a_broken_release_fails,
        4,
    ),
    "naming a Service that selects nothing": (
        [(services, "diagnose", returning(None))],
        promises.a_service_that_selects_nothing_is_named,
        13,
    ),
    "sparing a run that found a workload broken": (
        [(blame, "earlier_fault", returning(None))],
        promises.only_a_fault_of_the_run_undoes_it,
        9,
    ),
    "sparing a run that meets a scale-up": (
        [(scaling, "lacks_only_room", returning(False))],
        promises.only_a_fault_of_the_run_undoes_it,
        2,
    ),
    "judging a dependency only until it passes": (
        [(Target, "is_judged_until_passed", False)],
        promises.only_a_fault_of_the_run_undoes_it,
        19,
    ),
    "leaving a dependency's pods": (
        [(stuck_pods, "_OURS", tuple(Role))],
        promises.the_dependency_is_untouched,
        1,
    ),
    "the table of other controllers": (
        [(other_writers, "find", returning({}))],
        promises.another_controller_is_no_rival,
        1,
    ),
    "leaving Reloader's variables in a rollback": (
        [(shared_fields, "not_to_revert", returning([]))],
        promises.other_controllers_keep_their_fields,
        146,
    ),
    "reverting a template that Reloader has written to": (
        [
            (shared_fields, "not_to_revert", returning([])),
            (shared_fields, "with_invited", lambda after, _: after),
        ],
        promises.a_rollback_takes_the_failed_image_away,
        107,
    ),
    "leaving replicas to an autoscaler": (
        [(object_plan, "autoscaled", returning({}))],
        promises.other_controllers_keep_their_fields,
        0,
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
