"""The requests in the access logs of the common servers."""
# ruff: noqa: E501

import pytest

from tests import builders
from tests.verification.log_reading import errors, read, requests, samples

COMMON = '10.0.0.1 - - [01/Jan/2027:00:00:00 +0000] "GET {} HTTP/1.1" {} 153'
ISTIO = '[2027-01-01T00:00:00.001Z] "GET /cart HTTP/1.1" @ - via_upstream - "-" 0 153 12 11 "-" "curl/8" "4bf9" "shop" "10.0.0.2:8080" {}|8080|| 127.0.0.6:1 10.0.0.2:8080 10.0.0.1:2 outbound_.80_._.shop default'

# Each has a place for the status, then its route, then whether it says that it took 12 ms.
FORMATS = {
    "json, no path": ('{"msg":"request completed","status":@,"duration_ms":12}', "", True),
    "common": (COMMON.format("/cart?user=4", "@"), "/cart", False),
    "combined": (COMMON.format("/cart", "@") + ' "https://a.test/5s" "Mozilla/5.0 (5s)"', "/cart", False),
    "nginx, timed": (COMMON.format("/cart", "@") + ' "-" "curl/8" rt=0.012 urt=0.011', "/cart", True),
    "nginx, unit unknown": (COMMON.format("/cart", "@") + ' "-" "curl/8" 80 0.012', "/cart", False),
    "envoy": ('[2027-01-01T00:00:00.001Z] "GET /cart HTTP/2" @ - 0 153 12 11 "-" "curl/8" "4bf9" "shop" "10.0.0.2:80"', "/cart", True),
    "istio": (ISTIO.format("inbound"), "/cart", True),
    "uvicorn": ('INFO:     10.0.0.1:5000 - "POST /cart HTTP/1.1" @ Some Words', "/cart", False),
    "django": ('[01/Jan/2027 00:00:00] "GET /cart HTTP/1.1" @ 153', "/cart", False),
    "werkzeug": ('10.0.0.1 - - [01/Jan/2027 00:00:00] "\x1b[35m\x1b[1mGET /cart HTTP/1.1\x1b[0m" @ -', "/cart", False),
    "uwsgi": ("[pid: 7|app: 0|req: 1/1] 10.0.0.1 () {32 vars in 400 bytes} [Fri Jan  1 00:00:00 2027] GET /cart => generated 5 bytes in 12 msecs (HTTP/1.1 @) 2 headers in 70 bytes", "/cart", True),
    "tornado": ("[I 270101 00:00:00 web:2344] @ GET /cart (10.0.0.1) 12.00ms", "/cart", True),
    "gin": ('[GIN] 2027/01/01 - 00:00:00 | @ |        12ms |       10.0.0.1 | GET      "/cart"', "/cart", True),
    "gin, coloured": ('[GIN] 2027/01/01 - 00:00:00 |\x1b[97;42m @ \x1b[0m| 12000\u00b5s | 10.0.0.1 |\x1b[97;44m GET     \x1b[0m "/cart"', "/cart", True),
    "fiber": ("00:00:00 | @ |  12ms | 10.0.0.1 | GET | /cart | -", "/cart", True),
    "chi": ('2027/01/01 00:00:00 "GET http://shop/cart HTTP/1.1" from 10.0.0.1:5000 - @ 153B in 12ms', "/cart", True),
    "morgan dev": ("\x1b[0mGET /cart \x1b[32m@\x1b[0m 12.000 ms - 153\x1b[0m", "/cart", True),
    "morgan tiny": ("GET /cart @ 153 - 12.000 ms", "/cart", True),
    "koa": ("  --> GET /cart @ 12ms 153b", "/cart", True),
    "php-fpm": ('10.0.0.1 -  01/Jan/2027:00:00:00 +0000 "GET /index.php" @', "/index.php", False),
    "php server": ("[Fri Jan  1 00:00:00 2027] 10.0.0.1:5000 [@]: GET /cart", "/cart", False),
    "haproxy": ('10.0.0.1:5000 [01/Jan/2027:00:00:00.001] web shop/a 0/0/1/11/12 @ 153 - - ---- 1/1/0/0/0 0/0 "GET /cart HTTP/1.1"', "/cart", False),
    "rails": ("I, [2027-01-01T00:00:00.000001 #1]  INFO -- : [4b] Completed @ Some Words in 12ms (Views: 3.0ms)", "", True),
    "phoenix": ("00:00:00.001 request_id=F4 [info] Sent @ in 12ms", "", True),
    "lograge": ("I, [2027-01-01T00:00:00.000001 #1]  INFO -- : method=GET path=/cart format=html status=@ duration=12.00", "/cart", False),
    "asp.net": ("info: Microsoft.AspNetCore.Hosting.Diagnostics[2]\n      Request finished HTTP/1.1 GET http://shop/cart - @ - text/plain 12.0000ms", "/cart", True),
    "asp.net 6": ("info: Microsoft.AspNetCore.Hosting.Diagnostics[2]\n      Request finished HTTP/1.1 POST http://shop/cart application/json 300 - @ 153 - 12.0000ms", "/cart", True),
    "serilog": ("[00:00:00 INF] HTTP GET /cart responded @ in 12.0000 ms", "/cart", True),
    "logfmt": ("level=info msg=served method=GET path=/cart status=@ duration=12ms", "/cart", True),
    "fields after the method": ("2027-01-01 00:00:00 INFO GET /cart status=@ took=12ms", "/cart", True),
    "json": ('{"method":"GET","path":"/cart?a=1","status":@,"duration_ms":12}', "/cart", True),
    "json, unit unknown": ('{"method":"GET","path":"/cart","status_code":@,"duration":12}', "/cart", False),
    "json, with a route": ('{"path":"/cart/ann","route":"/cart/{user}","status":@}', "/cart/{user}", False),
    "nginx json": ('{"request":"GET /cart HTTP/1.1","upstream_status":"404","status":"@","request_time":"0.012"}', "/cart", True),
    "echo": ('{"method":"GET","uri":"/cart","user_agent":"curl/8","status":@,"error":"","latency":12000000,"latency_human":"12ms"}', "/cart", True),
    "pino-http": ('{"level":30,"pid":1,"req":{"method":"GET","url":"/cart","headers":{"user-agent":"curl/8"}},"res":{"statusCode":@},"responseTime":12,"msg":"request completed"}', "/cart", True),
    "fastify": ('{"level":30,"pid":1,"reqId":"req-1","res":{"statusCode":@},"responseTime":12,"msg":"request completed"}', "", True),
    "caddy": ('{"level":"info","logger":"http.log.access","request":{"method":"GET","uri":"/cart","headers":{"User-Agent":["curl/8"]}},"duration":0.012,"status":@}', "/cart", False),
    "traefik": ('{"DownstreamStatus":@,"Duration":12000000,"OriginStatus":404,"RequestMethod":"GET","RequestPath":"/cart","level":"info"}', "/cart", False),
    "ecs": ('{"http":{"request":{"method":"GET"},"response":{"status_code":@}},"url":{"path":"/cart"},"event":{"duration":12000000}}', "/cart", True),
    "gcp": ('{"httpRequest":{"requestMethod":"GET","requestUrl":"https://shop/cart","status":@,"userAgent":"curl/8","latency":"0.012s"}}', "/cart", True),
    "opentelemetry": ('{"attributes":{"http.route":"/cart","http.response.status_code":@}}', "/cart", False),
    "zap console": ('2027-01-01T00:00:00.001Z\tINFO\tserved\t{"path": "/cart", "status": @, "latency": "12ms"}', "/cart", True),
    "access line as a message": ('{"level":"info","message":"10.0.0.1:5000 - \\"GET /cart HTTP/1.1\\" @"}', "/cart", False),
}  # fmt: skip


