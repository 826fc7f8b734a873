"""Recognises the families that count and time a pod's requests, by their shape."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from itertools import islice
from typing import NamedTuple

from rollsure.verification.metrics import routes, statuses
from rollsure.verification.metrics.page import Page

Labels = Mapping[str, str]

_MOST_FAMILIES = 100
_LONGEST_NAME = 200
_EXAMPLES = 4


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{pattern})(?![a-z])")


# An app may be called "client portal" or "job board". A later "server" or "http" shows that.
_CALLS_OUT = _words(
    r"(?:[a-z]*clients?|out|outbound|outgoing|egress|upstream|external|remote|dependency|okhttp"
    r"|feign|fetch|envoy_cluster|db|database|[a-z]*sql[a-z]*|postgres|jdbc|redis|memcached?"
    r"|mongo(?:db)?|elasticsearch|etcd|kafka|rabbitmq|amqp|nats|sqs|s3|aws)(?!_.*server)"
)
_OTHER_WORK = _words(
    r"(?:[a-z]*queue[sd]?|jobs?|tasks?|cache|messag(?:es?|ing)|consumer|producer|query|queries"
    r"|repository|celery|sidekiq|cron|backend|control|security)(?!.*(?:http|rpc|server))"
)
_NOT_REQUESTS = _words(
    r"promhttp|scrapes?|metric_handler|otelcol|otel_sdk|(?:health|healthcheck|probes?)(?!.*http)"
    r"|(?:errors?|exceptions?|failed|failures?|retry|retries|timeouts?|rejected|dropped|active"
    r"|flight|inflight|progress|inprogress|started|connections?|frames|msg|per_rpc|sent)"
    r"(?!.*(?:http|request))"
)
_PART_OF_A_REQUEST = _words(r"view_runtime|wait|ttfb|first_byte|headers?|connect|tls|dns|gc")
_OUTBOUND_HELP = re.compile(r"^(?!.*(?:incoming|inbound)).*(?:outgoing|outbound)", re.I)
_OUTBOUND_LABELS = frozenset(
    (
        *("client_name", "clientName", "peer_service", "dependency", "upstream", "db_system"),
        *("db_system_name", "messaging_system", "queue", "topic", "quantile"),
    )
)
_PROTOCOL = _words(r"https?|g?rpc|server|inbound|incoming|istio")
_REQUEST = _words(r"requests?|responses?|reqs?|rq|handled|handling|served|api")
_RPC = _words(r"g?rpc|twirp|connect")
_SIZE = _words(r"bytes|size|length")
_TIME = _words(r"duration|latency|latencies|time|elapsed")
_UNITS = (
    (_words(r"nanoseconds?|nanos|ns"), 1e-9),
    (_words(r"microseconds?|micros|us|usec"), 1e-6),
    (_words(r"milliseconds?|millis|ms|msec"), 1e-3),
    (_words(r"seconds?|secs?"), 1.0),
)
# These count in milliseconds by their own conventions, without saying so.
_MILLISECONDS = re.compile(r"(?:http|rpc)_server_duration$|^envoy_")
_PROXY = re.compile(r"istio_|envoy_|(?:route_)?response_(?:total|latency_ms)$")
_NOT_COUNTERS = ("_created", "_sum", "_bucket", "_max", "_gcount", "_gsum", "_info")


class Certainty(IntEnum):
    """How clear it is that a family is about the requests that the pod serves."""

    SHAPE_ONLY = 0
    LIKELY = 1
    CLEAR = 2


@dataclass(frozen=True, slots=True, kw_only=True)
class Family:
    name: str
    is_counter: bool
    """False for a summary or a histogram."""
    unit: float
    """The seconds in one unit of its values, or 0 if it does not measure time."""
    has_status: bool
    has_route: bool
    is_rpc: bool
    certainty: Certainty

    @property
    def count_name(self) -> str:
        return self.name if self.is_counter else f"{self.name}_count"


class Choice(NamedTuple):
    """The families that one pod's figures come from. They may be the same one."""

    requests: Family | None = None
    durations: Family | None = None


def recognise(page: Page, parse: Callable[[str], Labels]) -> Iterator[Family | None]:
    """Yields each family that may count or time served requests, and None for one that does not.

    Each step parses a few series, so the caller can pause between steps.
    """
    for name, is_counter in islice(_worth_parsing(page), _MOST_FAMILIES):
        texts = list(page.samples[name if is_counter else f"{name}_count"])
        examples = [*texts[:: math.ceil(len(texts) / _EXAMPLES)], texts[-1]]
        yield _family(page, name, [parse(text) for text in examples], is_counter=is_counter)


def choose(families: Collection[Family]) -> Choice:
    """Returns the best families. The choice changes only when a better family appears."""
    requests = max((one for one in families if one.has_status), key=_rank, default=None)
    if requests and requests.unit:
        return Choice(requests, requests)
    timed = [one for one in families if one.unit and _times_the_same(one, requests)]
    name = requests.name if requests else ""
    durations = max(timed, key=lambda one: (_shared(one.name, name) > 0, _rank(one)), default=None)
    return Choice(requests, durations)


def less_certain(families: Collection[Family]) -> set[str]:
    """Returns the names of those that stand beside a clearer family, and so count other work."""
    best = max((one.certainty for one in families if one.has_status), default=0)
    return {one.name for one in families if one.has_status and one.certainty < best}


