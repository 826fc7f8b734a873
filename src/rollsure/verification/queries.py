"""The user's own Prometheus queries, as `[[metrics]]` gives them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True, kw_only=True)
class Metric:
    """A Prometheus query, and the limit or the comparison that its answer must meet."""

    name: str
    query: str
    max: float | None = None
    min: float | None = None
    max_ratio: float | None = None
    min_ratio: float | None = None

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> "Metric":
        return cls(**{key.replace("-", "_"): value for key, value in table.items()})
