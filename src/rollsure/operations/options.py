"""What one deploy is asked to do, as opposed to how a team gates them all."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from rollsure.changes.canary import Canary
from rollsure.changes.drift import HandEdits
from rollsure.core.errors import InputError

_MOST_PER_SECOND = 1000
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


@dataclass(frozen=True, slots=True)
class Probe:
    url: str = field(repr=False)
    rate: float = 50.0
    """Requests a second."""
    max_failed: int | str = 0
    """A count, or a percentage such as "0.5%"."""
    timeout: float = 5.0
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    verifies_tls: bool = True

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_usable = False
        if not is_usable:
            raise InputError(
                "the probe's URL cannot be used", fix="Write it as http://HOST[:PORT]/PATH."
            )
        if not 0 < self.rate <= _MOST_PER_SECOND or self.timeout <= 0:
            raise InputError(
                "the probe's rate or timeout is out of range",
                fix=f"Give a rate above 0 and up to {_MOST_PER_SECOND}, and a timeout above 0.",
            )
        if not re.fullmatch(
            r"[0-9]{1,9}|(100|[0-9]{1,2}|[0-9]{0,2}\.[0-9]+)%", str(self.max_failed)
        ):
            raise InputError(
                f"cannot read {self.max_failed!r} as the most requests that may fail",
                fix="Give a count such as 5, or a percentage such as 0.5%.",
            )
        if not all(_HEADER_NAME.fullmatch(k) and v.isprintable() for k, v in self.headers.items()):
            raise InputError("a probe header is malformed", fix="Write it as 'Name: value'.")

    @property
    def is_share(self) -> bool:
        return str(self.max_failed).endswith("%")

    def allowed(self, sent: int) -> float:
        number = float(str(self.max_failed).rstrip("%"))
        return number * sent / 100 if self.is_share else number

    @property
    def shown(self) -> str:
        """Without its credentials and query, which may hold a token."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


@dataclass(frozen=True, slots=True)
class Origin:
    """Who deploys what, for the record and the lock."""

    actor: str = ""
    commit: str = ""
    change_cause: str = ""
    is_change_cause_given: bool = False
    """It was asked for outright, so it wins over a manifest's own."""


@dataclass(frozen=True, slots=True, kw_only=True)
class DeployOptions:
    release: str | None = None
    required_namespace: str | None = None
    """A manifest that names another namespace is an error."""
    prune: bool = False
    adopt: bool = False
    force_conflicts: bool = False
    fail_on_drift: bool = False
    hand_edits: HandEdits | None = None
    """Set for the `rollback` command, which also takes out what people added."""
    probe: Probe | None = None
    canary: Canary | None = None
    origin: Origin = Origin()
