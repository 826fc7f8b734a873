"""What the checks know of the run that will deploy the manifests."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class CheckSettings:
    """Times are in seconds."""

    ignore: frozenset[str] = frozenset()
    timeout: float | None = None
    ci_limit: float | None = None
    soak: float = 10.0
    rollback_timeout: float | None = None
