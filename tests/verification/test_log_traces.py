"""A stack trace is one error, together with the line that announces it."""

import pytest

from rollsure.verification.logs.entries import Splitter
from tests.verification.log_reading import errors, read, requests, samples, stamped

PYTHON = """\
Traceback (most recent call last):
  File "cart.py", line 41, in total
    return prices["currency"]
           ~~~~~~^^^^^^^^^^^^
KeyError: 'currency'"""
JAVA = """\
java.lang.IllegalStateException: no price
\tat com.shop.Cart.total(Cart.java:41)
\tat java.base/java.lang.Thread.run(Thread.java:840)
Caused by: java.net.ConnectException: Connection refused
\tat com.shop.Prices.get(Prices.java:9)
\t... 2 more"""
TRACES = {
    "python": (PYTHON, "KeyError: 'currency'"),
    "python, announced": (f"ERROR:shop:the request failed\n{PYTHON}", "KeyError: 'currency'"),
    "python, chained": (
        f"{PYTHON}\n\nDuring handling of the above exception, another exception occurred:\n\n"
        'Traceback (most recent call last):\n  File "a.py", line 1, in b\nshop.NoPrice: sku 4',
        "shop.NoPrice: sku 4",
    ),
    "python, group": (
        """\
  + Exception Group Traceback (most recent call last):
  |   File "a.py", line 1, in b
  | ExceptionGroup: unhandled errors in a TaskGroup (1 sub-exception)
  +-+---------------- 1 ----------------
    | Traceback (most recent call last):
    |   File "cart.py", line 41, in total
    | KeyError: 'currency'
    +------------------------------------""",
        "KeyError: 'currency'",
    ),
    "java": (
        JAVA,
        "java.lang.IllegalStateException: no price "
        "Caused by: java.net.ConnectException: Connection refused",
    ),
    "java, announced": (
        "00:00:00.001 [main] ERROR com.shop.Cart - failed\n\n"
        "java.lang.NullPointerException\n\tat com.shop.Cart.total(Cart.java:41)",
        "java.lang.NullPointerException",
    ),
    "java, with an odd name": (
        "00:00:00.001 [main] ERROR com.shop.Cart - failed\n"
        "com.shop.NoPrice: sku 4\n\tat com.shop.Cart.total(Cart.java:41)",
        "com.shop.NoPrice: sku 4",
    ),
    "java, with a long message": (
        "org.postgresql.util.PSQLException: no column\nPosition: 8\n\tat org.Query.run(Q.java:1)",
        "org.postgresql.util.PSQLException: no column",
    ),
    "java, uncaught": (
        'Exception in thread "main" java.lang.Error: no\n\tat Shop.main(Shop.java:3)',
        'Exception in thread "main" java.lang.Error: no',
    ),
    "go": (
        """\
panic: runtime error: index out of range [3] with length 3

goroutine 18 [running]:
main.(*Cart).Total(0xc000010000, {0x6b2f40, 0x3})
\t/src/cart.go:41 +0x1d
created by net/http.(*Server).Serve in goroutine 1
\t/usr/local/go/src/net/http/server.go:3285 +0x4b4""",
        "panic: runtime error: index out of range [3] with length 3",
    ),
    "go, recovered": (
        """\
2027/01/01 00:00:00 http: panic serving 10.0.0.1:5000: no price
goroutine 7 [running]:
net/http.(*conn).serve.func1()
\t/usr/local/go/src/net/http/server.go:1898 +0xbe
panic({0x6b2f40?, 0x7a0c10?})
\t/usr/local/go/src/runtime/panic.go:770 +0x132""",
        "2027/01/01 00:00:00 http: panic serving 10.0.0.1:5000: no price",
    ),
    "node": (
        """\
TypeError: Cannot read properties of undefined (reading 'price')
    at total (/app/cart.js:41:3)
    at async Server.<anonymous> (/app/index.js:9:1) {
  code: 'NO_PRICE'
}""",
        "TypeError: Cannot read properties of undefined (reading 'price')",
    ),
    "node, after a message": (
        "checkout failed Error: no price\n    at total (/app/cart.js:41:3)",
        "checkout failed Error: no price",
    ),
    "dotnet": (
        """\
fail: Microsoft.AspNetCore.Server.Kestrel[13]
      Connection id "0H", Request id "0H:1": An unhandled exception was thrown.
      System.InvalidOperationException: no price
       ---> System.TimeoutException: too slow
         at Shop.Cart.Total() in /src/Cart.cs:line 41
         --- End of inner exception stack trace ---""",
        "System.InvalidOperationException: no price",
    ),
    "ruby": (
        "cart.rb:41:in `total': no price (RuntimeError)\n\tfrom app.rb:9:in `<main>'",
        "cart.rb:41:in `total': no price (RuntimeError)",
    ),
    "rails": (
        "F, [2027-01-01T00:00:00.000001 #1] FATAL -- : [4b-f9]   \n"
        "[4b-f9] NoMethodError (undefined method `price' for nil):\n[4b-f9]   \n"
        "[4b-f9] app/models/cart.rb:41:in `total'\n[4b-f9] app/models/cart.rb:9:in `show'",
        "[4b-f9] NoMethodError (undefined method `price' for nil):",
    ),
    "rust": (
        "thread 'worker' panicked at src/cart.rs:41:9:\nno price\n"
        "note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace",
        "thread 'worker' panicked at src/cart.rs:41:9: no price",
    ),
    "php": (
        "PHP Fatal error:  Uncaught TypeError: no price in /cart.php:41\nStack trace:\n"
        "#0 /index.php(9): total()\n#1 {main}\n  thrown in /cart.php on line 41",
        "PHP Fatal error:  Uncaught TypeError: no price in /cart.php:41",
    ),
}