def _rank(family: Family) -> tuple[object, ...]:
    is_own = not _PROXY.match(family.name)
    is_named = bool(_REQUEST.search(family.name))
    return (
        family.certainty,
        is_own,
        not family.name.startswith("envoy_"),
        family.has_route and is_own,
        bool(family.unit) and family.has_status and is_own,
        family.is_counter,
        is_named,
        -len(family.name),
        family.name,
    )


def _times_the_same(timed: Family, requests: Family | None) -> bool:
    if requests is None:
        return timed.certainty is Certainty.CLEAR
    if timed.is_rpc != requests.is_rpc:
        return False
    if bool(_PROXY.match(timed.name)) != bool(_PROXY.match(requests.name)):
        return False
    # One shared word is often only the name of the app.
    return timed.certainty >= Certainty.LIKELY or _shared(timed.name, requests.name) > 1


def _shared(first: str, second: str) -> int:
    """Returns the number of words that both names begin with."""
    pairs = list(zip(first.split("_"), second.split("_"), strict=False))
    differ = (at for at, (one, other) in enumerate(pairs) if one.rstrip("s") != other.rstrip("s"))
    return next(differ, len(pairs))


def _worth_parsing(page: Page) -> list[tuple[str, bool]]:
    """Returns the names that are left after the quick tests, the likeliest first."""
    found = []
    for sample, series in page.samples.items():
        name = sample.removesuffix("_count")
        is_counter = name == sample or f"{name}_sum" not in page.samples
        name = sample if is_counter else name
        if not 0 < len(name) <= _LONGEST_NAME:
            continue
        if is_counter and not any(map(statuses.MAY_HAVE_STATUS.search, islice(series, 50))):
            continue
        if _may_be_requests(page, name, is_counter=is_counter):
            found.append((name, is_counter))
    return sorted(found, key=lambda one: not _REQUEST.search(_spaced(one[0])))


def _may_be_requests(page: Page, name: str, *, is_counter: bool) -> bool:
    words = _spaced(name)
    declared = page.types.get(name, "untyped")
    if is_counter:
        if declared not in ("counter", "untyped", "unknown") or name.endswith(_NOT_COUNTERS):
            return False
        if _SIZE.search(words) or _TIME.search(words) or _unit_in(words):
            return False
    elif declared in ("gauge", "gaugehistogram"):
        return False
    if any(other.search(words) for other in (_CALLS_OUT, _OTHER_WORK, _NOT_REQUESTS)):
        return False
    return not _OUTBOUND_HELP.search(page.help.get(name, ""))


def _family(page: Page, name: str, examples: list[Labels], *, is_counter: bool) -> Family | None:
    words = _spaced(name)
    label_names = {label for labels in examples for label in labels}
    if label_names & _OUTBOUND_LABELS and "server" not in words:
        return None
    is_rpc = bool(_RPC.search(words) or label_names & {"grpc_method", "rpc_method", "grpc_code"})
    found = [status for one in examples if (status := statuses.status_of(one, is_rpc=is_rpc))]
    has_route = any(routes.route_of(labels, is_rpc=is_rpc) for labels in examples)
    names_requests = bool(_REQUEST.search(words))
    if _PROTOCOL.search(words) or _PROXY.match(name) or (names_requests and has_route):
        certainty = Certainty.CLEAR
    elif names_requests or (has_route and any(status.is_code for status in found)):
        certainty = Certainty.LIKELY
    else:
        certainty = Certainty.SHAPE_ONLY
    has_status = any(status.is_code or certainty > Certainty.SHAPE_ONLY for status in found)
    unit = 0.0 if is_counter else _unit(page, name)
    if not has_status and not unit:
        return None
    return Family(
        name=name,
        is_counter=is_counter,
        unit=unit,
        has_status=has_status,
        has_route=has_route,
        is_rpc=is_rpc,
        certainty=certainty,
    )


def _unit(page: Page, name: str) -> float:
    words = _spaced(name)
    if _SIZE.search(words) or _PART_OF_A_REQUEST.search(words.partition("_")[2]):
        return 0.0
    if unit := _unit_in(words):
        return unit
    stated = _unit_in(page.help.get(name, "").lower())
    if stated or not _TIME.search(words):
        return stated
    is_large = _are_milliseconds(page.samples.get(f"{name}_bucket", ()))
    return 1e-3 if is_large or _MILLISECONDS.search(name) else 1.0


def _unit_in(words: str) -> float:
    # The unit comes last, and an app's own name may hold "us" or "ms".
    found = [(at.start(), unit) for pattern, unit in _UNITS for at in pattern.finditer(words)]
    return max(((at, unit) for at, unit in found if at > 0), default=(0, 0.0))[1]


def _are_milliseconds(buckets: Iterable[str]) -> bool:
    """Whether the edges are whole numbers up to 500 or more, which is too long for seconds."""
    found = (re.search(r'\ble="(\d+(?:\.\d+)?)"', text) for text in islice(buckets, 100))
    edges = [edge for one in found if one and (edge := float(one[1]))]
    return bool(edges) and min(edges) >= 0.5 and max(edges) >= 500


def _spaced(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[.:]", "_", name).lower()
