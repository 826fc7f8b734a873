import pytest

from rollsure.core.causes import Cause
from rollsure.operations import events
from rollsure.output.live import frame
from rollsure.output.log import Board
from rollsure.output.text import Names
from rollsure.readiness.status import State
from tests.output.samples import AWKWARD, progress, ref


def drawn(happenings, size=(120, 40), **options):
    board = Board()
    for event in happenings:
        board(event)
    return frame(board, Names(), 60, size, **options)


def crowd():
    refs = [ref(f"a-rather-long-name-for-a-workload-{number}") for number in range(200)]
    return [
        *(progress(1, one, state=State.READY) for one in refs[:150]),
        *(progress(1, one) for one in refs[150:]),
        events.Diagnosed(2, refs[-1], Cause("CrashLoop", "", "終了コード 1 " * 30)),
    ]


def test_a_row_has_its_bar_its_time_left_and_its_cause():
    heading, row, cause = drawn(
        [
            progress(1, updated=2, old=3, available=4, desired=4),
            events.Diagnosed(2, ref(), Cause("CrashLoop", "", "exits 1")),
            events.Probed(2, 100, 3),
        ]
    )
    assert heading.plain.startswith("Waiting  0 of 1 ready  1m  3 of 100 requests failed")
    assert row.plain == (
        "! Deployment/api  ███▒▒▒░░░░░░░░░  2/4 new, 3 old, 4 available  4m left of --timeout 5m"
    )
    assert cause.plain == "    CrashLoop: exits 1"


def test_in_a_narrow_window_the_clock_gives_up_its_name_first():
    assert drawn([progress(1)], (55, 9))[1].plain.endswith("  1/3 new, 3 up  4m left")


def test_a_rollback_does_not_call_the_earlier_version_new():
    heading, row = drawn([events.Phase(0, "rollback", ""), progress(1)])
    assert heading.plain.startswith("Rolling back")
    assert "1/3 back, 3 to undo" in row.plain


def test_a_cause_that_clears_is_taken_down():
    cause = events.Diagnosed(2, ref(), Cause("Unschedulable", "", "no room"))
    assert len(drawn([progress(1), cause, events.Diagnosed(3, ref(), None)])) == 2


def test_of_two_hundred_workloads_the_troubled_come_first_and_the_rest_are_counted():
    lines = [line.plain for line in drawn(crowd(), (79, 21))]
    assert "150 of 200 ready" in lines[0]
    assert "load-199" in lines[1]
    assert "CrashLoop" in lines[2]
    assert lines[-1] == "  and 182 more, 32 of them not ready"


@pytest.mark.parametrize("size", [(200, 60), (79, 21), (39, 10), (20, 4), (5, 2), (0, -1)])
def test_the_view_never_outgrows_its_window(size):
    lines = drawn(crowd(), size)
    assert 0 < len(lines) <= max(size[1], 1)
    assert max(line.cell_len for line in lines) <= max(size[0], 1)


def test_one_old_pod_among_hundreds_shows_and_ascii_is_enough():
    lines = drawn([progress(1, updated=500, old=1, available=501, desired=500)], is_ascii=True)
    assert "#o " in lines[1].plain
    assert all(line.plain.isascii() for line in lines)


def test_markup_and_escapes_from_the_cluster_stay_text():
    cause = events.Diagnosed(2, ref(), Cause("CrashLoop", "", AWKWARD))
    line = drawn([progress(1), cause], (500, 10))[-1]
    assert "[bold red]:smile:[/]" in line.plain
    assert line.plain.isprintable()
