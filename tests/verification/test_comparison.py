import json
import math
import pickle
import random

import pytest

from rollsure.core.causes import Code
from rollsure.verification.comparison import Comparison, is_enough_baseline
from rollsure.verification.readings import (
    Durations,
    ErrorLines,
    Interval,
    Reading,
    Reply,
    StatusClass,
)
from rollsure.verification.result import Result

MIB = 2**20
CLASSES = {"4": StatusClass.CLIENT_ERROR, "5": StatusClass.SERVER_ERROR}


def served(replies, **more):
    """`replies` are like {"200 /cart": 40}."""
    requests = {
        Reply(text[:3], text[4:], CLASSES.get(text[0], StatusClass.SUCCESS)): count
        for text, count in replies.items()
    }
    return Reading(seconds=5, requests=requests, **more)


def timed(routes, edges=()):
    """`routes` has the seconds of each request, by route."""
    durations = {
        route: Durations(len(each), sum(each), {e: sum(s <= e for s in each) for e in edges})
        for route, each in routes.items()
    }
    return served({f"200 {route}": len(e) for route, e in routes.items()}, durations=durations)


def logged(info, **errors):
    lines = {name: ErrorLines(count, f"ERROR {name.upper()}") for name, count in errors.items()}
    return Reading(seconds=5, log_lines=info + sum(errors.values()), error_lines=lines)


def side(name, pods, count):
    """`pods` is one reading for all pods, a list with one for each, or either by source."""
    sources = pods if isinstance(pods, dict) else {"metrics": pods}
    return {
        source: {
            f"{name}-{index}": reading
            for index, reading in enumerate(each if isinstance(each, list) else [each] * count)
        }
        for source, each in sources.items()
    }


def interval(new, old, at=0):
    return Interval(at, side("new", new, 2), side("old", old, 3))


def watch(new, old, intervals=24, comparison=None):
    comparison = comparison or Comparison.start()
    for index in range(intervals):
        comparison = comparison.add(interval(new, old, 5 * index))
    return comparison


def intervals_to_decide(new, old):
    return next((n for n in range(1, 25) if watch(new, old, n).is_decided), None)


def result(comparison):
    return Result.of_all(signal.result for signal in comparison.signals)


GOOD = served({"200 /cart": 36, "200 /pay": 4})
BAD = served({"200 /cart": 28, "500 /cart": 8, "200 /pay": 4})
DOWN = served({"503 /cart": 36, "503 /pay": 4})
IDLE = Reading(seconds=5)
EDGES = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5)


def test_equal_pods_pass_after_five_intervals():
    assert intervals_to_decide(GOOD, GOOD) == 5
    comparison = watch(GOOD, GOOD, 5)
    errors = comparison.signals[0]
    assert (errors.name, errors.result) == ("errors", Result.NO_WORSE)
    assert (errors.new, errors.old) == ((0, 400, 2), (0, 600, 3))
    assert len(errors.timeline) == 5
    assert not comparison.warnings


def test_errors_name_both_figures_the_status_the_route_and_the_log_lines():
    trace = ErrorLines(8, "Traceback:\nKeyError: 'currency'")
    logs = Reading(seconds=5, log_lines=40, error_lines={"secret pattern": trace})
    new, old = {"metrics": BAD, "logs": logs}, {"metrics": GOOD, "logs": logged(40)}
    assert intervals_to_decide(new, old) == 4
    regression = watch(new, old).regression
    assert regression.code is Code.ERROR_RATE_UP
    assert regression.summary == (
        "the new pods fail 20% of requests, against 0% for the old pods, "
        "mostly with status 500 on /cart"
    )
    assert regression.evidence == (
        "new pods: 64 of 320 requests failed (20%), from metrics",
        "old pods: 0 of 480 requests failed (0%)",
        "status 500 accounts for 100% of the rise",
        "route /cart accounts for 100% of the rise",
        "log: Traceback:",
        "log: KeyError: 'currency'",
    )


