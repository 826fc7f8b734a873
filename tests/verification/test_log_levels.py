"""Which lines of the common loggers are errors."""
# ruff: noqa: E501

import pytest

from tests.verification.log_reading import errors, read, samples

# Each format has a place for the level, then the levels that are errors, then those that are not.
FORMATS = {
    "zap": ('{"level":"@","ts":1798761600.1,"caller":"cart/total.go:41","msg":"no price"}', "error dpanic fatal", "info warn"),
    "zerolog": ('{"level":"@","error":"EOF","time":1798761600,"message":"no price"}', "error panic", "debug warn"),
    "slog": ('{"time":"2027-01-01T00:00:00Z","level":"@","msg":"no price"}', "ERROR ERROR+4", "INFO WARN+2"),
    "pino": ('{"level":@,"time":1798761600000,"pid":1,"hostname":"a","msg":"no price"}', "50 60", "10 30 40"),
    "bunyan": ('{"name":"shop","hostname":"a","pid":1,"level":@,"msg":"no price","v":0}', "50", "30 40"),
    "gelf": ('{"version":"1.1","host":"a","short_message":"no price","level":@}', "2 3", "4 6 7"),
    "python levelno": ('{"levelno": @, "message": "no price"}', "40 50", "20 30"),
    "python level": ('{"level": @, "lineno": 4, "message": "no price"}', "40", "30"),
    "python levelname": ('{"asctime": "2027-01-01", "levelname": "@", "message": "no price"}', "ERROR CRITICAL", "WARNING"),
    "loguru": ('{"text": "x", "record": {"level": {"name": "@", "no": 1}, "message": "no price"}}', "ERROR", "INFO"),
    "opentelemetry number": ('{"body":"no price","severity_number":@}', "17 21", "9 13 16"),
    "opentelemetry text": ('{"Body":"no price","SeverityText":"@"}', "ERROR ERROR2", "WARN"),
    "ecs": ('{"@timestamp":"2027","log.level":"@","message":"no price"}', "ERROR error", "INFO"),
    "ecs nested": ('{"log":{"level":"@","logger":"a"},"message":"no price"}', "error", "warn"),
    "gcp": ('{"severity":"@","message":"no price"}', "ERROR ALERT EMERGENCY", "DEFAULT NOTICE WARNING"),
    "gcp number": ('{"severity":@,"message":"no price"}', "500 600", "0 200 400"),
    "serilog": ('{"@t":"2027-01-01T00:00:00Z","@mt":"no price","@l":"@"}', "Error Fatal", "Warning"),
    "dotnet json": ('{"EventId":1,"LogLevel":"@","Category":"Shop","Message":"no price"}', "Error Critical", "Information"),
    "monolog": ('{"message":"no price","context":{},"level":400,"level_name":"@","channel":"app"}', "ERROR", "INFO"),
    "monolog number": ('{"message":"no price","level":@}', "400 550", "200 300"),
    "logstash": ('{"@version":"1","message":"no price","level":"@","level_value":40000}', "ERROR", "WARN"),
    "tracing json": ('{"level":"@","fields":{"message":"no price"},"target":"shop"}', "ERROR", "INFO"),
    "mongodb": ('{"t":{"$date":"2027"},"s":"@","c":"NETWORK","msg":"no price"}', "E F", "I W"),
    "datadog": ('{"status":"@","message":"no price"}', "error", "info ok failed"),
    "json after a time": ('2027-01-01T00:00:00Z {"level":"@","msg":"no price"}', "error", "info"),
    "logfmt": ('time="2027-01-01T00:00:00Z" level=@ msg="no price" sku=4', "error fatal", "info warning"),
    "logfmt, level last": ('msg="no price, level=error" lvl=@', "eror crit", "dbug"),
    "logfmt after a time": ("2027/01/01 00:00:00 level=@ msg=no price", "ERROR", "INFO"),
    "klog": ('@0101 00:00:00.000001       1 cart.go:41] "no price" err="EOF"', "E F", "I W"),
    "logback": ("00:00:00.001 [http-nio-8080-exec-1] @ com.shop.Cart - no price", "ERROR", "WARN INFO"),
    "spring": ("2027-01-01T00:00:00.001Z @ 1 --- [shop] [main] c.s.Cart : no price", "ERROR", "WARN"),
    "log4j": ("2027-01-01 00:00:00,001 main @ no price", "ERROR FATAL", "DEBUG"),
    "jul": ("@: no price", "SEVERE", "WARNING FINE"),
    "tomcat": ("01-Jan-2027 00:00:00.001 @ [main] org.apache.Catalina no price", "SEVERE", "INFO"),
    "python": ("@:shop.cart:no price", "ERROR CRITICAL", "WARNING"),
    "python dashes": ("2027-01-01 00:00:00,001 - shop - @ - no price", "ERROR", "INFO"),
    "flask": ("[2027-01-01 00:00:00,001] @ in app: no price", "ERROR", "WARNING"),
    "gunicorn": ("[2027-01-01 00:00:00 +0000] [7] [@] no price", "ERROR CRITICAL", "INFO"),
    "celery": ("[2027-01-01 00:00:00,001: @/ForkPoolWorker-1] no price", "ERROR", "INFO"),
    "loguru text": ("2027-01-01 00:00:00.001 | @    | shop:total:41 - no price", "ERROR", "INFO"),
    "structlog": ("2027-01-01 00:00:00 [@    ] no price    sku=4", "error", "info"),
    "ruby": ("@, [2027-01-01T00:00:00.000001 #1] ANY -- : no price", "E F", "I W"),
    "dotnet": ("@: Shop.Cart[0]\n      no price", "fail crit", "info warn dbug"),
    "serilog text": ("[00:00:00 @] no price", "ERR FTL", "INF WRN"),
    "nlog": ("2027-01-01 00:00:00.0001|@|Shop.Cart|no price", "ERROR Error", "INFO"),
    "env_logger": ("[2027-01-01T00:00:00Z @ shop::cart] no price", "ERROR", "WARN"),
    "tracing": ("\x1b[2m2027-01-01T00:00:00.000001Z\x1b[0m \x1b[31m@\x1b[0m shop: no price", "ERROR", "INFO"),
    "monolog text": ("[2027-01-01T00:00:00+00:00] app.@: no price [] []", "ERROR CRITICAL", "INFO"),
    "php": ("[01-Jan-2027 00:00:00 UTC] PHP @:  no price in /a.php on line 4", "Fatal_error", "Warning Notice"),
    "php-fpm": ("NOTICE: PHP message: PHP @:  no price in /a.php on line 4", "Fatal_error", "Warning"),
    "nginx": ("2027/01/01 00:00:00 [@] 7#7: *1 no price, client: 10.0.0.1", "error crit emerg", "warn notice"),
    "apache": ("[Fri Jan 01 00:00:00.000001 2027] [core:@] [pid 7] no price", "error", "notice"),
    "envoy": ("[2027-01-01 00:00:00.001][1][@][main] no price", "error critical", "warning"),
    "zap console": ('2027-01-01T00:00:00.001Z\t@\tcart/total.go:41\tno price\t{"sku": 4}', "error ERROR", "info"),
    "zerolog console": ("12:00AM @ no price sku=4", "ERR", "INF"),
    "logrus": ("\x1b[31m@\x1b[0m[0003] no price", "ERRO FATA", "WARN"),
    "winston": ("2027-01-01T00:00:00.001Z @: no price", "error", "warn"),
    "nest": ("[Nest] 1  - 01/01/2027, 12:00:00 AM   @ [Cart] no price", "ERROR", "LOG WARN"),
    "elixir": ("00:00:00.001 request_id=F4 [@] no price", "error", "info"),
    "postgres": ("2027-01-01 00:00:00.001 UTC [7] @:  no price", "ERROR FATAL", "LOG"),
}  # fmt: skip