@pytest.mark.parametrize("name", FORMATS)
def test_an_access_line_is_a_request(name):
    template, route, is_timed = FORMATS[name]
    found = read("\n".join(template.replace("@", code) for code in ("200", "200", "404", "503")))
    assert [(r.status, r.route, r.status_class.name, n) for r, n in found.requests.items()] == [
        ("200", route, "SUCCESS", 2),
        ("404", route, "CLIENT_ERROR", 1),
        ("503", route, "SERVER_ERROR", 1),
    ]
    timed = {key: (one.count, round(one.seconds, 6)) for key, one in found.durations.items()}
    assert timed == ({route: (2, 0.024)} if is_timed else {})
    assert errors(found) == 0
    assert ["503" in sample for sample in samples(found)] == [True]


def test_durations_fall_into_cumulative_buckets():
    buckets = read("GET /a 200 10 ms\nGET /a 200 11 ms\nGET /a 200 60 s").durations["/a"].buckets
    assert [buckets[edge] for edge in (0.005, 0.01, 0.025, 10)] == [0, 1, 2, 2]


def test_a_message_that_blames_the_client_or_the_upstream_is_still_a_served_request():
    found = read('path=/a status=404 msg="client error"\npath=/a status=502 msg="upstream failed"')
    assert requests(found) == {"404 /a": 1, "502 /a": 1}


def test_a_request_that_is_logged_as_an_error_is_both():
    found = read('{"level":"error","msg":"no price","path":"/cart","status":500}')
    assert (requests(found), errors(found), found.log_lines) == ({"500 /cart": 1}, 1, 1)