WORSE = {
    "a rare route fails on a noisy base": (
        served({"200 /cart": 180, "500 /cart": 20, "500 /refund": 2}),
        served({"200 /cart": 180, "500 /cart": 20, "200 /refund": 2}),
        Code.ERROR_RATE_UP,
        "100% of requests for /refund",
    ),
    "a route turns 404": (
        served({"200 /cart": 36, "404 /pay": 4}),
        GOOD,
        Code.ERROR_RATE_UP,
        "404 on /pay",
    ),
    "a lost route is counted under another name": (
        served({"200 /cart": 36, "404 NOT_FOUND": 4}),
        GOOD,
        Code.ERROR_RATE_UP,
        "404",
    ),
    "a lost login is counted under another name": (
        served({"200 /cart": 20, "200 /pay": 2, "401 UNKNOWN": 18}),
        GOOD,
        Code.ERROR_RATE_UP,
        "401",
    ),
    "one old pod is sick": (BAD, [GOOD, GOOD, DOWN], Code.ERROR_RATE_UP, "old-2 is left out"),
    "nearly all fail in an outage": (
        served({"200 /": 2, "500 /": 38}),
        served({"200 /": 20, "500 /": 20}),
        Code.ERROR_RATE_UP,
        "95%",
    ),
    "the other new pod is idle": ([BAD, IDLE], GOOD, Code.ERROR_RATE_UP, "20%"),
    "half of the new pods fail throughout": ([DOWN, GOOD], GOOD, Code.ERROR_RATE_UP, "50%"),
    "the mean doubles inside a bucket": (
        timed({"/": [0.24] * 40}, EDGES),
        timed({"/": [0.12] * 40}, EDGES),
        Code.LATENCY_UP,
        "take 240 ms on average, against 120 ms",
    ),
    "a slow tail hardly moves the mean": (
        timed({"/": [0.2] * 36 + [0.9] * 4}, EDGES),
        timed({"/": [0.2] * 40}, EDGES),
        Code.LATENCY_UP,
        "unusually slow for 10% of requests",
    ),
    "a fast route is slower beside a slow one": (
        timed({"/cart": [0.1] * 30, "/report": [3] * 10}),
        timed({"/cart": [0.01] * 30, "/report": [3] * 10}),
        Code.LATENCY_UP,
        "100 ms on average for /cart",
    ),
    "slower, with renamed routes": (
        timed({"Cart": [0.2] * 40}),
        timed({"/cart": [0.02] * 40}),
        Code.LATENCY_UP,
        "200 ms",
    ),
    "the old pods log nothing": (
        logged(0, boom=3),
        logged(0),
        Code.ERROR_LOGS_UP,
        "log: ERROR BOOM",
    ),
    "a new pattern on a noisy base": (
        logged(40, noise=20, boom=4),
        logged(40, noise=20),
        Code.ERROR_LOGS_UP,
        "log: ERROR BOOM",
    ),
    "chattier logs do not hide errors": (
        logged(400, boom=12),
        logged(40, boom=2),
        Code.ERROR_LOGS_UP,
        "144 error lines a minute",
    ),
    "error lines for each request": (
        {"metrics": GOOD, "logs": logged(0, boom=4)},
        {"metrics": GOOD, "logs": logged(0)},
        Code.ERROR_LOGS_UP,
        "10 error lines for every 100 requests",
    ),
}


@pytest.mark.parametrize(("new", "old", "code", "text"), WORSE.values(), ids=WORSE)
def test_a_fault_is_caught_and_never_passes_early(new, old, code, text):
    comparison = watch(new, old, intervals_to_decide(new, old))
    assert result(comparison) is Result.WORSE
    assert comparison.regression.code is code
    assert text in "\n".join([comparison.regression.summary, *comparison.regression.evidence])


