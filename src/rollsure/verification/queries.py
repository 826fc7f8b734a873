"""The user's own Prometheus queries, as `[[metrics]]` gives them."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from rollsure.core import words
from rollsure.core.errors import InputError
from rollsure.core.objects import Ref
from rollsure.verification import promql
from rollsure.verification.prometheus_address import parse_address

__all__ = ["Metric", "metrics_for", "parse_address", "refuse_duplicates"]

_BOUNDS = ("max", "min", "max-ratio", "min-ratio")
_KEYS = ("name", "query", *_BOUNDS, "workload")
_OTHER_NAMES = {
    "expr": "query",
    "promql": "query",
    "threshold": "max",
    "limit": "max",
    "maximum": "max",
    "minimum": "min",
    "ratio": "max-ratio",
    "deployment": "workload",
}
_KINDS = {
    spelling: kind
    for kind, short in (("Deployment", "deploy"), ("StatefulSet", "sts"), ("DaemonSet", "ds"))
    for spelling in (kind.lower(), f"{kind.lower()}s", short)
}
_WORKLOAD = re.compile(r"(?:(?P<kind>[A-Za-z]+)/)?[a-z0-9][a-z0-9.-]*")
_LONGEST_NAME, _LONGEST_QUERY = 80, 8192
_EXAMPLE = """For example: name = "queue", query = 'max(queue_length{pod=~"$pods"})', max = 100."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Metric:
    """A Prometheus query, and the limit or the comparison that its answer must meet.

    A bad value raises InputError.
    """

    name: str
    query: str
    """PromQL that gives one number. `$pods`, `$namespace` and `$workload` are filled in."""
    max: float | None = None
    min: float | None = None
    """The limits on the answer for the new pods, or on that of a query with no `$pods`."""
    max_ratio: float | None = None
    min_ratio: float | None = None
    """The limits on the answer for the new pods, as a multiple of that for the old pods."""
    workload: str | None = None
    """NAME or KIND/NAME. Without it, the query is asked for every workload that is verified."""

    def __post_init__(self) -> None:
        _check_name(self.name)
        try:
            _check_query(self.query)
            _check_bounds(self)
            _check_workload(self.workload)
        except InputError as error:
            raise InputError(f"[[metrics]] {self.name}: {error.summary}", fix=error.fix) from None

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> Self:
        """Reads one `[[metrics]]` table of rollsure.toml."""
        if not isinstance(table, Mapping):
            raise InputError(
                f"a [[metrics]] entry must be a table, not {_shown(table)}", fix=_EXAMPLE
            )
        for key in table:
            if key not in _KEYS:
                raise InputError(f"[[metrics]] has an unknown key {_shown(key)}", fix=_suggest(key))
        for key in ("name", "query"):
            if key not in table:
                raise InputError(f"a [[metrics]] entry has no {key}", fix=_EXAMPLE)
        return cls(**{key.replace("-", "_"): value for key, value in table.items()})

    @property
    def has_pods(self) -> bool:
        """Whether the query can be asked for the new and the old pods apart."""
        return "pods" in promql.variables(self.query)

    @property
    def has_ratio(self) -> bool:
        return self.max_ratio is not None or self.min_ratio is not None

    def applies_to(self, ref: Ref) -> bool:
        if self.workload is None:
            return True
        kind, _, name = self.workload.rpartition("/")
        return name == ref.name and (not kind or _KINDS[kind.lower()] == ref.kind)


def metrics_for(metrics: Iterable[Metric], ref: Ref) -> tuple[Metric, ...]:
    return tuple(metric for metric in metrics if metric.applies_to(ref))


def refuse_duplicates(metrics: Sequence[Metric]) -> None:
    """Raises InputError if two share a name, since their answers are kept by name."""
    for name, times in Counter(metric.name for metric in metrics).items():
        if times > 1:
            raise InputError(
                f"{times} [[metrics]] entries are named {name!r}", fix="Give each its own name."
            )


def _shown(value: object) -> str:
    return words.shorten(repr(value), 60)


def _suggest(key: object) -> str:
    names = {name: name for name in _KEYS} | _OTHER_NAMES
    near = words.nearest(str(key), names)
    return f"Did you mean {names[near]!r}?" if near else f"The keys are {', '.join(_KEYS)}."


def _check_name(name: object) -> None:
    is_text = isinstance(name, str) and name.strip() and name.isprintable()
    if not is_text or len(str(name)) > _LONGEST_NAME:
        raise InputError(
            f"a [[metrics]] name must be text of 1 to {_LONGEST_NAME} characters on one line, "
            f"not {_shown(name)}",
            fix=_EXAMPLE,
        )


def _check_query(query: object) -> None:
    if not isinstance(query, str) or not query.strip():
        raise InputError(f"query must be PromQL text, not {_shown(query)}", fix=_EXAMPLE)
    if len(query) > _LONGEST_QUERY:
        raise InputError(
            f"the query is longer than {_LONGEST_QUERY} characters",
            fix="Move part of it into a recording rule.",
        )
    for name in sorted(promql.variables(query) - set(promql.VARIABLES)):
        raise InputError(
            f"the query has an unknown variable ${words.shorten(name, 60)}",
            fix=words.did_you_mean(f"${name}", [f"${known}" for known in promql.VARIABLES]),
        )
    if promql.compares_pods_as_text(query):
        raise InputError(
            "$pods is a regular expression, so no label is ever equal to it",
            fix='Match it with =~, as in pod=~"$pods".',
        )


def _check_bounds(metric: Metric) -> None:
    bounds = {key: getattr(metric, key.replace("-", "_")) for key in _BOUNDS}
    given = {key: value for key, value in bounds.items() if value is not None}
    if not given:
        raise InputError("it has no limit", fix=f"Give one of {', '.join(_BOUNDS)}.")
    for key, value in given.items():
        if not _is_number(value):
            raise InputError(
                f"{key} must be a number, not {_shown(value)}",
                fix="Write it with no quotes and no unit, such as 0.05 for 5%.",
            )
        if key.endswith("ratio") and value <= 0:
            raise InputError(
                f"{key} must be above 0, not {value}",
                fix="A ratio of 2 means twice the old pods' answer, and 0.5 means half of it.",
            )
    for low, high in (("min", "max"), ("min-ratio", "max-ratio")):
        if given.get(low, -math.inf) > given.get(high, math.inf):
            raise InputError(f"{low} is above {high}, so no answer can pass", fix="Swap them.")
    if metric.has_ratio and not metric.has_pods:
        raise InputError(
            "a ratio compares the new pods with the old, but the query has no $pods",
            fix='Add pod=~"$pods" to its selectors, or give max or min instead.',
        )


def _is_number(value: object) -> bool:
    # The comparison leaves out NaN, infinity, and an integer that is too large for a float.
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e308


def _check_workload(workload: object) -> None:
    if workload is None:
        return
    found = _WORKLOAD.fullmatch(workload) if isinstance(workload, str) else None
    if not found or (found["kind"] or "deployment").lower() not in _KINDS:
        raise InputError(
            f"workload must name a Deployment, StatefulSet or DaemonSet, not {_shown(workload)}",
            fix='Write it as "api" or as "deployment/api".',
        )