@pytest.mark.parametrize("name", TRACES)
@pytest.mark.parametrize("between", ["", "INFO served\n", "served\n"])
def test_a_trace_is_one_error(name, between):
    text, sample = TRACES[name]
    found = read(f"{between}{text}\n" * 3)
    assert (errors(found), samples(found)) == (3, [sample])
    # A plain line right after a trace without frames is taken for more of its message.
    if (name, between) != ("rust", "served\n"):
        assert found.log_lines == (6 if between else 3)


@pytest.mark.parametrize("trace", [PYTHON, JAVA])
def test_a_trace_that_belongs_to_a_warning_is_no_error(trace):
    assert errors(read(f"WARNING:shop:trying again\n{trace}")) == 0


@pytest.mark.parametrize(("level", "expected"), [("WARNING", 1), ("ERROR", 2)])
def test_a_trace_does_not_belong_to_a_line_from_long_before(level, expected):
    assert errors(read(f"{level}:shop:something else\n{PYTHON}", step=0.1)) == expected


def test_a_line_from_the_other_stream_does_not_split_a_trace():
    first, _, rest = PYTHON.partition("\n")
    found = read(f'{first}\nINFO:     10.0.0.1:5 - "GET /cart HTTP/1.1" 200 OK\n{rest}')
    assert (errors(found), samples(found)) == (1, ["KeyError: 'currency'"])
    assert requests(found) == {"200 /cart": 1}


def test_a_traceback_that_never_ends_does_not_hide_later_lines():
    text = "Traceback (most recent call last):\nINFO a\nINFO b\nKeyError: 'a'\nKeyError: 'b'"
    assert errors(read(text, step=1)) == 3


@pytest.mark.parametrize("name", TRACES)
def test_a_trace_that_two_reads_share_counts_once(name):
    lines = stamped(TRACES[name][0])
    for cut in range(len(lines)):
        splitter = Splitter()
        entries = splitter.split(lines[:cut]) + splitter.split(lines[cut:])
        assert sum(entry.is_error for entry in entries) == 1
