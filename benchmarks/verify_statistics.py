"""Measures how often `--verify` fails a healthy release, and how soon it catches a broken one.

    python -m benchmarks.verify_statistics [--runs N] [--fault-runs N] [--plan NAME] [SITUATION...]

Every run is seeded, so the figures are the same on any machine. A time is the median, from the
creation of the new pods. It includes 5 seconds for them to start and 15 seconds of warm-up.
"""

import argparse
from statistics import median
from typing import NamedTuple

from benchmarks import verify_simulation
from benchmarks.verify_simulation import Plan, Situation, Version

PLANS: dict[str, Plan] = {
    "two-pods": verify_simulation.two_canary_pods,
    "one-pod": verify_simulation.one_canary_pod,
    "before": verify_simulation.no_canary,
    "steps": verify_simulation.three_steps_and_rollout,
}


def _both(version: Version, **more: object) -> Situation:
    return Situation(old=version, new=version, **more)


_LOGS = ("logs",)
_NOISY = Version(errors=0.05)
HEALTHY = {
    "equal pods": Situation(),
    "equal pods, 8% errors": _both(Version(errors=0.08)),
    "shared outage of 22 s": Situation(outage=22),
    "bursts of 1 s": _both(Version(bursts=0.06)),
    "bursts of 30 s": _both(Version(bursts=0.06, burst_seconds=30)),
    "warm-up": Situation(new=Version(warm_up=12), latest_first_request=20),
    "slow for the first 35 s": Situation(new=Version(slow_start=35)),
    "uneven traffic": _both(Version(errors=0.02), unevenness=10),
    "one sick old pod": Situation(sick_old_pod=True),
    "a tenth slower": Situation(new=Version(seconds=0.022)),
    "1% of requests stall": _both(Version(stalls=0.01)),
    "2 requests a second, 8% errors": _both(Version(errors=0.08), rate=2),
    "logs only, uneven": _both(_NOISY, unevenness=10, sources=_LOGS),
    "logs of errors only, uneven": _both(
        Version(errors=0.05, info_lines=0), unevenness=10, sources=_LOGS
    ),
    "logs only, chattier": Situation(
        old=_NOISY, new=Version(errors=0.05, info_lines=10), sources=_LOGS
    ),
}
FAULTS = {
    "20% errors": Situation(new=Version(errors=0.2)),
    "5% errors": Situation(new=Version(errors=0.05)),
    "30% errors, against 5%": Situation(old=_NOISY, new=Version(errors=0.3)),
    "a route with 10% of traffic fails": Situation(new=Version(broken="/checkout")),
    "that route turns 404": Situation(new=Version(broken="/checkout", status=404)),
    "a route with 1% of traffic fails": Situation(new=Version(broken="/refund")),
    "10% errors, one sick old pod": Situation(new=Version(errors=0.1), sick_old_pod=True),
    "90% errors in a shared outage": Situation(new=Version(errors=0.9), outage=1000),
    "ten times slower": Situation(new=Version(seconds=0.2)),
    "20% of requests stall": Situation(new=Version(stalls=0.2)),
    "twice as slow, no buckets": Situation(
        old=Version(seconds=0.11), new=Version(seconds=0.22), has_buckets=False
    ),
    "30% errors, logs only": Situation(new=Version(errors=0.3), sources=_LOGS),
    "30% against 5%, logs only, chattier": Situation(
        old=_NOISY, new=Version(errors=0.3, info_lines=10), sources=_LOGS
    ),
    "30% errors, 5 requests a second": Situation(new=Version(errors=0.3), rate=5),
    "all fail, 1 request a second": Situation(new=Version(errors=1), rate=1),
    "ten times slower, 1 request a second": Situation(new=Version(seconds=0.2), rate=1),
}


class Figures(NamedTuple):
    failed: float
    """The share of runs in which the release was failed."""
    warned: float
    """The share of runs in which it passed with a warning."""
    seconds_to_fail: list[float]
    seconds_to_pass: list[float]


def measure(situation: Situation, plan: Plan, runs: int) -> Figures:
    failed, passed, warned = [], [], 0
    for seed in range(runs):
        comparison, seconds = plan(situation, seed)
        (failed if comparison.regression else passed).append(seconds)
        warned += not comparison.regression and bool(comparison.warnings)
    return Figures(len(failed) / runs, warned / runs, failed, passed)


def _cell(figures: Figures, is_healthy: bool) -> str:
    seconds = figures.seconds_to_pass if is_healthy else figures.seconds_to_fail
    parts = [f"{figures.failed:.2%}" if is_healthy else f"{figures.failed:.0%}"]
    parts += [f"{median(seconds):.0f} s"] if seconds else []
    warned = f" ({figures.warned:.0%} warn)" if figures.warned >= 0.005 else ""
    return ", ".join(parts) + warned


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("situations", nargs="*", help="Run only those that contain these words.")
    parser.add_argument("--runs", type=int, default=2000, help="For each healthy situation.")
    parser.add_argument("--fault-runs", type=int, default=200, help="For each fault.")
    parser.add_argument("--plan", action="append", choices=PLANS, help="Default: all.")
    arguments = parser.parse_args()
    plans = arguments.plan or list(PLANS)
    for title, situations, runs in (
        ("Healthy: false alarms, time to pass", HEALTHY, arguments.runs),
        ("Fault: caught, time to catch", FAULTS, arguments.fault_runs),
    ):
        print(f"\n| {title} | {' | '.join(plans)} |\n{'|---' * (len(plans) + 1)}|")
        for name, situation in situations.items():
            if runs and any(words in name for words in arguments.situations or [""]):
                figures = [measure(situation, PLANS[plan], runs) for plan in plans]
                cells = [_cell(each, situations is HEALTHY) for each in figures]
                print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
