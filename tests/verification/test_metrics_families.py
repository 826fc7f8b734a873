"""Which family a page's figures come from, and what its series mean."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import CollectorRegistry, exposition
from prometheus_client.openmetrics import exposition as openmetrics

from rollsure.verification.metrics import page
from rollsure.verification.metrics.deltas import OwnTraffic, reading_between
from rollsure.verification.metrics.routes import MOST_ROUTES, OTHER_ROUTES, RouteNames
from rollsure.verification.metrics.scrapes import Scrape, Scraper, follows
from rollsure.verification.readings import Durations, Reply, StatusClass
from tests.instrumented_app import LIBRARIES

OK, CLIENT, SERVER = StatusClass.SUCCESS, StatusClass.CLIENT_ERROR, StatusClass.SERVER_ERROR


def labelled(name, value, labels):
    pairs = ",".join(f'{key}="{text}"' for key, text in labels.items())
    return f"{name}{{{pairs}}} {value}\n"


def counter(name, value=4, /, **labels):
    return labelled(name, value, labels)


def summary(name, total=2, count=4, /, **labels):
    return labelled(f"{name}_count", count, labels) + labelled(f"{name}_sum", total, labels)


def histogram(name, total=2, edges=(0.1, 1), /, **labels):
    counts = zip((*edges, "+Inf"), (1, 3, 4), strict=True)
    buckets = (labelled(f"{name}_bucket", count, {**labels, "le": le}) for le, count in counts)
    return "".join(buckets) + summary(name, total, 4, **labels)


def scrape(text, scraper=None, last=None):
    made = Scrape()
    body = text if isinstance(text, bytes) else text.encode()
    list((scraper or Scraper()).fill(made, page.split(body), last))
    return made


def read(after, before="", own=None):
    scraper = Scraper()
    first = scrape(before, scraper)
    second = scrape(after, scraper, first)
    assert follows(first, second)
    return reading_between(first, second, 5, own or OwnTraffic(), RouteNames(str).name)


FRAMEWORKS = {
    "a class under any name": (counter("responses_total", kind="5xx"), Reply("5xx", "", SERVER)),
    "a code called response": (counter("requests_total", response=503), Reply("503", "", SERVER)),
    "named after promhttp": (counter("promhttp_requests_total", code=200), Reply("200", "", OK)),
    "promhttp": (
        counter("promhttp_metric_handler_requests_total", 9, code=200)
        + counter("api_requests_total", code=500, method="get")
        + histogram("go_gc_duration_seconds"),
        Reply("500", "", SERVER),
    ),
    "a name of its own": (counter("orders_total", code=502), Reply("502", "", SERVER)),
    "an app whose name misleads": (
        counter("time_job_error_tracker_http_requests_total", status=500, path="/a"),
        Reply("500", "/a", SERVER),
    ),
    "calls that are not named as such": (
        histogram("payments_http_request_duration_seconds", code=503, endpoint="/charge")
        + counter("http_requests_total", code=200),
        Reply("200", "", OK),
    ),
    "express": (
        histogram("http_request_duration_seconds", status_code=404, method="GET", path="/a/#val"),
        Reply("404", "/a/#val", CLIENT),
    ),
    "django": (
        counter("django_http_responses_total_by_status_total", 9, status=500)
        + counter("django_http_responses_total_by_status_view_method_total", status=500, view="a")
        + counter(
            "django_http_responses_total_by_status_view_method_total",
            status=200,
            view="prometheus-django-metrics",
        ),
        Reply("500", "a", SERVER),
    ),
    "flask": (
        counter("flask_http_request_exceptions_total", 9, status=500, path="/a")
        + counter("flask_http_request_total", 9, status=500)
        + histogram("flask_http_request_duration_seconds", path="/a", status=500),
        Reply("500", "/a", SERVER),
    ),
    "fastapi": (
        counter("http_requests_total", handler="/a", status="5xx"),
        Reply("5xx", "/a", SERVER),
    ),
    "asp.net": (
        counter("httpclient_requests_sent_total", 9, code=500, host="b")
        + counter("http_requests_received_total", code=200, controller="A", endpoint="api/a"),
        Reply("200", "api/a", OK),
    ),
    "yabeda": (
        counter("rails_requests_total", controller="notes", action="index", status=422)
        + counter("rails_requests_total", controller="rails/health", action="show", status=200)
        + histogram("rails_db_runtime_seconds", controller="notes", action="index", status=200),
        Reply("422", "notes#index", CLIENT),
    ),
    "micrometer": (
        summary("http_server_requests_active_seconds", status=200, uri="UNKNOWN")
        + summary("http_client_requests_seconds", status=500, uri="/b")
        + summary("http_server_requests_seconds", status=200, uri="/actuator/health/**")
        + summary("http_server_requests_seconds", outcome="SERVER_ERROR", status=503, uri="/a"),
        Reply("503", "/a", SERVER),
    ),
    "an outcome alone": (
        summary("http_server_requests_seconds", outcome="SERVER_ERROR"),
        Reply("SERVER_ERROR", "", SERVER),
    ),
    "quarkus with grpc beside http": (
        summary("http_server_requests_seconds", 1, 900, status=200, uri="/q/health/ready")
        + summary(
            "grpc_server_processing_duration_seconds",
            method="Get",
            service="a.A",
            statusCode="DATA_LOSS",
        ),
        Reply("DataLoss", "a.A/Get", SERVER),
    ),
    "grpc": (
        counter("grpc_client_handled_total", 9, grpc_code="Internal", grpc_method="Get")
        + counter("grpc_server_handled_total", grpc_code="NotFound", grpc_method="Get")
        + counter(
            "grpc_server_handled_total",
            grpc_code="OK",
            grpc_service="grpc.health.v1.Health",
            grpc_method="Check",
        ),
        Reply("NotFound", "Get", CLIENT),
    ),
    "opentelemetry rpc": (
        histogram("rpc_server_duration_milliseconds", rpc_method="Get", rpc_grpc_status_code=14),
        Reply("Unavailable", "Get", SERVER),
    ),
    "opentelemetry with no reply": (
        histogram("http_server_request_duration_seconds", http_route="/a", error_type="Boom"),
        Reply("error", "/a", SERVER),
    ),
    "older opentelemetry": (
        histogram(
            "http_server_duration_milliseconds", http_status_code=500, http_target="/a/17?b=c"
        ),
        Reply("500", "/a/:id", SERVER),
    ),
    "traefik": (
        counter("traefik_entrypoint_requests_bytes_total", 900, code=502, entrypoint="web")
        + counter("traefik_entrypoint_requests_total", code=502, entrypoint="web")
        + counter("traefik_entrypoint_requests_total", code=200, entrypoint="metrics"),
        Reply("502", "", SERVER),
    ),
    "caddy": (
        counter("caddy_http_requests_total", 9, handler="subroute")
        + summary("caddy_http_request_size_bytes", 900, 9, code=200, handler="subroute")
        + histogram("caddy_http_request_duration_seconds", code=200, handler="subroute"),
        Reply("200", "subroute", OK),
    ),
    "envoy": (
        counter("envoy_cluster_upstream_rq_xx", 9, envoy_response_code_class=5)
        + counter(
            "envoy_http_downstream_rq_xx",
            envoy_response_code_class=2,
            envoy_http_conn_manager_prefix="admin",
        )
        + counter(
            "envoy_http_downstream_rq_xx",
            envoy_response_code_class=5,
            envoy_http_conn_manager_prefix="web",
        ),
        Reply("5xx", "", SERVER),
    ),
    "nginx vts": (
        counter("nginx_vts_server_requests_total", host="a", code="5xx")
        + counter("nginx_vts_server_requests_total", host="a", code="total")
        + counter("nginx_vts_server_requests_total", host="*", code="5xx"),
        Reply("5xx", "", SERVER),
    ),
    "nginx log exporter": (
        counter("nginx_http_response_size_bytes", 900, status=500)
        + counter("nginx_http_response_count_total", status=500),
        Reply("500", "", SERVER),
    ),
    "istio": (
        counter("envoy_http_downstream_rq_xx", 9, envoy_response_code_class=2)
        + counter("istio_requests_total", reporter="source", response_code=503)
        + counter(
            "istio_requests_total",
            reporter="destination",
            response_code=200,
            grpc_response_status=13,
        ),
        Reply("Internal", "", SERVER),
    ),
    "linkerd": (
        histogram("response_latency_ms", direction="inbound", status_code=200)
        + counter("control_response_total", 9, status_code=200, classification="success")
        + counter("response_total", direction="outbound", classification="failure")
        + counter("response_total", direction="inbound", status_code=200, route_name="probe")
        + counter("response_total", direction="inbound", status_code=200, classification="failure"),
        Reply("failure", "", SERVER),
    ),
}


@pytest.mark.parametrize(("text", "reply"), FRAMEWORKS.values(), ids=FRAMEWORKS)
def test_served_requests_are_counted_once(text, reply):
    assert read(text).requests == {reply: 4}


@pytest.mark.parametrize(
    "text",
    [
        counter("rest_client_requests_total", code=500),
        counter("http_requests_total", status=500, peer_service="prices"),
        counter("db_requests_total", status="error"),
        counter("queue_messages_total", status=500),
        counter("payments_total", status="failed"),
        counter("http_errors_total", code=500),
        counter("failed_http_requests_total", code=500),
        counter("process_exits_total", exit_code=137),
        counter("http_requests_total", method="GET"),
        "# TYPE http_requests gauge\n" + counter("http_requests", code=500),
        "# HELP http_requests Outgoing HTTP requests.\n" + counter("http_requests_total", code=500),
    ],
)
def test_other_families_are_left_out(text):
    assert read(text).requests == {}


@pytest.mark.parametrize(
    "timed",
    [
        histogram("http_request_duration_seconds"),
        histogram("http_request_duration_milliseconds", 2e3, (100, 1000)),
        histogram("http_request_latency_us", 2e6, (1e5, 1e6)),
        histogram("http_request_duration_nanoseconds", 2e9, (1e8, 1e9)),
        histogram("http_request_latency", 2e3, (100, 1000)),
        histogram("http_request_latency"),
        histogram("us_shop_http_requests_latency_seconds_by_method"),
        histogram("http_server_duration", 2e3, (100, 1000), code=200)
        + histogram("http_server_duration", 9e3, (100, 1000), code=500),
    ],
)
def test_durations_are_in_seconds_and_of_successes(timed):
    others = histogram("http_client_request_seconds", 9) + histogram("db_query_seconds", 9)
    reading = read(counter("http_requests_total", code=200) + others + timed)
    assert reading.durations == {"": Durations(4, pytest.approx(2), {0.1: 1, 1: 3})}


def test_a_summary_has_no_buckets_and_its_quantiles_are_not_requests():
    text = counter("http_request_seconds", 7, code=200, quantile=0.5)
    reading = read(text + summary("http_request_seconds", code=200))
    assert (reading.request_count, reading.durations) == (4, {"": Durations(4, 2)})


def test_a_stream_is_counted_but_not_timed():
    labels = {"grpc_method": "Watch", "grpc_type": "server_stream"}
    text = counter("grpc_server_handled_total", grpc_code="OK", **labels)
    reading = read(text + histogram("grpc_server_handling_seconds", **labels))
    assert (reading.request_count, reading.durations) == (4, {})


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("dialect", [exposition, openmetrics])
def test_the_real_libraries_are_read(library, dialect):
    registry = CollectorRegistry()
    record = LIBRARIES[library](registry)
    record("/cart", 200)
    before = dialect.generate_latest(registry)
    for route, status in [("/cart", 200)] * 3 + [("/checkout", 500), ("/healthz", 200)]:
        record(route, status)
    reading = read(dialect.generate_latest(registry), before)
    assert reading.requests == {Reply("200", "/cart", OK): 3, Reply("500", "/checkout", SERVER): 1}
    cart = reading.durations["/cart"]
    assert (cart.count, cart.buckets[0.025], cart.buckets[0.05]) == (3, 0, 3)
    assert cart.seconds == pytest.approx(0.09)


def test_exemplars_timestamps_and_odd_label_values_are_read():
    text = (
        'http_requests_total{code="200",path="/a} \\"b\\" # c",} 3.0 1700000000000\r\n'
        'http_requests_total {code="500"} 2e0 # {trace_id="a"} 1 1700000000\n# EOF\n'
    )
    assert read(text).requests == {Reply("200", '/a} "b" # c', OK): 3, Reply("500", "", SERVER): 2}


@pytest.mark.parametrize(("before", "after"), [("NaN", 900), (1, "NaN"), (1, "+Inf"), ("+Inf", 9)])
def test_values_that_are_not_finite_are_ignored(before, after):
    pages = [summary("http_request_seconds", one, one, code=200) for one in (after, before)]
    reading = read(*pages)
    assert (reading.requests, reading.durations) == ({}, {})


def test_memory_is_the_latest_value():
    assert (
        read("process_resident_memory_bytes 2e6", "process_resident_memory_bytes 1").memory == 2e6
    )


@pytest.mark.parametrize(
    "after",
    [
        counter("http_requests_total", 3, code=200) + "process_start_time_seconds 1",
        counter("http_requests_total", 9, code=500) + "process_start_time_seconds 1",
        counter("http_requests_total", 9, code=200) + "process_start_time_seconds 2",
        "process_start_time_seconds 1",
    ],
)
def test_counters_that_fall_or_vanish_or_start_again_do_not_follow(after):
    before = counter("http_requests_total", code=200) + "process_start_time_seconds 1"
    assert not follows(scrape(before), scrape(after))


def test_a_better_family_that_appears_started_at_zero():
    before = counter("payments_total", 50, code=500)
    reading = read(before + counter("http_requests_total", code=200), before)
    assert reading.requests == {Reply("200", "", OK): 4}


def test_a_family_that_was_there_unchosen_does_not_start_at_zero():
    http = counter("http_requests_total", 2, code=200)
    before, after = (counter("grpc_server_handled_total", n, grpc_code="OK") for n in (1, 9))
    assert read(http + after, http + before) is None


def test_a_new_pod_does_not_settle_for_a_family_that_an_old_one_passes_over():
    scraper, calls = Scraper(), counter("payments_total", code=500)
    scrape(calls + counter("http_requests_total", code=200), scraper)
    assert scrape(calls, scraper).choice.requests is None


@pytest.mark.parametrize(("count", "counted"), [(5, 0), (100, 100)])
def test_a_probes_path_counts_only_if_users_ask_for_it_too(count, counted):
    own = OwnTraffic(probe_periods={"/": [1]})
    text = counter("http_requests_total", count, code=200, path="/")
    assert read(text, own=own).request_count == counted


@pytest.mark.parametrize(
    ("route", "name"),
    [
        ("/v2/users/17/orders/0b9f8a52-3c1d-4e7f-9a10-5d2c7e8f1b34", "/v2/users/:id/orders/:id"),
        ("/users/a@example.com", "/users/:id"),
        ("/oauth2/callback?code=abc", "/oauth2/callback"),
        ("/a\x1b[2J\nb", "/a [2J b"),
        ("/" + "a" * 500, "/" + "a" * 76 + "..."),
    ],
)
def test_a_route_is_named_as_short_plain_text(route, name):
    assert RouteNames(str).name(route) == name


def test_there_are_only_so_many_routes():
    names = RouteNames(str)
    given_names = [names.name(f"/page{number}") for number in range(MOST_ROUTES + 5)]
    assert given_names[MOST_ROUTES - 1 :] == [f"/page{MOST_ROUTES - 1}", *[OTHER_ROUTES] * 5]


PIECES = [
    *("http_request_seconds", "_count", "_sum", "_bucket", "{", "}", ",", "=", '"', "\\", " ", "#"),
    *('code="200"', 'le="1"', 'le="x"', "\n", " 1\n", " NaN\n", " -1e308\n", "\0", "# TYPE ", "é"),
    *('http_request_seconds_count{code="200"', 'http_request_seconds_sum{code="200"', "} 2\n"),
]


@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_any_text_gives_a_reading_or_a_page_error(text):
    try:
        reading = read(text)
    except page.PageError:
        return
    assert all(0 < count < math.inf for count in reading.requests.values())
