"""What a signal reads from the pods in one interval of a few seconds. Every figure is a delta."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

INTERVAL = 5.0
"""The seconds from one reading to the next."""


class StatusClass(Enum):
    SUCCESS = auto()
    CLIENT_ERROR = auto()
    SERVER_ERROR = auto()
    """A 5xx, its like in another protocol, or no reply."""


class Reply(NamedTuple):
    """What a group of requests have in common."""

    status: str
    """As the source words it, such as 500, 5xx, Internal or timed out."""
    route: str
    """Empty if the source names none."""
    status_class: StatusClass


@dataclass(frozen=True, slots=True)
class Durations:
    count: float
    seconds: float
    """The sum of all the durations."""
    buckets: Mapping[float, float] = field(default_factory=dict)
    """How many took at most each finite number of seconds. A summary has none."""


class ErrorLines(NamedTuple):
    lines: float
    """0 if this is only a sample of a 5xx in an access log, which counts among the requests."""
    sample: str
    """One of them as it was logged, without Secret values. Empty if it has to be withheld."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Reading:
    """What one source says of one pod. A pod that could not be read has no reading."""

    seconds: float
    """The time that the figures cover."""
    requests: Mapping[Reply, float] = field(default_factory=dict)
    durations: Mapping[str, Durations] = field(default_factory=dict)
    """By route. Where the source tells them apart, only the requests that succeeded."""
    log_lines: float | None = None
    """The number of log entries, errors included. None if the source is no log."""
    error_lines: Mapping[str, ErrorLines] = field(default_factory=dict)
    """By the line's pattern. A pattern may hold part of a Secret value, so it is never shown."""
    memory: float | None = None
    """The bytes in use at the end of the interval."""

    @property
    def request_count(self) -> float:
        return sum(self.requests.values())


class QueryValue(NamedTuple):
    """The answers to one of the user's queries. None where there was none."""

    new: float | None
    old: float | None = None
    new_pods: int = 0
    old_pods: int = 0
    """How many pods each query named."""


@dataclass(frozen=True, slots=True)
class Sample:
    """All that one signal has read since it was last asked."""

    source: str
    """The name that the report shows, such as metrics, logs or a probe's address."""
    readings: Mapping[str, Reading] = field(default_factory=dict)
    """By the pod's UID."""
    values: Mapping[str, QueryValue] = field(default_factory=dict)
    """By the query's name."""


BySource = Mapping[str, Mapping[str, Reading]]
"""The readings by their source, and then by the pod's name."""


@dataclass(frozen=True, slots=True)
class Interval:
    at: float
    """When it ended, in seconds since the run began."""
    new: BySource = field(default_factory=dict)
    """A pod that is still warming up is left out."""
    old: BySource = field(default_factory=dict)
    values: Mapping[str, QueryValue] = field(default_factory=dict)
