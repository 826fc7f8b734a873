import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollsure.core.redaction import LAST_APPLIED, MASK, Redactor, without_values
from tests.builders import obj, secret, workload

TOKEN = "Zq8xW3vLk9Rt5Yp2Nc7Bm4Hd"
URL = "postgres://shop:p%40ssw0rd-9@db.shop.svc.cluster.local:5432/orders"


def b64(text):
    return base64.b64encode(text.encode()).decode()


def knowing(*values, beside=()):
    redactor = Redactor()
    data = {f"k{index}": b64(value) for index, value in enumerate(values)}
    redactor.learn([obj("v1", "Secret", "credentials", data=data), None, *beside])
    return redactor


@pytest.mark.parametrize(
    ("value", "printed"),
    [
        (TOKEN, TOKEN),
        (f"{TOKEN}\n", TOKEN),
        (f"{TOKEN}\n", b64(f"{TOKEN}\n")),
        (TOKEN, TOKEN.encode().hex()),
        ("4821", "4821"),
        ("pässwörd", "p\\u00e4ssw\\u00f6rd"),
        ('a"b<c>d&e', 'a\\"b\\u003cc\\u003ed\\u0026e'),
        ("a b/c+d=e", "a%20b%2Fc%2Bd%3De"),
        ("hunter2", "0x68, 0x75, 0x6e, 0x74, 0x65, 0x72, 0x32"),
        ("hunter2", "104 117 110 116 101 114 50"),
        ("first-line\r\nsecond-line", "second-line"),
        (URL, "p%40ssw0rd-9"),
        (URL, "p@ssw0rd-9"),
        ("DB_HOST=db\nDB_PASS=s3cr", "s3cr"),
        (json.dumps({"password": "two words"}), "two words"),
    ],
)
def test_a_value_is_masked_however_it_is_printed(value, printed):
    redactor = knowing(value)
    for scrub in (redactor.scrub, redactor.scrub_output):
        assert scrub(f"got <{printed}> here") == f"got <{MASK}> here"


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_a_value_inside_a_basic_header_is_masked(user):
    left = knowing(TOKEN).scrub_output(b64(f"{user}:{TOKEN}")).replace(MASK, "")
    assert len(left) <= 12


@pytest.mark.parametrize(
    ("value", "text", "expected"),
    [
        (TOKEN, f"token {TOKEN[:10]} is refused", f"token {MASK} is refused"),
        (TOKEN, f"{TOKEN[:12]}\n{TOKEN[12:]}", f"{MASK}\n{MASK}"),
        ("correct horse battery", "se battery is wrong", f"{MASK} is wrong"),
        ("correct horse battery", "using correct ho", f"using {MASK}"),
        ("correct horse battery", "using correct ho... now", f"using {MASK}... now"),
        ("pin\n4821\nend of it", "4821\nend of it\nbye", f"{MASK}\n{MASK}\nbye"),
        ("x7q", "the pin is x7q.", f"the pin is {MASK}."),
        ("!@#$%^&*()", "is !@#$%^&*() ok", f"is {MASK} ok"),
    ],
)
def test_what_is_left_of_a_cut_value_is_masked_in_a_containers_output(value, text, expected):
    assert knowing(value).scrub_output(text) == expected


def test_a_value_cut_by_an_ellipsis_is_masked_in_a_message():
    assert knowing(TOKEN).scrub(f"bad {TOKEN[:9]}...") == f"bad {MASK}..."


@given(st.text("abcdefABCDEF0123456789", min_size=16, max_size=60), st.data())
def test_no_cut_of_a_message_shows_eight_characters_of_a_token(token, data):
    text = f"<< {token} >>"
    start = data.draw(st.integers(0, len(text)))
    shown = knowing(token).scrub_output(text[start : data.draw(st.integers(start, len(text)))])
    assert not any(token[at : at + 8] in shown for at in range(len(token) - 7))


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("true", 'set rollsure/rollback: "true"'),
        ("1", "1 of 1 ready"),
        ("42", "exit code 42"),
        ("", "nothing"),
        ("config", "the configuration changed"),
        ("postgres", "pod postgres-main-0: postgres:15 -> postgres:16"),
        ("Deployment", "Deployment/postgres-main is ready"),
        ("postgres-main-2024", "waiting for postgres-main"),
        ("server:\n  pool: 5", "the API server: no answer"),
    ],
)
def test_an_ordinary_message_is_not_garbled(value, text):
    beside = [workload(name="postgres-main", image=f"postgres:{tag}") for tag in (15, 16)]
    assert knowing(value, beside=beside).scrub(text) == text


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (URL, "cannot reach db.shop.svc.cluster.local:5432: refused"),
        ("db1.shop.svc.cluster.local", "lookup cache1.shop.svc.cluster.local failed"),
        ("1", "worker 1 exits with 1"),
        ("10", "listening on 10.0.0.10"),
        ("root", "chroot failed"),
        ('{\n "a": "b"\n}', "{\n}"),
    ],
)
def test_a_log_keeps_what_only_resembles_a_value(value, text):
    assert knowing(value).scrub_output(text) == text


def test_a_value_that_is_a_name_is_still_masked_in_a_log():
    assert knowing("shop", beside=[workload(name="shop")]).scrub_output("pw shop") == f"pw {MASK}"


def test_overlapping_values_are_one_mask_and_a_second_pass_changes_nothing():
    redactor = knowing("abcdef12", "ef12wxyz", "redacted")
    assert redactor.scrub(redactor.scrub("<abcdef12wxyz>")) == f"<{MASK}>"


def test_string_data_bad_base64_and_bytes_are_learnt():
    redactor, binary = Redactor(), base64.b64encode(bytes(range(200, 230))).decode()
    data = {"a": "not base64!", "b": binary, "c": None}
    redactor.learn([secret(a=TOKEN, b=None), obj("v1", "Secret", "s", data=data)])
    assert redactor.scrub(f"{TOKEN} not base64! {binary}") == " ".join([MASK] * 3)


def test_without_values_leaves_the_keys_alone():
    bare = without_values(secret(annotations={LAST_APPLIED: TOKEN}, password=TOKEN))
    assert bare["data"] == {"password": ""}
    assert TOKEN not in json.dumps(bare)