@pytest.mark.parametrize(
    "line",
    [
        ISTIO.format("outbound").replace("@", "503"),
        '{"method":"GET","path":"/a","response_code":503,"user_agent":"a","upstream_cluster":"outbound|80||b"}',
        '{"method":"GET","path":"/a","response_code":503,"route_name":"x","logger":"a","upstream_cluster":"PassthroughCluster"}',
        'INFO:httpx:HTTP Request: GET http://prices/a "HTTP/1.1 503 Service Unavailable"',
        'DEBUG:urllib3.connectionpool:http://prices:80 "GET /a HTTP/1.1" 503 5',
        "INFO calling prices: GET /a 503",
        "GET https://prices/a 503 12ms",
        '{"level":"info","msg":"done","method":"GET","url":"https://prices/a","status":503}',
        '{"level":"info","msg":"outgoing request","method":"GET","path":"/a","status":503}',
        '{"span.kind":"client","path":"/a","status":503}',
        '{"msg":"done","upstream":{"path":"/a","status":503}}',
        '{"msg":"order stored","status":500}',
        '{"msg":"file stored","path":"a.txt","code":420}',
        'I0101 00:00:00.000001       1 round_trippers.go:553] GET https://10.0.0.1/api 503 in 2 milliseconds',
        "GET /cart 250 ms",
        "Completed 500 jobs in 12s",
        "Sent 500 emails in 12s",
        'Started GET "/cart" for 10.0.0.1 at 2027-01-01 00:00:00 +0000',
    ],
)  # fmt: skip
def test_what_is_no_served_request(line):
    assert requests(read(line)) == {}


@pytest.mark.parametrize(
    "text",
    [
        COMMON.format("/cart", 200) + ' "-" "kube-probe/1.34"',
        COMMON.format("/cart", 500) + ' "-" "rollsure/1.0"',
        COMMON.format("/stats", 200) + ' "-" "Prometheus/3.1"',
        '{"request":{"uri":"/","headers":{"User-Agent":["kube-probe/1.34"]}},"status":200}',
        *(COMMON.format(path, 404) for path in ("/metrics", "/prometheus", "/stats/prometheus")),
        *(COMMON.format(path, 404) for path in ("/actuator/prometheus", "/q/metrics")),
        *(COMMON.format(path, 200) for path in ("/healthz", "/api/ping?deep=1", "/figures")),
        '2027/01/01 00:00:00 [error] 7#7: *1 open() "/www/metrics" failed (2: No such file or directory), client: 10.0.0.1, server: , request: "GET /metrics HTTP/1.1", host: "a"',
        'Started GET "/metrics" for 10.0.0.1\nActionController::RoutingError (No route matches [GET] "/metrics"):',
        'Started GET "/api/ping" for 10.0.0.1\nCompleted 200 OK in 1ms',
        '{"reqId":"req-1","req":{"url":"/healthz"}}\n{"reqId":"req-1","res":{"statusCode":200},"responseTime":1}',
    ],
)  # fmt: skip
def test_probes_and_scrapes_are_left_out(text):
    pod = builders.pod(
        readinessProbe=builders.http("/api/ping"), annotations={"prometheus.io/path": "/figures"}
    )
    found = read(text, pod=pod)
    assert (requests(found), errors(found)) == ({}, 0)


def test_a_request_that_is_logged_in_two_lines_gets_its_route_by_its_id():
    one, other = f"[{'a' * 32}]", f"[{'b' * 32}]"
    found = read(
        f'{one} Started GET "/cart" for 10.0.0.1\n{other} Started GET "/search" for 10.0.0.1\n'
        f"{one} Completed 500 Internal Server Error in 3ms\n{other} Completed 200 OK in 1ms"
    )
    assert requests(found) == {"500 /cart": 1, "200 /search": 1}


def test_users_of_the_probes_path_still_count():
    pod = builders.pod(readinessProbe=builders.http("/", periodSeconds=2))
    plain = f"{COMMON.format('/', 200)}\n"
    assert requests(read(plain * 3, pod=pod)) == {}
    assert requests(read(plain * 20 + COMMON.format("/", 500), pod=pod)) == {
        "200 /": 17,
        "500 /": 1,
    }
    assert requests(read(plain.strip() + ' "-" "curl/8"', pod=pod)) == {"200 /": 1}


@pytest.mark.parametrize(
    ("path", "route"),
    [
        ("/api/v1/orders/17/items", "/api/v1/orders/:id/items"),
        ("/orders/f47ac10b-58cc-4372-a567-0e02b2c3d479", "/orders/:id"),
        ("/users/ann@shop.test", "/users/:id"),
        ("/oauth2/token;jsessionid=abc", "/oauth2/token"),
        ("/api/metrics/daily", "/api/metrics/daily"),
        ("/a/b/c/d/e/f/g/h", "/a/b/c/d/e/f/..."),
    ],
)
def test_a_route_has_no_ids(path, route):
    assert requests(read(COMMON.format(path, 200))) == {f"200 {route}": 1}
