from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollsure.core import quantities
from rollsure.core.errors import InputError

AMOUNTS = {
    "250m": Fraction(1, 4),
    "0.1": Fraction(1, 10),
    "+.5Ki": 512,
    "1.5Gi": 3 * 2**29,
    "1.": 1,
    "-2k": -2000,
    "1E": 10**18,
    "1E3": 1000,
    "1e-3": Fraction(1, 1000),
    "0.1n": Fraction(1, 10**9),
    "-1e-1000": Fraction(-1, 10**9),
    "9Ei": 2**63 - 1,
    "Mi": 0,
}
REFUSED = ["", "1K", "1ki", "1 Gi", "1GB", "1e", "1e3m", "1.2.3", "0x1", "1_0", "Ei", "1e1000000x"]


@pytest.mark.parametrize(("value", "amount"), [*AMOUNTS.items(), (2, 2), (0.1, Fraction(1, 10))])
def test_a_quantity_is_exact(value, amount):
    assert quantities.parse(value) == amount


@pytest.mark.parametrize("value", [*REFUSED, "1e999999999", True, None, float("inf")])
def test_anything_else_is_refused(value):
    with pytest.raises(InputError, match="as a quantity"):
        quantities.parse(value)


@pytest.mark.parametrize(
    ("value", "binary", "text"),
    [
        ("1.5Gi", True, "1536Mi"),
        ("1024Mi", True, "1Gi"),
        ("1000", True, "1k"),
        ("1025", True, "1025"),
        ("0.5", True, "500m"),
        ("1Ki", False, "1024"),
        ("2000m", False, "2"),
        ("-1.5", False, "-1500m"),
        ("0Gi", True, "0"),
    ],
)
def test_a_quantity_is_written_in_canonical_form(value, binary, text):
    assert quantities.to_text(quantities.parse(value), binary=binary) == text


@given(st.text("0123456789.+-eEKMimnk ") | st.text(), st.booleans())
def test_any_text_is_refused_or_survives_being_written(text, binary):
    try:
        amount = quantities.parse(text)
    except InputError as error:
        assert error.fix
    else:
        if abs(amount) < 2**63:
            assert quantities.parse(quantities.to_text(amount, binary=binary)) == amount
