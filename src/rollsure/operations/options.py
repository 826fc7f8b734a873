"""The options of one deploy, such as its probe and who runs it. Timeouts are in `policy.py`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from rollsure.changes.canary import CanarySettings
from rollsure.changes.drift import HandEdits
from rollsure.core.errors import InputError

_MOST_PER_SECOND = 1000
_COUNT_OR_PERCENTAGE = re.compile(r"[0-9]{1,9}|(100|[0-9]{1,2}|[0-9]{0,2}\.[0-9]+)%")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


@dataclass(frozen=True, slots=True)
class ProbeSettings:
    """The settings for sending HTTP requests to a URL throughout a rollout."""

    url: str = field(repr=False)
    rate: float = 50.0
    """Requests per second."""
    max_failed: int | str = 0
    """How many requests may fail: a count, or a percentage such as "0.5%"."""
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
        if not _COUNT_OR_PERCENTAGE.fullmatch(str(self.max_failed)):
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
        """The URL to print. It omits the credentials and the query, which may hold a token."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


@dataclass(frozen=True, slots=True)
class Origin:
    """Who is deploying, and from which commit. The record and the lock show this."""

    actor: str = ""
    commit: str = ""
    change_cause: str = ""
    is_change_cause_given: bool = False
    """The user gave the change cause, so it wins over the one in a manifest."""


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
    """Only the `rollback` command sets this, since it also removes what people added."""
    probes: Sequence[ProbeSettings] = ()
    canary: CanarySettings | None = None
    origin: Origin = Origin()
    is_rehearsal: bool = False
    """No container runs, so the canary takes its steps and nothing is measured."""
