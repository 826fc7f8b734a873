"""Reads what a family's name says: whether it is about served requests, and in which unit."""

import re
from collections.abc import Iterable
from itertools import islice


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{pattern})(?![a-z])")


# A name often begins with the app's own, which may be "client portal" or "job board". The
# lookaheads let such a name pass where a later word shows that it is about a server.
_CALLS_OUT = _words(
    r"(?:[a-z]*clients?|out|outbound|outgoing|egress|upstream|external|remote|dependency|okhttp"
    r"|feign|fetch|envoy_cluster|db|database|[a-z]*sql[a-z]*|postgres|jdbc|redis|memcached?"
    r"|mongo(?:db)?|elasticsearch|etcd|kafka|rabbitmq|amqp|nats|sqs|s3|aws)(?!_.*server)"
)
_OTHER_WORK = _words(
    r"(?:[a-z]*queue[sd]?|jobs?|tasks?|cache|messag(?:es?|ing)|consumer|producer|query|queries"
    r"|repository|celery|sidekiq|cron|backend|control|security|health|healthcheck|probes?)"
    r"(?!.*(?:http|rpc|server))|haproxy_(?:backend|server)"
)
_SCRAPES = _words(r"scrapes?|metric_handler|otelcol|otel_sdk|envoy_listener_admin")
_NOT_ALL_REQUESTS = _words(
    r"(?:errors?|exceptions?|failed|failures?|retry|retries|timeouts?|rejected|dropped|slow|active"
    r"|flight|inflight|progress|inprogress|started|connections?|frames|msg|per_rpc|sent)"
    r"(?!_(?!http|req|resp|g?rpc|api|server)[a-z]+_.*(?:http|rpc|request))"
)
_OUTBOUND_HELP = re.compile(
    r"(?!.*(?:incoming|inbound)).*(?:outgoing|outbound) .*(?:req|call)", re.I
)

_SERVER = _words(r"(?:http|g?rpc)_server|server_(?:req|resp|hand)[a-z]*|inbound|incoming|^http")
_PROTOCOL = _words(r"https?|g?rpc|server")
_REQUESTS = _words(r"requests?|responses?|reqs?|rq|handled|handling|served|api")
_RPC = _words(r"g?rpc|twirp")
_PROXY = re.compile(
    r"istio_|envoy_|inbound_(?:http|grpc)_route_|(?:route_)?response_(?:total|latency_ms)$"
)
_SUBJECT = _words(r"https?|g?rpc|requests?|responses?")

_SIZE = _words(r"bytes|size|length")
_TIME = _words(r"duration|latency|latencies|time|elapsed")
_PART_OF_A_REQUEST = _words(r"view_runtime|wait|ttfb|first_byte|headers?|connect|tls|dns|gc")
_UNITS = (
    (_words(r"nanoseconds?|nanos|ns"), 1e-9),
    (_words(r"microseconds?|micros|us|usec"), 1e-6),
    (_words(r"milliseconds?|millis|ms|msec"), 1e-3),
    (_words(r"seconds?|secs?"), 1.0),
)
# These count in milliseconds by their own conventions, without saying so.
_MILLISECONDS = re.compile(r"(?:http|rpc)_server_duration$|^envoy_")
_EDGE = re.compile(r'\ble="(\d+(?:\.\d+)?)"')


def may_be_served(name: str, help_text: str, *, is_counter: bool) -> bool:
    """False for calls to other services, other work, and counts of only some requests."""
    words = _spaced(name)
    if any(one.search(words) for one in (_CALLS_OUT, _OTHER_WORK, _SCRAPES, _NOT_ALL_REQUESTS)):
        return False
    measure = _measure(name)
    if is_counter and (_SIZE.search(measure) or _TIME.search(measure) or _unit_in(measure)):
        return False
    return not _OUTBOUND_HELP.match(help_text)


def says_server(name: str) -> bool:
    """A name that begins with http_ counts, since by custom a client's has a prefix."""
    return bool(_SERVER.search(_spaced(name))) and not is_from_a_proxy(name)


def says_protocol(name: str) -> bool:
    return bool(_PROTOCOL.search(_spaced(name))) or is_from_a_proxy(name)


def says_requests(name: str) -> bool:
    return bool(_REQUESTS.search(_spaced(name)))


def says_rpc(name: str) -> bool:
    return bool(_RPC.search(_spaced(name)))


def is_from_a_proxy(name: str) -> bool:
    """Whether Istio, Linkerd or Envoy names a family like this."""
    return bool(_PROXY.match(name))


def shared(first: str, second: str) -> int:
    """Returns the number of words that both names begin with."""
    pairs = list(zip(first.split("_"), second.split("_"), strict=False))
    differ = (at for at, (one, other) in enumerate(pairs) if one.rstrip("s") != other.rstrip("s"))
    return next(differ, len(pairs))


def unit_of(name: str, help_text: str, buckets: Iterable[str]) -> float:
    """Returns the seconds in one unit of a summary or histogram, or 0 if it times no request."""
    measure = _measure(name)
    if _SIZE.search(measure) or _PART_OF_A_REQUEST.search(measure):
        return 0.0
    if unit := _unit_in(measure) or _unit_in(help_text.lower()):
        return unit
    if not _TIME.search(measure):
        return 0.0
    return 1e-3 if _MILLISECONDS.search(name) or _are_milliseconds(buckets) else 1.0


def _unit_in(words: str) -> float:
    found = [(at.start(), unit) for pattern, unit in _UNITS for at in pattern.finditer(words)]
    return max(found, default=(0, 0.0))[1]


def _are_milliseconds(buckets: Iterable[str]) -> bool:
    """Whether the edges run from 0.5 or more to 500 or more, which is too long for seconds."""
    found = map(_EDGE.search, islice(buckets, 100))
    edges = [edge for one in found if one and (edge := float(one[1]))]
    return bool(edges) and min(edges) >= 0.5 and max(edges) >= 500


def _measure(name: str) -> str:
    """Returns the name without the app's own, which may hold a word such as "time" or "us"."""
    words = _spaced(name)
    subject = _SUBJECT.search(words)
    return words[subject.start() :] if subject else words


def _spaced(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[.:]", "_", name).lower()
