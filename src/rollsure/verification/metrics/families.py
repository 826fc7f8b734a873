"""Recognises the families that count and time a pod's requests, by their shape."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from itertools import islice
from typing import NamedTuple

from rollsure.verification.metrics import names, routes, statuses
from rollsure.verification.metrics.page import Page

Labels = Mapping[str, str]

_MOST_FAMILIES = 100
_LONGEST_NAME = 200
_EXAMPLES = 4
_OUTBOUND_LABELS = frozenset(
    (
        *("client_name", "clientName", "peer_service", "dependency", "upstream", "db_system"),
        *("db_system_name", "messaging_system", "queue", "topic"),
    )
)
_RPC_LABELS = frozenset(("grpc_method", "rpc_method", "grpc_code"))
_NOT_COUNTERS = ("_created", "_sum", "_bucket", "_max", "_gcount", "_gsum", "_info")


class Certainty(IntEnum):
    """How clear it is that a family is about the requests that the pod serves."""

    SHAPE_ONLY = 0
    LIKELY = 1
    CLEAR = 2
    STATED = 3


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


def recognise(
    page: Page, parse: Callable[[str], Labels], known: Mapping[str, Family]
) -> Iterator[Family | None]:
    """Yields each family that may count or time served requests, and None for one that does not.

    Each step parses a few series, so the caller can pause between steps. `known` is what the pod's
    last page had. It stands unless more is found, since other series may be looked at this time.
    """
    for name, is_counter in _worth_parsing(page)[:_MOST_FAMILIES]:
        before = known.get(name)
        if before and before.has_status and before.has_route:
            yield before
            continue
        texts = list(page.samples[name if is_counter else f"{name}_count"])
        examples = [*texts[:: math.ceil(len(texts) / _EXAMPLES)], texts[-1]]
        now = _family(page, name, [parse(text) for text in examples], is_counter=is_counter)
        found = filter(None, (before, now))
        yield max(found, key=lambda one: (one.has_status, one.has_route), default=None)


def choose(families: Collection[Family]) -> Choice:
    """Returns the best families. The choice changes only when a better family appears."""
    requests = max((one for one in families if one.has_status), key=_rank, default=None)
    if requests and requests.unit:
        return Choice(requests, requests)
    timed = [one for one in families if one.unit and _times_the_same(one, requests)]
    name = requests.name if requests else ""
    best = max(timed, key=lambda one: (names.shared(one.name, name) > 0, _rank(one)), default=None)
    return Choice(requests, best)


def less_certain(families: Collection[Family]) -> set[str]:
    """Returns the names of those that stand beside a clearer family, and so count other work."""
    counting = [one for one in families if one.has_status]
    return {
        one.name
        for one in counting
        for other in counting
        if one.certainty < other.certainty
        # One pod may serve both HTTP and gRPC.
        if one.is_rpc == other.is_rpc or one.certainty < Certainty.CLEAR
    }


def _rank(family: Family) -> tuple[object, ...]:
    """The app's own family is best, since it knows the routes. Of a proxy's, the counter is."""
    is_own = not names.is_from_a_proxy(family.name)
    return (
        family.certainty,
        is_own,
        not family.name.startswith("envoy_"),
        is_own and family.has_route,
        is_own and family.has_status and family.unit > 0,
        family.is_counter,
        -len(family.name),
        family.name,
    )


def _times_the_same(timed: Family, requests: Family | None) -> bool:
    if requests is None:
        return timed.certainty >= Certainty.CLEAR
    if timed.is_rpc != requests.is_rpc:
        return False
    if names.is_from_a_proxy(timed.name) != names.is_from_a_proxy(requests.name):
        return False
    # One shared word is often only the name of the app.
    return timed.certainty >= Certainty.LIKELY or names.shared(timed.name, requests.name) > 1


def _worth_parsing(page: Page) -> list[tuple[str, bool]]:
    """Returns the names that are left after the quick tests, the likeliest first."""
    found = []
    for sample, series in page.samples.items():
        name = sample.removesuffix("_count")
        is_counter = name == sample or f"{name}_sum" not in page.samples
        name = sample if is_counter else name
        if not 0 < len(name) <= _LONGEST_NAME or not _has_type(page, name, is_counter=is_counter):
            continue
        if is_counter and not any(map(statuses.MAY_HAVE_STATUS.search, islice(series, 50))):
            continue
        if names.may_be_served(name, page.help_of(name), is_counter=is_counter):
            found.append((name, is_counter))
    return sorted(found, key=lambda one: not names.says_requests(one[0]))


def _has_type(page: Page, name: str, *, is_counter: bool) -> bool:
    declared = page.types.get(name, "untyped").lower()
    if is_counter:
        return declared in ("counter", "untyped", "unknown") and not name.endswith(_NOT_COUNTERS)
    return not declared.startswith("gauge")


def _family(page: Page, name: str, examples: list[Labels], *, is_counter: bool) -> Family | None:
    label_names = {label for labels in examples for label in labels}
    if "quantile" in label_names or (label_names & _OUTBOUND_LABELS and "server" not in name):
        return None
    is_rpc = names.says_rpc(name) or bool(label_names & _RPC_LABELS)
    found = [status for one in examples if (status := statuses.status_of(one, is_rpc=is_rpc))]
    has_code = any(status.is_code for status in found)
    has_route = any(routes.route_of(labels, is_rpc=is_rpc) for labels in examples)
    if names.says_server(name):
        certainty = Certainty.STATED
    elif names.says_protocol(name) or (names.says_requests(name) and has_route):
        certainty = Certainty.CLEAR
    elif names.says_requests(name) or (has_route and has_code):
        certainty = Certainty.LIKELY
    else:
        certainty = Certainty.SHAPE_ONLY
    has_status = has_code or (bool(found) and certainty > Certainty.SHAPE_ONLY)
    buckets = page.samples.get(f"{name}_bucket", ())
    unit = 0.0 if is_counter else names.unit_of(name, page.help_of(name), buckets)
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
