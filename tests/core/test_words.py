import pytest

from rollsure.core import words


@pytest.mark.parametrize(
    ("items", "text", "lines"),
    [
        ("", "", ()),
        ("ab", "a, b", ("a", "b")),
        ("abc", "a, b and 1 more", ("a", "b", "and 1 more")),
    ],
)
def test_only_what_is_left_out_is_counted(items, text, lines):
    assert words.listing(items, most=2) == text
    assert words.capped(list(items), 2) == lines
