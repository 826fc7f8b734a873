import pytest

from tests.manifests.samples import json_thing, load, refusal, thing

TEXT = thing(rest="x: café 😀\r\n")


def value(data):
    [manifest] = load(data)
    return manifest.object["x"]


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_every_unicode_encoding_gives_the_same_text(encoding):
    assert value(TEXT.encode(encoding)) == "café 😀"


def test_a_doubled_mark_is_dropped():
    assert value(f"\ufeff{TEXT}".encode("utf-16")) == "café 😀"


def test_a_legacy_letter_in_a_comment_is_harmless():
    assert value(thing(rest="# André\nx: 'b' # é\n").encode("latin-1")) == "b"
    assert value(thing(rest="x: | # é\n  ls # é\n").encode("latin-1")) == "ls # \ufffd\n"


def test_a_replacement_character_that_the_file_really_holds_is_kept():
    assert value(thing(rest="x: \ufffd\n").encode() + b"# \xe9") == "\ufffd"


@pytest.mark.parametrize("line", ["a: café", "a: 'b # é'", "a: b#é", "é: b"])
def test_a_legacy_letter_in_a_value_is_refused_with_its_line(line):
    text = thing(rest=f"# é\n{line}")
    assert refusal(text.encode("latin-1")).summary == "<stdin>:6: this is not UTF-8 text"


@pytest.mark.parametrize("text", [thing(rest="x: |\n  é"), json_thing(rest=',"x":\n\n\n\n\n"é"')])
def test_a_legacy_letter_in_a_block_or_in_json_is_refused_with_its_line(text):
    assert refusal(text.encode("latin-1")).summary == "<stdin>:6: this is not UTF-8 text"


def test_cut_off_utf_16_is_refused():
    cut = thing(rest="x: ab").encode("utf-16")[:-1]
    assert refusal(cut).summary == "<stdin>:5: this is not UTF-8 text"
