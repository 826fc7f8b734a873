import pytest

from rollsure.core.errors import InputError
from rollsure.core.text import decode

TEXT = "name: café 😀\r\n"


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_every_unicode_encoding_gives_the_same_text(encoding):
    assert decode(TEXT.encode(encoding), "f") == TEXT


def test_a_doubled_mark_is_dropped():
    assert decode(f"\ufeff{TEXT}".encode("utf-16"), "f") == TEXT


def test_a_legacy_letter_in_a_comment_is_harmless():
    assert decode(b"# Andr\xe9\na: 'b' # \xe9\n", "f") == "# Andr\ufffd\na: 'b' # \ufffd\n"


@pytest.mark.parametrize("line", [b"a: caf\xe9", b"a: 'b # \xe9'", b"a: b#\xe9"])
def test_a_legacy_letter_in_a_value_is_refused_with_its_line(line):
    with pytest.raises(InputError, match="f:2: this is not UTF-8"):
        decode(b"# \xe9\n" + line, "f")


def test_cut_off_utf_16_is_refused():
    with pytest.raises(InputError, match="f:2: this is not UTF-16"):
        decode("a\nb".encode("utf-16")[:-1], "f")