def fill(template, level):
    before, _, after = template.rpartition("@")
    return f"{before}{level.replace('_', ' ')}{after}"


@pytest.mark.parametrize("name", FORMATS)
def test_the_level_decides(name):
    template, bad, fine = FORMATS[name]
    for level in bad.split():
        found = read(fill(template, level))
        assert (level, errors(found), found.log_lines) == (level, 1, 1)
        assert "no price" in samples(found)[0]
    for level in fine.split():
        found = read(fill(template, level))
        assert (level, errors(found), found.log_lines) == (level, 0, 1)


@pytest.mark.parametrize(
    "line",
    [
        "level=info msg=served path=/cart errors=0 error=nil failed=false",
        "msg=served errors=0 error=nil failed=false",
        "served with errors=0 error=nil",
        'level=warn msg="retry after ERROR: timeout" error=EOF',
        '{"level":"info","msg":"ERROR budget is fine","error":null}',
        '{"level":"info","alert":{"severity":"critical"}}',
        '{"msg":"alert stored","data":{"severity":"critical"}}',
        '{"msg":"player moved up","level":57}',
        '{"level":"info","status":"error","msg":"the job was stored"}',
        '{"level":"info","msg":"cut off at [error] and',
        "2027-01-01 00:00:00 INFO retrying after ERROR in upstream",
        "2027-01-01 00:00:00 WARN [ERROR] was in the reply",
        "[Nest] 1  - 01/01/2027, 12:00:00 AM     LOG [Cart] ERROR budget is fine",
        "I0101 00:00:00.000001       1 cart.go:41] ERROR: nothing",
        "the job moved to state ERROR",
        "sync finished, error: none",
        "error: <nil>",
        "errors: 0",
        "0 errors, 0 failed",
        "Error rate is 0%",
        "ERROR_RATE=0",
        "log level: ERROR",
        "loaded /etc/shop/error.html",
        "Registered handler ErrorController",
        "    ERROR_PAGE: /50x.html",
        '10.0.0.1 - - [01/Jan/2027:00:00:00 +0000] "GET /api/errors?level=error HTTP/1.1" 200 5',
        '10.0.0.1 - - [01/Jan/2027:00:00:00 +0000] "GET /[error] HTTP/1.1" 200 5',
        "GET /ERROR 200 1.2 ms - 5",
    ],
)
def test_a_word_is_no_error(line):
    assert errors(read(line)) == 0


