"""How patient and how strict a gate is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rollsure.changes.restarts import Mode
from rollsure.checks.settings import CheckSettings
from rollsure.core.causes import Code
from rollsure.readiness.custom.rules import KindRule


@dataclass(frozen=True, kw_only=True)
class RolloutPolicy:
    """Times are in seconds. With no timeout, an object fails after ten minutes without progress."""

    timeout: float | None = None
    """Bounds the whole wait, soak and rollback aside."""
    create_timeout: float | None = None
    """For an object that is new; it wins over `timeout`."""
    update_timeout: float | None = None
    delete_timeout: float = 300.0
    rollback_timeout: float | None = None
    soak: float = 10.0
    patience: Mapping[Code, float] = field(default_factory=dict)
    """How long a cause may last before it fails the gate, in place of its own rule."""
    strict: bool = False
    """Fail on a check's warning, and on an object that gives no signal."""
    rollback: bool = True
    lock_wait: float = 20.0
    """A little longer than a dead run's lock lasts."""
    restart_on_config: Mode = "auto"
    ignore_checks: frozenset[str] = frozenset()
    ci_limit: float | None = None
    """When the CI job is killed, for the check on clocks."""
    kinds: Sequence[KindRule] = ()
    """Readiness rules for custom resources."""

    @property
    def check_settings(self) -> CheckSettings:
        return CheckSettings(
            ignore=self.ignore_checks,
            timeout=self.update_timeout or self.timeout,
            ci_limit=self.ci_limit,
            soak=self.soak,
            rollback_timeout=self.rollback_timeout,
        )