NO_WORSE = {
    "better than before": (GOOD, BAD),
    "an outage for all": (DOWN, DOWN),
    "a renamed metric": (
        served({"2xx Cart": 38, "5xx Cart": 2}),
        served({"200 /cart": 38, "500 /cart": 2}),
    ),
    "a 500 became a 400": (served({"200 /": 30, "400 /": 10}), served({"200 /": 30, "500 /": 10})),
    "a tenth slower, across a bucket's edge": (
        timed({"/": [0.105] * 40}, EDGES),
        timed({"/": [0.095] * 40}, EDGES),
    ),
    "a few milliseconds more": (timed({"/": [0.006] * 40}), timed({"/": [0.001] * 40})),
    "other buckets": (timed({"/": [0.06] * 40}, (0.01, 0.2)), timed({"/": [0.06] * 40}, EDGES)),
    "another mix of routes": (
        timed({"/cart": [0.01] * 10, "/report": [2] * 30}, EDGES),
        timed({"/cart": [0.01] * 38, "/report": [2] * 2}, EDGES),
    ),
    "a new route that is slow": (
        timed({"/cart": [0.01] * 36, "/report": [2] * 4}, EDGES),
        timed({"/cart": [0.01] * 40}, EDGES),
    ),
    "chattier logs": (logged(400, noise=2), logged(40, noise=2)),
    "quieter logs": (logged(20, noise=2), logged(400, noise=2)),
    "a reworded error": (logged(40, reworded=8), logged(40, noise=8)),
    "errors that come with time, on pods with less traffic": (
        {"metrics": served({"200 /": 8}), "logs": logged(0, retry=5)},
        {"metrics": served({"200 /": 80}), "logs": logged(0, retry=5)},
    ),
}


@pytest.mark.parametrize(("new", "old"), NO_WORSE.values(), ids=NO_WORSE)
def test_a_harmless_change_passes_without_a_warning(new, old):
    comparison = watch(new, old)
    assert result(comparison) is Result.NO_WORSE
    assert not comparison.warnings


NO_DATA = {
    "no traffic": (IDLE, IDLE),
    "traffic only on old pods": (IDLE, GOOD),
    "each side has another source": ({"metrics": GOOD}, {"probe": GOOD}),
    "a heartbeat": (logged(1), logged(1)),
    "only memory": (Reading(seconds=5, memory=MIB), Reading(seconds=5, memory=MIB)),
    "impossible figures": (served({"500 /": math.inf, "200 /": -1}), GOOD),
}


@pytest.mark.parametrize(("new", "old"), NO_DATA.values(), ids=NO_DATA)
def test_too_little_is_no_data(new, old):
    comparison = watch(new, old)
    assert result(comparison) is Result.NO_DATA
    assert not comparison.is_decided


def test_a_few_requests_are_no_data_and_a_few_more_do_not_pass_early():
    one = served({"200 /": 1})
    assert result(watch(one, one, 9)) is Result.NO_DATA
    assert result(watch(one, one)) is Result.NO_WORSE
    assert not watch(one, one).is_decided


def test_a_fault_short_of_the_threshold_is_a_warning():
    comparison = watch(BAD, GOOD, 3)
    assert not comparison.is_decided
    assert "The new pods fail 20% of requests, against 0%" in comparison.warnings[0]


def test_a_large_rise_within_the_tolerance_is_a_warning():
    comparison = watch(served({"200 /": 16, "500 /": 24}), served({"200 /": 22, "500 /": 18}))
    assert not comparison.is_decided
    assert "60% of requests, against 45%" in comparison.warnings[0]


def test_client_errors_that_only_the_new_version_counts_are_a_warning():
    comparison = watch(served({"200 /cart": 36, "200 /pay": 4, "404 NOT_FOUND": 8}), GOOD)
    assert result(comparison) is Result.NO_WORSE
    assert "NOT_FOUND with status 404" in comparison.warnings[0]


def test_long_bursts_on_one_pod_after_another_fail_nothing():
    comparison = watch([DOWN, GOOD], GOOD, 7)
    assert "only on new-0" in comparison.warnings[0]
    assert not watch([GOOD, DOWN], GOOD, 7, comparison).regression


def test_a_single_new_pod_must_be_worse_for_longer_than_a_burst():
    assert intervals_to_decide([BAD], [GOOD, GOOD]) == 8


def test_a_fault_that_comes_and_goes_is_caught():
    comparison = Comparison.start()
    for new in [DOWN, GOOD] * 12:
        comparison = comparison.add(interval(new, GOOD))
    assert comparison.regression


