"""A small run of the seeded benchmark, and a check of the bound that the test rests on."""

from math import comb, exp
from statistics import median

import pytest

from benchmarks.verify_statistics import FAULTS, HEALTHY, PLANS, measure
from rollsure.verification.tolerance import Tally, Tolerance


@pytest.mark.parametrize("name", [name for name in HEALTHY if "errors only" not in name])
def test_a_healthy_release_passes(name):
    assert measure(HEALTHY[name], PLANS["two-pods"], runs=8).failed == 0


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_caught(name):
    assert measure(FAULTS[name], PLANS["two-pods"], runs=5).failed >= 0.8


@pytest.mark.parametrize("plan", PLANS)
def test_each_plan_tells_errors_from_bursts(plan):
    assert measure(FAULTS["20% errors"], PLANS[plan], runs=3).failed == 1
    assert measure(HEALTHY["bursts of 1 s"], PLANS[plan], runs=3).failed == 0


@pytest.mark.parametrize("name", ["equal pods", "equal pods, 8% errors"])
def test_a_healthy_step_ends_within_a_minute(name):
    assert median(measure(HEALTHY[name], PLANS["two-pods"], runs=15).seconds_to_pass) <= 60


@pytest.mark.parametrize("old_rate", [0, 0.01, 0.2, 0.5, 0.95])
def test_a_likelihood_ratio_averages_at_most_one_at_the_edge_of_the_tolerance(old_rate):
    def outcomes(requests, rate):
        for bad in range(requests + 1):
            chance = comb(requests, bad) * rate**bad * (1 - rate) ** (requests - bad)
            yield Tally(bad, requests), chance

    tolerance = Tolerance("share", ratio=1.5, margin=0.02)
    weighted = [
        [new_chance * old_chance * exp(r) for r in tolerance.log_likelihood_ratios(new, old)]
        for new, new_chance in outcomes(12, tolerance.allowed(old_rate))
        for old, old_chance in outcomes(20, old_rate)
    ]
    assert max(map(sum, zip(*weighted, strict=True))) <= 1 + 1e-9
