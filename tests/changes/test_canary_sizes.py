import pytest

from rollsure.changes import canary_sizes
from rollsure.core.errors import InputError


@pytest.mark.parametrize(
    ("steps", "old", "beside", "among"),
    [
        ((), 10, [2], [1]),
        (("1", "25%", "50%"), 12, [1, 4, 12], [1, 3, 6]),
        (("1", "50%"), 3, [1, 3], [1, 2]),
        (("3", "10%"), 10, [3], [3]),
        (("90%", "100%"), 4, [4], [3]),
        (("100%",), 4, [2], [1]),
        (("0.5%",), 400, [3], [2]),
    ],
)
def test_a_share_is_of_all_pods(steps, old, beside, among):
    assert canary_sizes.beside(steps, old) == beside
    assert canary_sizes.among(steps, old) == among


def test_steps_may_be_written_with_commas_and_spaces():
    assert canary_sizes.parse(["1, 25%", "50%"]) == ("1", "25%", "50%")


@pytest.mark.parametrize(
    "text", ["", "0", "0.0%", "-1", "1.5", "101%", "half", "2,1", "50%,5%", "1,"]
)
def test_a_bad_step_is_refused(text):
    with pytest.raises(InputError, match="step"):
        canary_sizes.parse([text])