def test_a_fault_that_begins_late_is_caught_as_soon_and_shows_its_own_figures():
    good, bad = served({"200": 40}), served({"200": 32, "500": 8})
    comparison = watch(bad, good, 6, watch(good, good, 100, watch(good, DOWN, 20)))
    assert "20% of requests, against 0%" in comparison.regression.summary


def test_a_pod_that_has_gone_does_not_speak_for_the_release():
    comparison = watch(GOOD, GOOD)
    later = {"metrics": {"later-0": BAD, "later-1": BAD}}
    for _ in range(5):
        comparison = comparison.add(Interval(0, later, side("old", GOOD, 1)))
    assert comparison.regression


def test_nothing_is_compared_once_the_old_pods_have_gone():
    comparison = watch(DOWN, {}, comparison=watch(GOOD, GOOD))
    assert result(comparison) is Result.NO_WORSE


def test_error_lines_of_a_flood_are_set_against_the_requests_of_their_own_time():
    newest = Reading(seconds=0.5, log_lines=100, error_lines={"a": ErrorLines(2, "ERROR A")})
    old = {"metrics": GOOD, "logs": logged(10, a=20)}
    signals = watch({"metrics": GOOD, "logs": newest}, old, 6).signals
    (found,) = (signal for signal in signals if signal.name == "error-logs")
    assert (found.new.value, found.old.value) == (0.5, 0.5)


def test_memory_growth_only_warns():
    comparison = Comparison.start()
    for index in range(6):
        new = served({"200 /": 40}, memory=(100 + 20 * index) * MIB)
        comparison = comparison.add(interval(new, served({"200 /": 40}, memory=100 * MIB)))
    assert comparison.is_decided
    assert result(comparison) is Result.NO_WORSE
    assert "grew by 100 MiB" in comparison.warnings[0]


def baseline(old, intervals=6):
    return [interval({}, old)] * intervals


def test_a_baseline_takes_the_place_of_the_old_pods():
    comparison = watch(BAD, BAD, comparison=Comparison.start(baseline(GOOD)))
    assert "against 0% before the release" in comparison.regression.summary
    assert comparison.signals[0].old == (0, 720, 3)
    assert watch(GOOD, {}, 5, Comparison.start(baseline(GOOD))).is_decided


def test_against_a_baseline_a_short_outage_fails_nothing():
    assert not watch(DOWN, {}, 7, Comparison.start(baseline(GOOD))).regression


def test_a_small_baseline_is_not_taken_at_its_word():
    small = Comparison.start(baseline(served({"200 /cart": 1})))
    assert not watch(BAD, {}, comparison=small).regression
    assert watch(DOWN, {}, comparison=small).regression


def test_a_baseline_needs_time_and_traffic():
    assert not is_enough_baseline([])
    assert not is_enough_baseline(baseline(served({"200 /": 1000}), 2))
    assert not is_enough_baseline(baseline(IDLE))
    assert not is_enough_baseline(baseline(GOOD, 4))
    assert is_enough_baseline(baseline(GOOD, 5))
    assert is_enough_baseline(baseline(logged(40), 5))


def test_the_state_is_bounded_whatever_arrives():
    def flood(index):
        names = [f"/{index:03}/{each}" for each in range(70)]
        return served(
            {f"{status} {name}": 1 for name in names for status in (200, 404, 500)},
            durations=dict.fromkeys(names, Durations(1, 0.1, {0.25: 1})),
            log_lines=300,
            error_lines=dict.fromkeys(names, ErrorLines(1, "ERROR")),
        )

    comparison, sizes = Comparison.start(), []
    for index in range(260):
        pod = f"pod-{index:03}"
        reading = {"logs": {pod: flood(index) if index % 10 == 0 else GOOD}}
        comparison = comparison.add(Interval(index, reading, reading))
        if index in (129, 259):
            sizes.append(len(pickle.dumps(comparison)))
    assert sizes[1] < 1.2 * sizes[0]
    assert max(len(signal.timeline) for signal in comparison.signals) <= 120