@pytest.mark.parametrize(
    "line",
    [
        "Error: connect ECONNREFUSED 10.0.0.1:5432",
        "2027/01/01 00:00:00 error: no price",
        "2027/01/01 00:00:00 ERROR no price",
        "Jan  1 00:00:00 shop[1]: ERROR no price",
        "ERROR:    Exception in ASGI application",
        "ERROR info about the cart is missing",
        "  ERROR shop: no price",
        '{"level":"error","msg":"cut off here',
    ],
)
def test_an_error_with_little_form(line):
    assert errors(read(line)) == 1


def test_lines_that_differ_in_numbers_ids_and_quoted_values_are_one_pattern():
    found = read(
        "2027-01-01 00:00:01 ERROR order 17 of 'ann' failed at 10.0.0.1:80, trace 4bf92f35\n"
        "2027-01-01 00:00:02 ERROR order 9 of 'bo' failed at 10.0.0.22:80, trace a3ce929d\n"
        "2027-01-01 00:00:02 ERROR no price"
    )
    assert [one.lines for one in found.error_lines.values()] == [2, 1]


def test_a_long_json_line_shows_its_message_and_its_exception():
    stack = "TypeError: no total\\n    at total (/app/cart.js:41:3)"
    line = f'{{"level":50,"pid":1,"pad":"{"x" * 3000}","err":{{"message":"no total","stack":"{stack}"}},"msg":"failed"}}'
    assert samples(read(line)) == ["failed: TypeError: no total"]


@pytest.mark.timeout(60)
@pytest.mark.parametrize("start", ["", "  ", "ERROR ", "GET /a 200 ", '"GET /', "level=error msg="])
def test_a_huge_line_that_repeats_itself_is_one_entry_with_a_short_sample(start):
    for piece in ("a", "A.", '"', "1", "[", 'a="', "\\", "/1", "GET /", "\x1b[", "'", "200 |"):
        found = read(f"INFO first\n{start}{piece * 100_000}")
        assert found.log_lines <= 2
        assert all(len(sample) <= 300 for sample in samples(found))
