import pytest

from rollsure.core.errors import InputError
from rollsure.core.objects import Ref
from rollsure.verification import promql, query_answers
from rollsure.verification.prometheus_address import ServiceAddress
from rollsure.verification.queries import Metric, metrics_for, parse_address, refuse_duplicates

TABLE = {"name": "queue", "query": 'max(queue{pod=~"$pods"})', "max": 5}


def said(error):
    return f"{error.value.summary} {error.value.fix}"


def test_a_table_is_read():
    metric = Metric.from_table(TABLE | {"max-ratio": 2, "workload": "deploy/api"})
    assert metric == Metric(**TABLE, max_ratio=2, workload="deploy/api")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"max_ratio": 2}, "Did you mean 'max-ratio'?"),
        ({"expr": "up"}, "Did you mean 'query'?"),
        ({"name": None}, "has no name"),
        ({"name": "a\nb"}, "on one line"),
        ({"query": 5}, "queue: query must be PromQL"),
        ({"query": 'up{pod=~"$pod"}'}, "Did you mean $pods?"),
        ({"query": "rate(x[$__rate_interval])"}, "unknown variable $__rate_interval"),
        ({"query": 'up{pod="$pods"}'}, "Match it with =~"),
        ({"query": "up" * 5000}, "longer than"),
        ({"query": "up # of $pods", "max-ratio": 2}, "has no $pods"),
        ({"max": None}, "has no limit"),
        ({"max": "5%"}, "0.05 for 5%"),
        ({"max": True}, "must be a number"),
        ({"max": float("nan")}, "must be a number"),
        ({"max": 10**400}, "must be a number"),
        ({"min": 6}, "min is above max"),
        ({"min-ratio": 0}, "must be above 0"),
        ({"workload": "job/api"}, "must name a Deployment"),
    ],
)
def test_a_bad_table_is_refused(changes, words):
    table = {key: value for key, value in (TABLE | changes).items() if value is not None}
    with pytest.raises(InputError) as error:
        Metric.from_table(table)
    assert words in said(error)


def test_two_queries_cannot_share_a_name():
    with pytest.raises(InputError, match="entries are named 'queue'"):
        refuse_duplicates([Metric(**TABLE)] * 2)


def test_a_workload_gets_its_own_queries_and_the_common_ones():
    metrics = [Metric(**TABLE, workload=w) for w in (None, "api", "Deployment/api", "sts/api", "a")]
    assert metrics_for(metrics, Ref("apps", "Deployment", "shop", "api")) == tuple(metrics[:3])


def test_the_groups_of_label_replace_are_no_variables():
    query = 'label_replace(up{ns="${namespace}"}, "a", "$1$rest", "b", "(.)(?P<rest>.*)$")'
    assert not Metric(name="up", query=query, min=1).has_pods
    filled = promql.fill(query, pods=(), namespace="shop", workload="api")
    assert filled == query.replace("${namespace}", "shop")


@pytest.mark.parametrize(
    ("query", "seconds"),
    [("up", None), ("rate(a[1m30s]) / rate(b[45])", 90), ('max_over_time(a{b=~"[9]"}[5s:1s])', 5)],
)
def test_the_longest_range(query, seconds):
    assert promql.longest_range(query) == seconds


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("service/prom", ("prom",)),
        ("svc/prom.monitoring:web/a/b/", ("prom", "monitoring", "web", "/a/b")),
        ("service/prom.monitoring.svc.cluster.local:9090", ("prom", "monitoring", "9090")),
        ("service/prom/api/v1/query", ("prom",)),
    ],
)
def test_the_address_of_a_service(text, parts):
    assert parse_address(text) == ServiceAddress(*parts)


def test_a_password_is_not_shown():
    address = parse_address("https://me:hunter2@prom.test/prefix/")
    assert str(address) == "https://prom.test/prefix"
    assert "hunter2" not in repr(address)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("service/monitoring/prom:9090", "Write service/prom.monitoring:9090."),
        ("service/prom:99999", "1 to 65535"),
        ("service/prom/../x", ". or .."),
        ("me:hunter2@prom.test:9090", "neither"),
        ("http://me:hunter2/x@prom.test", "neither"),
        ("http://me:1/hunter2@prom.test", "write / as %2F"),
        ("http://prom.test/?token=hunter2", "more than a host and a path"),
        ("http://[", "neither"),
        ("", "neither"),
    ],
)
def test_a_bad_address_is_refused(text, words):
    with pytest.raises(InputError) as error:
        parse_address(text)
    assert words in said(error)
    assert "hunter2" not in said(error)


@pytest.mark.parametrize(
    "body",
    [
        b"<html>",
        b"[" * 100_000,
        b'{"data": {"resultType": "vector", "result": [5]}}',
        b'{"data": {"resultType": "scalar", "result": [0, "many"]}}',
    ],
    ids=range(4),
)
def test_a_reply_of_another_server_is_no_answer(body):
    assert query_answers.read(200, body).what == "does not answer as Prometheus does"