@pytest.mark.parametrize("seed", range(20))
def test_any_figures_give_a_report(seed):
    rng = random.Random(seed)

    def figure():
        odd = rng.random() < 0.02
        return rng.choice([math.nan, math.inf, -1, 1e300, 1e-300] if odd else [0, 0.5, 3, 40, 1e12])

    def reading():
        routes = rng.sample(["/a", "/b", "/c"], rng.randrange(3))
        return served(
            {f"{rng.choice([200, 404, 500])} {route}": figure() for route in routes},
            durations={route: Durations(figure(), figure(), {1: figure()}) for route in routes},
            log_lines=rng.choice([None, 0, 50]),
            error_lines={route: ErrorLines(rng.choice([0, 0.5, 90]), "") for route in routes},
            memory=figure(),
        )

    def any_interval():
        return interval(*([reading() for _ in range(rng.randrange(4))] for _ in range(2)))

    comparison = Comparison.start([any_interval() for _ in range(seed % 3)])
    for _ in range(25):
        comparison = comparison.add(any_interval())
        json.dumps([signal.to_json() for signal in comparison.signals], allow_nan=False)
        assert all(text.endswith(".") for text in comparison.warnings)
        assert comparison.is_decided or not comparison.regression


FAST, SLOW = (timed({"/cart": [seconds] * 40}, EDGES) for seconds in (0.02, 0.2))


def test_slowness_from_the_start_is_forgotten_if_it_ends_in_time():
    cold = watch(SLOW, FAST, 5)
    assert not cold.is_decided
    assert watch(SLOW, FAST, 1, cold).regression.code is Code.LATENCY_UP
    assert not watch(FAST, FAST, 3, cold).is_decided
    warm = watch(FAST, FAST, 4, cold)
    assert (warm.is_decided, warm.regression, warm.warnings) == (True, None, [])


def test_a_pod_that_joins_a_warm_one_may_start_slowly_too():
    cold = watch([FAST, SLOW], FAST, 4, watch([FAST], FAST, 3))
    warm = watch(FAST, FAST, 4, cold)
    assert (warm.is_decided, warm.regression, warm.warnings) == (True, None, [])


def test_slowness_that_returns_is_no_warm_up():
    warm = watch(FAST, FAST, 1, watch(SLOW, FAST, 2))
    assert watch(SLOW, FAST, 4, warm).regression.code is Code.LATENCY_UP


def test_a_short_step_does_not_fail_for_a_fault_that_has_ended():
    failing = watch([BAD], GOOD, 4)
    assert failing.cut_short().regression
    assert not watch([GOOD], GOOD, 1, failing).cut_short().regression


def test_twice_as_slow_fails_with_few_requests_and_against_a_baseline():
    few, doubled = (timed({"/cart": [seconds] * 4}) for seconds in (0.02, 0.04))
    assert watch(doubled, few).regression.code is Code.LATENCY_UP
    before = Comparison.start([interval([], FAST)] * 5)
    assert watch(timed({"/cart": [0.04] * 40}), [], comparison=before).regression


@pytest.mark.parametrize(("lines", "fails"), [(4, False), (12, False), (40, True)])
def test_a_release_may_log_the_failures_that_the_old_pods_had_in_silence(lines, fails):
    noisy = served({"200 /cart": 36, "500 /cart": 4})
    new = {"metrics": noisy, "logs": logged(0, lookup=lines)}
    assert bool(watch(new, {"metrics": noisy, "logs": logged(0)}).regression) == fails


def test_with_only_errors_logged_their_spread_stands_for_uneven_traffic():
    def logs(*counts):
        return {"logs": [logged(0, lookup=count) for count in counts]}

    assert not watch(logs(12, 20), logs(2, 4, 9)).regression
    assert watch(logs(16, 16), logs(5, 5, 5)).regression


def test_a_plain_rise_in_error_lines_does_not_pass_early():
    old = {"logs": logged(36, lookup=5)}
    assert intervals_to_decide(old, old) == 5
    assert intervals_to_decide({"logs": logged(31, lookup=10)}, old) is None


def test_server_errors_that_only_the_new_pods_count_give_a_warning():
    comparison = watch({"metrics": BAD, "logs": logged(40)}, {"logs": logged(40)}, 5)
    assert "80 of 360 requests for /cart with status 500" in comparison.warnings[0]
