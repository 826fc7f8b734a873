"""Through any faults: no broken release passes, no good one fails, and a rollback restores.

ROLLSURE_SEEDS=10000 runs the long mode; ROLLSURE_SEEDS=417:418 replays one seed.
"""

import pytest

from rollsure.embedded import clock
from tests.simulation import seeds
from tests.simulation.trial import Trial


def play(seed):
    trial = Trial(seed)
    try:
        clock.run(trial.play(), horizon=7200)
    except Exception as error:
        error.add_note("\n".join(trial.story))
        raise
    return trial


@pytest.mark.parametrize("seed", seeds.chosen(default=40))
def test_the_verdict_is_true_and_nothing_is_lost(seed):
    play(seed)


def test_the_seeds_do_meet_each_fault():
    met = {fault for seed in range(8) for fault in play(seed).faults}
    assert met >= {"killed", "lost reply", "dropped watch"}
