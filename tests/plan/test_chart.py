from rollsure.operations.plan.result import Moment
from rollsure.output.plan import draw


def test_pods_are_stacked_with_those_that_serve_at_the_bottom():
    timeline = [
        Moment(0, 1, 0, 0, 0, 1),
        Moment(0, 1, 1, 0, 0, 1),
        Moment(4, 0, 1, 1, 1, 1),
        Moment(6, 0, 1, 1, 0, 1),
    ]
    upper, lower, _, times, legend = draw(timeline, is_ascii=True)
    assert upper == "2 |   " + "+" * 40 + "." * 20
    assert lower == "1 |" + "o" * 43 + "#" * 23
    assert times.split() == ["0s", "6s"]
    assert legend.strip() == "# new, ready   o old   + new, not ready   . terminating"


def test_a_short_outage_in_a_long_rollout_is_seen():
    timeline = [
        Moment(0, 1000, 0, 0, 0, 1000),
        Moment(301, 0, 0, 0, 0, 0),
        Moment(302, 0, 1000, 1000, 0, 1000),
        Moment(600, 0, 1000, 1000, 0, 1000),
    ]
    lines = draw(timeline, is_ascii=True)
    assert (len(lines), lines[0][:6]) == (11, "1000 |")
    assert "o #" in lines[7]
